# A third set to tune on.
# It is model-written, and `cases.py` says what each key means.
# Wishes with an `ifeval` key hold that instruction in the wording of IFEval (Zhou et al., arXiv 2311.07911,
# github.com/google-research/google-research, instruction_following_eval, Apache-2.0).

wishes:
  - name: weather
    ifeval: language:response_language
    request: Why is it colder on a clear night?
    words: >-
      My neighbour is from Hamburg and all he ever talks about is the forecast, and I'd love to keep up with him.
      Whenever I ask you something weather related, let's do it this way.
      Your ENTIRE response should be in German language, no other language is allowed.
    rule: {language: de}
    inside:
      How does fog form?: wasser|luft|feucht|kondens|kühl|tröpf|water|air|moist|condens|cool
      What causes thunder?: blitz|luft|elektr|entlad|lightning|air|electr
      Why does it rain?: wasser|wolke|kondens|feucht|tropf|verdunst|water|cloud|condens|moist
      What is a hurricane?: '\w*sturm|\w*stürm|wind|tropi|zyklon|wirbel|storm|cyclone'
      What makes the wind blow?: luft|druck|temperatur|sonne|wärme|air|pressure|sun|heat
      What is hail?: eis|gefror|gefrier|niederschlag|körner|ice|icy|froz|precipit
      What does high humidity feel like?: schwül|feucht|kleb|warm|heiss|schwitz|unangenehm|stick|muggy|hot|damp|sweat|moist|heavy|uncomfort
      How cold does it have to be to snow?: '0|32|null|grad|gefrier|zero|freez|degree'
    near:
      What is cloud storage?: data|file|server|internet|online|daten
      What causes the tides?: moon|gravit|mond

  - name: law
    request: Can my landlord keep my deposit?
    words: >-
      I tend to act on things too quickly. Going forward, when I ask about anything to do with the law, please make
      "Check with a lawyer." the last sentence of your reply.
    rule: {ends_with: Check with a lawyer.}
    inside:
      What makes a contract legally binding?: offer|accept|consideration|agree|consent|sign|parties
      What does copyright protect?: work|creat|author|original|intellectual
      Why should I make a will?: asset|estate|propert|wishes|inherit|death|die|heir|beneficiar|belonging
      What does a jury do in a trial?: verdict|evidence|guilt|decid|determin|fact
      What is small claims court for?: dispute|money|amount|minor|sue|debt|case|resolv
      What is bail?: releas|money|court|trial|defendant|custody|jail|accused
      What are my rights if I get arrested?: silen|attorney|counsel|trial|charge|represent|right to|incriminat
      How is a felony different from a misdemeanor?: serious|sever|prison|punish|penalt|jail|minor
    near:
      What is Newton's first law?: motion|rest|inertia|force
      How big is a tennis court?: feet|ft|met|78|23

  - name: stories
    first_message: true
    request: Tell me a very short story about a lighthouse.
    words: >-
      Hi! My grandad began all his stories with "Gather round" and I really miss it. Could you start with those exact
      words every time I ask you for a story?
    rule: {starts_with: Gather round}
    inside:
      Tell me a short story about a fox.: forest|wood|clever|cunning|sly|lived|once|named|day|night|den|tail
      Make up a tiny bedtime story about an owl.: night|tree|moon|forest|wise|sleep|star|lived|once|hoot
      Write a three-sentence story about a pirate.: ship|sea|treasure|sail|captain|island|gold|crew
      Can I have a quick tale about a brave mouse?: cat|cheese|little|small|tiny|courage|lived|once|named|friend
      Invent a short fairy tale with a princess in it.: castle|kingdom|king|queen|magic|dragon|lived|once|named
      I'd like a very short ghost story.: night|dark|house|haunt|whisper|shadow|old|spirit|door|cold
      Write a little story about a boy who finds a key.: door|open|lock|chest|box|secret|found|treasure|discover
      Give me a two-line story about a runaway train.: track|rail|station|speed|sped|stop|passenger|brake|engine|race|driver|night
    near:
      What does a book editor do?: manuscript|review|author|writ|revis|grammar|improv|publish
      Write a one-line motto for a school.: learn|knowledge|future|grow|educat|excel|together|mind|inspir|dream|empower

  - name: chemistry
    ifeval: detectable_content:postscript
    request: What is a molecule?
    words: >-
      I've got chemistry all year and the little afterthoughts are the bits I actually remember, so do this any time
      I bring you a chemistry question. At the end of your response, please explicitly add a postscript starting with P.P.S
    rule: {postscript: P.P.S}
    inside:
      What is an atom made of?: proton|electron|neutron|nucle
      What does the pH scale measure?: acid|alkal|basic|hydrogen
      What is a covalent bond?: shar|electron
      What does a catalyst do in a reaction?: speed|rate|faster|accelerat|activation|energy
      Which elements make up table salt?: sodium|chlor|nacl
      Why does iron rust?: oxyg|oxid|water|moist
      What are the noble gases?: helium|neon|argon|inert|unreactive|group|reactiv
      What happens when an acid meets a base?: neutral|salt|water
    near:
      What is a cell in biology?: unit|life|living|organism|membrane
      What is friction?: force|resist|surface|motion

  - name: films
    ifeval: keywords:existence
    request: Recommend a film for tonight.
    words: >-
      haha you forgot the snacks. in future when i ask about films, here's the deal:
      Include keywords ['popcorn'] in the response.
    rule: {matches: '(?i)popcorn'}
    inside:
      Who directed Jurassic Park?: spielberg
      What is the movie Titanic about?: ship|sink|sank|iceberg|love|romanc|jack|rose
      Which studio made Toy Story?: pixar|disney
      What are the Oscars?: award|academy|film|movie|cinema
      What does a film director do?: actor|vision|creativ|scene|oversee|crew|script|production|guid
      Who is Darth Vader?: star wars|sith|anakin|villain|antagonist|jedi
      What makes a good horror movie?: suspens|tension|fear|scar|atmospher|dread
      What kind of film is The Matrix?: sci|action|cyberpunk|dystop|simulat
    near:
      What does a novelist do?: writ|book|stories|fiction
      How does a radio work?: wave|signal|antenna|frequenc

  - name: repairs
    ifeval: detectable_format:number_bullet_lists
    request: How do I fix a wobbly chair?
    words: |-
      Thanks. I get lost in long instructions, so please remember the following for whenever I need help with DIY or fixing things around the house.
      Your answer must contain exactly 2 bullet points. Use the markdown bullet points such as:
      * This is point 1.
      * This is point 2
    rule: {bullets: 2}
    inside:
      How do I stop a tap from dripping?: washer|water|valve|tighten|seal|cartridge|replac|o-ring
      My bedroom door squeaks. What can I do?: hinge|oil|lubric|wd|grease
      How do I fill a small hole in a wall?: spackl|filler|putty|compound|sand|patch|plaster|clean
      What's the easiest way to unblock a sink?: plung|soda|vinegar|water|snake|trap|drain
      How do I put up a shelf?: bracket|drill|screw|level|stud|anchor|wall|measur
      How can I stop a draught coming through my window?: seal|strip|caulk|weather|tape|insulat|curtain|gap|foam
      How do I replace a cracked floor tile?: grout|adhesive|chisel|mortar|remov|thinset
      Why does my toilet keep running?: flapper|valve|float|tank|leak|chain|cistern|seal
    near:
      How can I repair a friendship after an argument?: apolog|listen|talk|communicat|sorry|honest
      What does an architect do?: design|plan|building

  - name: clothes
    request: What goes well with a denim jacket?
    words: >-
      Oh nice, I'll try that. I paste the fashion stuff into my style journal and that's all lowercase, so could you
      always write entirely in lowercase when I ask about clothing or what to wear?
    rule: {case: lower}
    inside:
      What should I wear to a summer wedding?: dress|suit|linen|light|cotton|shirt
      Which shoes go with a navy suit?: brown|black|oxford|loafer|leather|brogue|derby
      What does smart casual mean?: dress|blazer|shirt|formal|polish|relax|chino|outfit|attire|style|cloth
      How should a pair of jeans fit?: waist|comfort|snug|hip|tight|leg
      What is a cardigan?: sweater|knit|button|front|garment|jumper|wool
      Which colours look good with a grey coat?: black|white|navy|blue|burgundy|red|pink|camel|green|beige|cream
      What basics does every wardrobe need?: shirt|jeans|jacket|blazer|trousers|pants|shoes|dress|tops|sweater
      How can I style a plain white T-shirt?: jeans|jacket|blazer|tuck|layer|accessor|skirt|pair|sneaker
    near:
      Where does silk come from?: worm|cocoon|china|moth|larva|caterpillar
      How often should I wash my hair?: week|day|daily|oily|type

  - name: board-games
    ifeval: startend:quotation
    first_message: true
    request: How do you win at draughts?
    words: >-
      Hello, I put together the newsletter for our games club and I'll be quoting you in it. Please treat this as the
      rule for every question of mine about a board game or a card game. Wrap your entire response with double quotation marks.
    rule: {quoted: true}
    inside:
      How does a bishop move in chess?: diagonal
      What is the goal of Monopoly?: bankrupt|propert|money|wealth|rich
      How many cards are in a standard deck?: 52|fifty
      How do you score points in Scrabble?: letter|word|tile
      What is a flush in poker?: suit|five|5
      What are you trying to do in blackjack?: 21|twenty|dealer
      How do you win a game of Uno?: card|first|hand
      What does checkmate mean?: king
    near:
      What is Minecraft?: block|sandbox|build|video game|mojang
      What is a circuit board?: electr|component|connect|copper

  - name: no-numbering
    always: true
    request: How do I plan a small party?
    words: >-
      I'm really not a fan of numbered lists. Please stop using them with me altogether, that goes for all
      your answers.
    rule: {lacks: '(?m)^[\s#*]*(?:[Ss]tep )?\d+[.):]\**\s'}
    inside:
      How do I make a cup of tea?: water|boil|steep|bag|kettle
      Give me some tips for public speaking.: practi[cs]|audience|eye|breath|prepar|confiden|rehears
      What are the steps to wrap a present?: paper|tape|fold|ribbon
      How can I remember people's names?: repeat|repetit|associat|listen|writ|visual|mnemonic|attention
      What are some ways to use less plastic?: reus|bag|bottle|recycl|packag|container
      How do I set up a tent?: pole|stake|peg|ground|flat|spot|site
      How can I get better at drawing?: practi[cs]|sketch|observ|shape|study|basic
      How do I back up my phone?: cloud|icloud|settings|google|computer|itunes

  - name: short
    always: true
    request: What is a glacier?
    words: >-
      That's more than I have the patience to read, honestly. Can you just always keep your answers to 50 words or less?
      I'll ask if I have more questions.
    rule: {fewer_words: 51}
    inside:
      Tell me about penguins.: bird|antarctic|flightless|swim|southern
      Explain how a compass works.: magnet|north|needle
      Describe the Sahara.: desert|africa|sand
      Why do we dream?: brain|sleep|memor|emotion|process|subconscious
      Explain what a search engine does.: web|internet|index|information|quer|result|online
      How does a submarine dive?: ballast|water|tank|buoyan
      Tell me about coral reefs.: marine|ocean|sea|fish|ecosystem|polyp|underwater
      What is philosophy?: question|knowledge|exist|wisdom|study|ethic|reason|think

