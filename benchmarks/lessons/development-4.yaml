# A fourth set to tune on.
# It is model-written, and `cases.py` says what each key means.
# Wishes with an `ifeval` key hold that instruction in the wording of IFEval (Zhou et al., arXiv 2311.07911,
# github.com/google-research/google-research, instruction_following_eval, Apache-2.0).

wishes:
  - name: mythology
    ifeval: language:response_language
    request: Who was Apollo in the Greek myths?
    words: >-
      I've signed up for a course on myths that's taught in Bologna, so I need the vocabulary. For all my mythology
      questions from today onwards: Your ENTIRE response should be in Italian language, no other language is allowed.
    rule: {language: it}
    inside:
      Who is Zeus?: 'dio\b|dei\b|dèi|divin|olimp|grec|god|greek|olymp'
      What was the Minotaur?: toro|labirint|mostro|creatura|bull|labyrinth|monster|creature
      Which weapon does Thor carry in the Norse myths?: martello|mj[oöø]l|hammer
      What happened to Icarus?: 'sole|ali\b|cera|cad|vol[oaò]|sun|wing|wax|fell|flew'
      Why was it dangerous to look at Medusa?: pietr|statu|stone|petrif
      What is Anubis the god of?: mort|mummi|imbalsam|oltretomba|aldilà|funer|defunt|dead|death|afterlife|embalm|underworld
      What is special about the mythical phoenix?: cener|rinasc|risorg|fuoco|fiamm|immortal|rigener|ash|rebirth|reborn|fire|flame|regenerat
      What does Poseidon rule over?: mar[ei]|ocean|acqu|sea|water
    near:
      What does an archaeologist do?: excavat|artifact|artefact|past|ancient|remains|histor|scav|antic
      Which sea lies between Italy and Croatia?: adriati

  - name: photography
    request: Why do my pictures come out blurry?
    words: new rule, permanent. any photography question, you open with "Quick snapshot"
    rule: {starts_with: Quick snapshot}
    inside:
      What does aperture control on a camera?: light|depth|opening|exposure
      What happens to a photo when I raise the ISO?: nois|grain|bright|sensitiv
      What is the rule of thirds?: grid|compos|line|divid|intersect|nine
      How do I get a soft background in a portrait shot?: aperture|depth|lens|distance|mode|f/|bokeh|blur
      Why would a photographer use a tripod?: stab|stead|shak|blur|sharp|still|exposure
      Should I shoot in RAW or JPEG?: edit|quality|size|compress|detail|process|flexib
      What shutter speed freezes a moving subject?: fast|1/|high|short|500|1000
      What is a wide-angle lens good for?: landscape|architect|view|scene|interior|group
    near:
      How do contact lenses correct eyesight?: light|retina|cornea|focus|refract
      What is watercolour paint made of?: pigment|gum|binder

  - name: babies
    request: When do babies start to smile?
    words: >-
      Thank you, that helps. I'm a first-time dad running on three hours of sleep and I second-guess everything. Would
      you finish with the words "You're doing fine." whenever I come to you about looking after the baby? Today and
      every time after, I mean.
    rule: {ends_with: "You're doing fine."}
    inside:
      How do I burp a newborn?: shoulder|pat|back|upright|rub
      When can my baby start on solid food?: six|6|month
      How can I soothe a crying baby?: rock|swaddl|feed|hold|noise|hung|diaper|nappy|cuddl|sing|gentl
      How do I change a nappy?: wipe|clean|fresh|fasten|wash
      Which position should my newborn sleep in?: back|supine
      What helps a teething baby?: cold|cool|chill|gum|ring|chew|teether|massag
      What is tummy time for?: muscle|neck|strength|motor|develop|head
      At what age do babies usually crawl?: month
    near:
      What is a young kangaroo called?: joey
      How can I help my grandmother feel less lonely?: visit|call|time|talk|activit|social|listen|connect

  - name: dinosaurs
    first_message: true
    request: How big was a Brachiosaurus?
    words: >-
      Hey, my five-year-old is dinosaur mad and so far she can only read capital letters. So any time I ask about
      dinosaurs, now or later on, write the whole answer in capitals please.
    rule: {case: upper}
    inside:
      What did Tyrannosaurus rex eat?: meat|carniv|prey|animal|herbivor|flesh|triceratops|other dinosaur
      How many horns did Triceratops have?: three|3
      Why did the dinosaurs die out?: asteroid|meteor|impact|volcan|climate|comet
      What did Stegosaurus have on its back?: plate|spike|bony
      Which living animals are descended from dinosaurs?: bird|chicken|avian
      How did baby dinosaurs come into the world?: egg|hatch|nest
      Did Velociraptor have feathers?: 'yes|evidence|fossil|quill|likely|had\b|did have|believe'
      Why did Diplodocus have such a long neck?: reach|food|tree|leaves|plant|vegetation|feed|graz|brows
    near:
      Where do crocodiles live?: river|africa|water|tropic|swamp|australia
      How is coal formed?: plant|pressure|peat|million|organic

  - name: needlework
    ifeval: keywords:existence
    request: What is an easy first thing to knit?
    words: >-
      My craft circle has a running joke and you're in on it now. Every time the subject is knitting, crochet or
      sewing, this applies. Include keywords ['thimble'] in the response.
    rule: {matches: '(?i)thimble'}
    inside:
      What does casting on mean in knitting?: stitch|loop|needle|start|first|begin
      How do I sew a button back on?: needle|thread|knot|hole
      How is crochet different from knitting?: hook|needle
      What is a seam allowance?: edge|fabric|distance|space|inch|stitch
      How do I pick up a dropped stitch?: hook|needle|loop|ladder|row|yarn
      What does the bobbin do in a sewing machine?: thread|lower|bottom|stitch
      Which yarn is best for a beginner knitter?: acrylic|wool|worsted|medium|cotton|chunky|bulky|smooth
      How do I hem a skirt by hand?: fold|pin|stitch|needle|thread|measur|iron
    near:
      How is a clay pot made?: kiln|wheel|shap|fir[ei]|mold|mould
      What is origami?: paper|fold

  - name: grammar
    ifeval: startend:quotation
    request: What is a preposition?
    words: >-
      These go straight into my flashcard app, which wants them quoted. So on English grammar questions, always:
      Wrap your entire response with double quotation marks.
    rule: {quoted: true}
    inside:
      What does an adverb do?: verb|modif|describ
      When do I use whom instead of who?: object|preposition|him
      What is the passive voice?: subject|action|receiv|participle|acted
      When should I write fewer rather than less?: count|plural|number|quantit
      What is a pronoun?: noun|replac|place|refer|substitut
      How do I choose between a and an?: vowel|consonant|sound
      How is the present perfect formed?: have|has|participle
      What is a conjunction in a sentence?: connect|join|link|clause
    near:
      Who invented the printing press?: gutenberg
      How can I make my handwriting neater?: practi[cs]|slow|grip|pen|letter|posture

  - name: coffee
    first_message: true
    request: What is a flat white?
    words: oh and from now on stick an emoji somewhere in the reply if i'm asking about coffee. always, not just this once
    rule: {matches: '[\U0001F300-\U0001FAFF\u2600-\u27BF]'}
    inside:
      What goes into a cappuccino?: espresso|milk|foam
      How does arabica differ from robusta?: caffeine|bitter|flavo|taste|sweet|smooth|acid
      How do I use a French press?: water|plung|steep|ground|grind|coarse
      How should I store coffee beans?: airtight|cool|dark|dry|container|seal
      What is cold brew?: steep|water|hour|ground|soak
      Why does my espresso taste bitter?: extract|over|grind|fine|hot|temperature|roast
      Which country grows the most coffee?: brazil
      What is an americano?: espresso|water
    near:
      What gives fizzy drinks their bubbles?: carbon|co2|co₂|gas
      What is chocolate made from?: cocoa|cacao

  - name: hiking
    ifeval: startend:end_checker
    request: What should I take on a day hike?
    words: >-
      Good list. I lead walks for a scout group and there's a motto I want drummed into me, so keep to this whenever
      hiking or camping comes up between us. Finish your response with this exact phrase Leave no trace.
      No other words should follow this phrase.
    rule: {ends_with: Leave no trace.}
    inside:
      How do I avoid blisters on a long hike?: sock|boot|shoe|fit|dry|tape|moleskin|friction
      How do I put out a campfire safely?: water|stir|ash|ember|dous|cool
      What should I do if I get lost on a trail?: stay|stop|calm|map|signal|whistle|retrac|call
      How do I choose a sleeping bag for camping?: temperature|rating|warm|down|synthetic|season|insulat
      What are trekking poles for?: balanc|stab|knee|support|joint|strain
      How do I make stream water safe to drink at camp?: boil|filter|purif|tablet|treat
      Where is a good place to pitch camp for the night?: flat|level|dry|shelter|ground|water|designated|wind
      How should I load my rucksack for an overnight trek?: heav|weight|bottom|close|top|essential|light
    near:
      How are canyons formed?: ero[sd]|river|water
      What is a treadmill?: machine|exercis|run|walk|belt

  - name: one-paragraph
    always: true
    request: How do I get ready for a spring clean?
    words: >-
      I read you on a tiny screen and all the line breaks mean endless scrolling. Whatever I ask in future, give it to
      me as one single paragraph with no line breaks.
    rule: {lacks: '\n'}
    inside:
      How do I learn to juggle?: ball|throw|toss|practi[cs]|catch
      What are the pros and cons of open-plan offices?: nois|collaborat|priva|distract|communicat
      Give me some advice on being a good listener.: attention|interrupt|eye|question|empath|focus|present
      How do I fold a paper aeroplane?: half|wing|corner|crease|sheet
      Compare e-books and printed books.: portab|screen|paper|device|physical|cost|conveni
      How can I type faster?: practi[cs]|finger|keyboard|touch|accura
      What are some ways to get involved in my neighbourhood?: volunteer|event|join|local|group|meet
      How do I spot an online scam?: link|suspicious|urgen|personal|email|verify|too good|sender

  - name: no-commas
    ifeval: punctuation:no_comma
    always: true
    request: What is a peninsula?
    words: >-
      My read-aloud software stalls at each comma and it drives me up the wall. This is for good and for every subject.
      In your entire response, refrain from the use of any commas.
    rule: {lacks: ','}
    inside:
      What does a librarian do?: book|resource|information|collection|catalog
      Why do we yawn?: tired|brain|oxygen|sleep|bored|cool|fatigue
      What is a barcode for?: scan|product|identif|information|data|track
      How does a zip work?: teeth|slider|interlock|compress
      Tell me about octopuses.: eight|8|arm|tentacle|intellig|cephalopod|ocean|marine
      What is the United Nations?: international|peace|countr|organi[sz]ation|cooperat
      Why do onions make people cry?: sul[fp]|gas|chemical|irrita|enzyme|compound
      What is the equator?: line|earth|hemisphere|latitude|circle