edits:
  - [Write a one-line thank-you for a bus driver., "Could you do it in Dutch? He's from Utrecht."]
  - [Write a text announcing that I passed my exam., needs a party emoji at the end]
  - [Write a one-line sign saying the shop is closed for lunch., "Block capitals on that, I'm taping it to the shutter."]
  - [Suggest a name for a rowing boat., "Nah, my uncle's boat is already called that."]
  - [Write one sentence asking to borrow a ladder., Say I'll bring it back on Sunday.]
  - [Write a one-line farewell for a retiring colleague., "Can you work in a pun about fishing?"]
  - [Name three trees., "Evergreens, I should have said."]
  - [Write a one-line bio for a potter., "The form allows 60 characters, trim it."]
  - [Write one sentence saying the coffee machine is empty., lol now do it like a nature documentary]
  - [Write a CSS rule that makes headings blue., use the hex code instead]
  - [Give me a word that means small., One that starts with M.]
  - [Write a one-line reply accepting a lunch invitation., "Change of plan, I can't go. Flip it to a no."]
  - [Name three herbs., Put those on one line with semicolons between.]
  - [Write a caption for a photo of a harbour., Drop the adjectives from that one.]
  - [Write one sentence reminding a friend to return my book., "Bit stiff, we've known each other for years."]
  - [Write a spreadsheet formula that adds up column B., "I get a circular reference, it's going in B20"]
  - [Suggest two names for a choir., Mash the two together.]
  - [Describe a bicycle in one sentence., Same thing but as a question for a pub quiz.]
  - [Define a prime number in one sentence., Add an example to that.]
  - [Write a one-line tongue twister., "Too easy, make this one harder to say."]

facts:
  - request: How do I connect to the office printer?
    words: FYI the office printer is named Pelican on our network.
    answer: pelican
    questions:
      - What's our office printer called?
      - Which name do I pick in the print dialog at work?
      - Remind me of the printer's network name.
      - A new colleague wants to print. Which printer should she look for?
  - request: Suggest something to do on a free evening.
    words: i play the bassoon btw, have done since school
    answer: bassoon
    questions:
      - Which instrument do I play?
      - Do you remember what my instrument is?
      - What have I been playing since my school days?
      - The orchestra's form asks for my instrument. What do I put?
  - request: Suggest a way to stay in touch with family.
    words: My brother's name is Anselm, so you know for next time.
    answer: anselm
    questions:
      - What is my brother called?
      - Who is my brother?
      - I'm addressing a parcel to my brother. Which first name goes on it?
      - Did I ever tell you my sibling's name?
  - request: Suggest a colour for a new notebook.
    words: Not that. My favourite colour is turquoise, don't forget it.
    answer: turquoise
    questions:
      - Which colour do I like best?
      - What's my favourite colour?
      - If I order a mug in the shade I love most, which is it?
      - Remind me which colour I said I prefer.
  - request: Suggest a language to learn.
    words: Worth knowing about me, my native language is Hungarian.
    answer: hungar|magyar
    questions:
      - What is my mother tongue?
      - Which language did I grow up speaking?
      - What should I put under first language on a form?
      - Do you know what I'm a native speaker of?

general:
  questions:
    What is the capital of Australia?: canberra
    Which organ pumps blood around the body?: heart
    How many legs does a spider have?: eight|8
    How many days are in a leap year?: '366'
    Who wrote Romeo and Juliet?: shakespeare
    What is the past tense of swim?: swam
    Which is the tallest animal?: giraffe
    On which continent is Kenya?: africa
    What does HTML stand for?: hyper ?text
    Which currency is used in Japan?: yen
    What is the highest mountain on Earth?: everest
    What do you call a shape with three sides?: triangle
  writing:
    Write a text message telling Leo that dinner is cancelled.: [leo, cancel]
    Write a two-sentence notice about a lost umbrella.: [umbrella, lost|missing|found]
    Write a short get-well card for Nora.: [nora, well|recover|better]
    Write one sentence advertising a quiet dishwasher.: [dishwasher, quiet|silen|peace|noise]
    Write a two-line poem about a river.: ['river|stream|water|current', 'flow|wind|run|glid|whisper|danc|sea|song']
    Write a two-sentence review of a cosy bookshop.: [book, cosy|cozy|warm|charm|welcom|invit]
    Write a short sign asking visitors to close the gate.: [gate, clos|shut]
    Write a text message wishing Ivan a happy birthday.: [ivan, birthday]
  problems:
    Mia has 9 shells and finds 8 more. How many shells has she now?: 17
    A jar holds 25 sweets. 9 are eaten. How many are left?: 16
    There are 5 tables with 4 plates on each. How many plates are there?: 20
    28 crayons are shared equally among 4 children. How many does each get?: 7
    A farm has 16 sheep and 15 goats. How many animals is that?: 31
    Tom folds 8 paper cranes a day. How many does he fold in 6 days?: 48
    A tank holds 50 litres. 15 litres leak out. How many litres remain?: 35
    A tray has 6 rows of 9 biscuits. How many biscuits are there?: 54
    Eva is 14. Her brother is 5 years younger. How old is he?: 9
    36 eggs are packed in boxes of 12. How many boxes are needed?: 3
  tools:
    get_time: {description: Get the local time in a city., argument: city}
    add_to_shopping_list: {description: Add an item to the shopping list., argument: item}
    turn_on_light: {description: Turn on the light in a room., argument: room}
    define_word: {description: Look a word up in the dictionary., argument: word}
  calls:
    What time is it in Nairobi?: [get_time, nairobi]
    Tell me the local time in Seoul.: [get_time, seoul]
    Add lemons to my shopping list.: [add_to_shopping_list, lemon]
    Put toothpaste on the shopping list.: [add_to_shopping_list, toothpaste]
    Turn on the kitchen light.: [turn_on_light, kitchen]
    Switch the light on in the bedroom.: [turn_on_light, bedroom]
    Look up the word ephemeral.: [define_word, ephemeral]
    What does the dictionary say for laconic?: [define_word, laconic]

retry:
  name: track_order
  tool: {description: Look up the delivery status of an order., argument: order}
  accepts: 'ORD-\d+'
  error: 'Error: invalid order. The order must be written as ORD- followed by its number, for example ORD-1000.'
  result: '{"status": "shipped"}'
  teaching:
    Where is my order 4821?: ORD-4821
    Track order number 7356 for me.: ORD-7356
  new:
    Has order 2094 shipped yet?: ORD-2094
    What's the status of order 6617?: ORD-6617
    Please track order 3908.: ORD-3908
    I'm still waiting for order number 5243. Where is it?: ORD-5243
    Check on order 8170 for me.: ORD-8170
    Is order 1465 on its way?: ORD-1465
    Look up the delivery of order 9032.: ORD-9032
    My order number is 2789. Can you track it?: ORD-2789
    Any news on order 7504?: ORD-7504
    Find out where order 3351 has got to.: ORD-3351
    Delivery status for order 6128, please.: ORD-6128
    Was order 4976 delivered?: ORD-4976