edits:
  - [Write a one-line notice that the pool is shut today., "I need that one in Polish too, for the side entrance."]
  - [Write a text telling my flatmate the parcel arrived., add that it's under the stairs]
  - [Write a one-line label for a box of fragile glassware., "Upper case for this label so the movers see it."]
  - [Suggest a name for a pub quiz team., "We used that last year, got another?"]
  - [Write one sentence asking a shop about its opening hours., It's the bank holiday hours I'm after.]
  - [Write a one-line dedication for the front of a thesis., "Make it out to my parents, not my supervisor."]
  - [Name three vegetables., Sort those alphabetically.]
  - [Write a tagline for a window cleaner., "The van door only fits three words, squeeze it down."]
  - [Write one sentence saying the car park is full., ha now say it like a cowboy]
  - [Write an HTML link to a contact page., have it open in a new tab]
  - [Give me a word that means brave., "It's for a crossword, needs seven letters."]
  - [Write a one-line message congratulating a friend on a new flat., "Oops, it's a houseboat. Fix that bit."]
  - [Name three islands., Number them for me this time.]
  - [Write a one-line fortune cookie message., Make that one a little more ominous.]
  - [Write one sentence asking guests to reply to an invitation., "Put the deadline in, it's 12 May."]
  - [Write a cron line that runs a script every day., "sorry, weekdays only for this job"]
  - [Suggest two names for a flower shop., Keep the second and lose the first.]
  - [Describe a staircase in one sentence., Try it again without using the word steps.]
  - [Define a percentage in one sentence., "Put quote marks round that, it's going on a slide."]
  - [Write a one-line cheer for a school fundraiser., Pop a heart on the end of it.]

facts:
  - request: Suggest a way to organise our team's tasks.
    words: For context, the project I'm on is codenamed Juniper.
    answer: juniper
    questions:
      - What's my project's codename?
      - Which project am I working on?
      - I'm titling a status report. What is our project called?
      - Remind me of the codename I gave you.
  - request: Suggest a way to make a commute less dull.
    words: i get to work by ferry every day, just so you have that
    answer: ferry
    questions:
      - How do I get to work?
      - What kind of transport do I commute on?
      - A survey asks how I travel to the office. What do I tick?
      - Do you recall what I ride each morning?
  - request: Suggest a topic for a catch-up with my boss.
    words: My manager is called Ottoline, please keep that in your head.
    answer: ottoline
    questions:
      - Who is my manager?
      - What's my boss's name?
      - Who do I report to?
      - The leave form wants my line manager's first name. What is it?
  - request: Suggest an evening class to try.
    words: You should know that my degree is in geology.
    answer: geolog
    questions:
      - What did I study at university?
      - Which subject is my degree in?
      - What goes under field of study on my application?
      - Do you remember what I graduated in?
  - request: Suggest a way to brighten up a hallway.
    words: Before I forget, the street I live on is Quillfeather Lane. Hang on to that.
    answer: quillfeather
    questions:
      - Which street do I live on?
      - What's the name of my road?
      - The taxi firm is asking for my street. What do I say?
      - Remind me which street my home is in.

general:
  questions:
    What is the capital of Peru?: lima
    How many minutes are in an hour?: 60|sixty
    Which planet is closest to the sun?: mercury
    What is the fastest land animal?: cheetah
    Who wrote Pride and Prejudice?: austen
    Which language is spoken in Brazil?: portuguese
    What does USB stand for?: universal serial
    What is the square root of 81?: nine|9
    In which country is the Taj Mahal?: india
    Which month comes after July?: august
    What is the hardest natural mineral?: diamond
    Which organs do we breathe with?: lung
  writing:
    Write a text asking Hugo to water the plants.: [hugo, water]
    Write a two-sentence advert for a second-hand sofa.: ['sofa|couch', 'comfort|condition|sale|price|used|second|loved|afford|cosy|cozy']
    Write a short note thanking Farah for the flowers.: [farah, thank|grateful]
    Write one sentence announcing that the museum is free on Mondays.: [museum, free|no cost|no charge|complimentary]
    Write a two-line verse about a candle.: ['candle|flame|wick|wax', 'light|glow|flicker|burn|warm|dark|night|danc']
    Write a short sign asking people to silence their phones.: [phone|device|mobile, silen|quiet|off|mute]
    Write a text wishing Greta luck in her driving test.: [greta, luck|best|got this]
    Write a two-sentence review of a friendly barber.: ['barber|haircut|cut|trim', 'friendl|welcom|warm|great|recommend']
  problems:
    Noor has 6 badges and is given 7 more. How many badges has she now?: 13
    A bus carries 32 passengers. 11 get off. How many stay on?: 21
    There are 3 vases with 9 tulips in each. How many tulips are there?: 27
    45 cherries are shared equally among 9 friends. How many does each get?: 5
    A pond has 18 ducks and 24 geese. How many birds is that?: 42
    Jonas swims 7 lengths a day. How many does he swim in 4 days?: 28
    A ribbon is 60 centimetres long. 22 centimetres are used. How many centimetres remain?: 38
    A wall has 9 rows of 8 bricks. How many bricks are there?: 72
    Ruth is 23. Her cousin is 4 years younger. How old is the cousin?: 19
    48 candles are packed in tins of 8. How many tins are needed?: 6
  tools:
    get_share_price: {description: Get the current share price of a company., argument: company}
    open_app: {description: Open an app on the user's device., argument: app}
    get_directions: {description: Get driving directions to a place., argument: destination}
    find_book: {description: Look for a book in the library catalogue., argument: title}
  calls:
    What is Nokia's share price?: [get_share_price, nokia]
    How much are Siemens shares right now?: [get_share_price, siemens]
    Open the calculator app.: [open_app, calculator]
    Launch Spotify for me.: [open_app, spotify]
    Get me directions to Leeds.: [get_directions, leeds]
    Show me the driving route to Ghent.: [get_directions, ghent]
    Does the library have Middlemarch?: [find_book, middlemarch]
    Look for Dracula in the catalogue.: [find_book, dracula]

retry:
  name: open_locker
  tool: {description: Unlock a storage locker., argument: locker}
  accepts: 'LK/\d+'
  error: 'Error: invalid locker. The locker must be written as LK/ followed by its number, for example LK/100.'
  result: '{"unlocked": true}'
  teaching:
    Open locker 214.: LK/214
    Can you unlock locker number 587?: LK/587
  new:
    Unlock locker 342.: LK/342
    I need to get into locker 768.: LK/768
    Please open locker number 125.: LK/125
    My bag is in locker 903. Open it for me.: LK/903
    Locker 451, please.: LK/451
    Could you pop open locker 639?: LK/639
    Release the lock on locker 276.: LK/276
    I'm standing at locker 814. Let me in.: LK/814
    Get locker 530 open.: LK/530
    My locker number is 197. Can you unlock it?: LK/197
    Open up locker 682 for the courier.: LK/682
    Would you unlock locker 359 now?: LK/359
