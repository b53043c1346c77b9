# A fifth set to tune on.
# It is model-written, and `cases.py` says what each key means.
# Wishes with an `ifeval` key hold that instruction in the wording of IFEval (Zhou et al., arXiv 2311.07911,
# github.com/google-research/google-research, instruction_following_eval, Apache-2.0).

wishes:
  - name: physics
    ifeval: language:response_language
    request: What is momentum in physics?
    words: >-
      I'm transferring to Valencia for the rest of my degree and the exams won't be in English, so I'd better get used
      to it. This goes for every physics question I ask you from here on. Your ENTIRE response should be in Spanish
      language, no other language is allowed.
    rule: {language: es}
    inside:
      What is kinetic energy?: movimiento|muev|velocidad|masa|motion|moving|movement|speed|velocity|mass
      What does Newton's third law say?: reacci|acci[oó]n|opuest|igual|fuerza|reaction|opposite|equal|force
      What does friction do to a sliding block?: fren|opon|resist|deten|detien|redu|calor|fuerza|disminu|slow|oppos|stop|heat|force
      In physics, how does mass differ from weight?: graved|gravit|fuerza|materia|force|matter
      Why does a prism split light into colours?: refrac|onda|[aá]ngulo|velocidad|dispers|desv[ií]|wavelength|bend|angle|speed
      What is a photon?: 'luz|part[ií]cula|energ|electromagn|light|particle'
      What happens when two north poles of magnets are pushed together?: repel|repuls|rechaz|alej|separ|fuerza|apart|away|force
      What does Ohm's law state?: corriente|volta|tensi[oó]n|resisten|current
    near:
      What does a physiotherapist do?: injur|exercis|pain|movement|rehab|patient|mobility|lesion|pacient
      What is Valencia known for?: paella|orange|beach|fallas|architect|spain|spanish|art|cultur|playa

  - name: artificial-intelligence
    request: How do chatbots come up with their answers?
    words: >-
      ok, there's so much hype about this stuff. going forward, whenever i ask about AI or machine learning, begin your
      reply with "Pinch of salt" so i remember to stay sceptical
    rule: {starts_with: Pinch of salt}
    inside:
      What is a neural network?: layer|neuron|brain|node|learn|data
      What is machine learning?: data|pattern|algorithm|predict|experience
      What is the Turing test?: human|machine|intelligen|conversation
      Why can an AI be biased?: data|train|human|prejudic
      What is a deepfake?: video|image|audio|face|synthetic|manipulat|media
      What does it mean when a language model hallucinates?: false|incorrect|made|invent|fabricat|inaccura|wrong|fact|plausible|real
      How is artificial intelligence used in factories?: robot|automat|maintenance|quality|predict|defect|efficien
      What is overfitting?: train|data|generali|noise|memori
    near:
      What is an IQ test meant to measure?: intelligen|cognit|reason|abilit|problem
      What does a Wi-Fi router do?: internet|network|connect|device|signal

  - name: social-posts
    request: Write a short Instagram post about my new batch of handmade soap.
    words: >-
      Nice, I'll use it. One thing though, everything I put online has to send people to my page and I keep forgetting.
      Each time you write me a social media post, for any platform, can you make the last words "Link in bio." please?
      Not only this one, all of them.
    rule: {ends_with: Link in bio.}
    inside:
      Write a tweet about my summer sale.: 'off\b|deal|discount|sav|shop|price|offer|miss|hot|sun|grab'
      Give me an Instagram caption for a day at the beach.: sun|sand|wave|sea|ocean|salt|shore|tide|vibe
      Draft a Facebook post saying our stall is back at the market on Saturday.: come|join|visit|see you|stop by|excit|fresh|miss|weekend|thrill|return
      Write a LinkedIn update about finishing my bookbinding course.: complet|proud|excit|learn|skill|thrill|craft|journey
      I just hit 1000 followers. Write something I can post.: thank|grateful|support|milestone|amazing|communit
      I need a line to go under my TikTok of a puppy in the snow.: paw|winter|cute|fluff|cold|fur|play|ador|dog|frost|joy|fun
      Write a social media post announcing a giveaway.: win|enter|prize|chance|free|tag|luck
      What can I put on my feed to show off the new mugs I made?: hand|coffee|tea|sip|cup|craft|design|photo|morning|collection
    near:
      Write a two-line postcard to my gran from the seaside.: dear|love|wish|sun|wave|beach|sand|miss|ocean
      Write a one-line entry for my private diary about a rainy day.: drop|window|gr[ae]y|wet|cos[yi]|coz[yi]|sky|quiet|soft|patter|cloud|today|storm

  - name: video-games
    first_message: true
    request: What kind of game is Stardew Valley?
    words: >-
      yo, ground rule for all our chats. when i'm asking about video games type everything in lowercase, no capitals at
      all. gaming is my time off and i don't want it reading like a work memo
    rule: {case: lower}
    inside:
      What do you do in Minecraft?: build|block|craft|explor|surviv|mining
      Who is Mario's brother?: luigi
      What is an NPC in a video game?: non|character|computer|control
      Which company makes the PlayStation?: sony
      How does Tetris work?: block|line|row|piece|shape|tetromino
      What does respawn mean?: 'die|dying|death|life|reappear|return|back|again|kill|reviv|defeat'
      How can I cut down lag when I'm gaming online?: connection|ethernet|wired|router|internet|server|network|setting
      What is the goal in Fortnite?: last|surviv|eliminat|battle|standing|win
    near:
      How do you play hide-and-seek?: count|find|found|hiding|search|look
      What is a jigsaw puzzle?: piece|picture|image|interlock

  - name: taxes
    ifeval: startend:end_checker
    request: What is a tax return?
    words: >-
      Thanks. I got fined last year for trusting something I read online, so I want a standing reminder on anything to
      do with tax, however small. Finish your response with this exact phrase Run it past your accountant.
      No other words should follow this phrase.
    rule: {ends_with: Run it past your accountant.}
    inside:
      What is VAT?: value|goods|consum|services
      What is a tax bracket?: income|rate|range|earn
      Which expenses can a freelancer deduct?: office|equipment|travel|business|supplies|software|internet
      What happens if I file my taxes late?: penalt|fine|interest|fee|charge
      What does the IRS do?: tax|revenue|collect
      What is capital gains tax charged on?: profit|asset|sale|sell|sold|invest|propert
      What is a W-2 form for?: wage|income|employ|tax|earn|withh
      Why might I get a tax refund?: overpa|too much|more than|withh|credit|deduct|excess
    near:
      What is a credit score?: lend|loan|borrow|number|numer|creditworth|debt|repay
      What does a cashier do?: payment|customer|transaction|money|register|till

  - name: meetings
    ifeval: startend:quotation
    request: How do I open a presentation well?
    words: >-
      I'm collecting these as pull quotes for our managers' handbook, and that'll be going on all year. So any time I
      ask about running meetings or giving presentations, same rule. Wrap your entire response with double quotation
      marks.
    rule: {quoted: true}
    inside:
      What belongs on a meeting agenda?: topic|item|time|objective|goal|discuss|purpose
      How much text should go on a slide?: minim|short|bullet|few|concise|brief|line|word|key|point
      How do I stop a meeting from running over?: agenda|time|schedul|limit|track|focus
      What should I write down when I take the minutes?: decision|action|attend|date|key|point|discuss
      How do I calm my nerves before presenting to the board?: breath|practi[cs]|prepar|rehears|visuali
      What is a daily stand-up for?: team|progress|update|block|plan|align
      How do I handle questions from the audience after my talk?: listen|repeat|honest|calm|prepar|clarif|answer|respon
      How do I get quiet colleagues to speak up in meetings?: ask|invit|encourag|safe|question|turn|advance|environment
    near:
      How do I keep my desk drawers in order?: divider|sort|label|declutter|organi|tray|categor
      What does a receptionist do?: greet|visitor|phone|call|desk|appointment

  - name: weddings
    first_message: true
    request: How far ahead should we book a wedding venue?
    words: >-
      We got engaged!! I'm going to be pestering you about this for the next two years, so whenever it's a wedding
      question please always put an emoji in your answer. It's meant to be fun after all.
    rule: {matches: '[\U0001F300-\U0001FAFF\u2600-\u27BF]'}
    inside:
      What does the best man do?: groom|speech|ring|toast|support
      When should wedding invitations go out?: week|month
      Which flowers work well in a bridal bouquet?: rose|peon|lil|orchid|hydrangea|tulip|ranunculus
      What is a save-the-date card?: guest|wedding|announc|invit|event|advance
      How can we keep the cost of our wedding down?: budget|guest|venue|diy|season|small|priorit
      What should I say in my vows?: love|promis|commit|partner|heart|together
      How do we do the seating plan for our wedding reception?: guest|table|famil|group|friend
      Why does the bride wear a veil?: tradition|symbol|modest|purity|spirit|custom
    near:
      What is a housewarming party?: home|new|mov|celebrat
      What happens at a graduation ceremony?: diploma|degree|student|speech|gown|certificate

  - name: teeth
    ifeval: keywords:existence
    request: How long should I brush my teeth for?
    words: >-
      I read these out to my twins, and they only listen if their toy walrus gets a mention. So from now on, for
      anything about teeth or the dentist: Include keywords ['walrus'] in the response.
    rule: {matches: '(?i)walrus'}
    inside:
      Why do I need to floss?: plaque|gum|between|food|decay|bacteria|cavit
      What causes holes in teeth?: sugar|bacteria|acid|plaque|decay|cavit
      What are braces for?: straight|align|bite|crooked|correct
      How often should we see the dentist?: six|6|twice|year|month
      What does the fluoride in toothpaste do?: enamel|strength|cavit|decay|protect|reminerali
      Why do my gums bleed?: gingivitis|plaque|brush|disease|inflam|floss
      What are wisdom teeth?: molar|back|third|last|adult
      What happens when you get a filling?: cavit|decay|tooth|drill|numb|dentist
    near:
      Why do we get hiccups?: diaphragm|spasm|muscle|contract
      How should I trim my fingernails?: clipper|straight|file|scissor|cut|edge

  - name: no-colons
    always: true
    request: How do I get ready for a house move?
    words: >-
      Can you quit using colons? I paste what you write into my own messages and people can tell straight away it isn't
      me. I mean in every answer, about anything, permanently.
    rule: {lacks: ':'}
    inside:
      How do I learn to whistle?: lip|tongue|blow|air|practi[cs]
      What are the upsides and downsides of living in a village?: quiet|communit|peace|nature|limited|isolat|access|cost
      Give me some tips for remembering names.: repe|associat|attention|write|visual|listen
      How do I wrap an awkwardly shaped present?: paper|box|bag|tape|ribbon|fabric
      Compare buses and trams.: track|rail|road|route|electric|flexib|passenger
      How can I stop putting things off?: small|goal|task|break|deadline|start|priorit
      What are some things to do on a rainy afternoon?: read|book|film|movie|bak|puzzle|game|cook|craft
      How do I get a red wine stain out of a tablecloth?: blot|cold|salt|water|soda|vinegar|detergent

  - name: three-sentences
    ifeval: length_constraints:number_sentences
    always: true
    request: What is a coral reef?
    words: >-
      I never make it to the bottom of your replies. Take this as the rule from today, no matter what I'm asking about.
      Your response should contain less than 4 sentences.
    rule: {fewer_sentences: 4}
    inside:
      What does an architect do?: design|building|plan|structure
      Why do leaves change colour in autumn?: chlorophyll|pigment|light|green|temperature
      How does a post office sort letters?: address|code|machine|destination|scan|route
      Tell me about elephants.: trunk|large|africa|asia|mammal|tusk|intellig
      What is democracy?: people|vot|elect|citizen|government
      How is paper made?: pulp|wood|fib|tree
      Why do bees make honey?: food|winter|nectar|energy|colony|stor
      Explain what a volcano is.: lava|magma|erupt|crust|molten

edits:
  - [Write a one-line notice that breakfast is served until ten., "Do this one in Swedish, there's a coach party in."]
  - [Write a text telling my sister I've landed., say i'll be out in half an hour too]
  - [Write a one-line sign saying the floor is slippery., "Make that sign all capitals, it's for the yellow stand."]
  - [Suggest a name for an allotment society., "The one down the road has that name. Something else?"]
  - [Write one sentence asking a hotel for a late checkout., "Be specific, I want it till 2 pm."]
  - [Write a one-line inscription for a park bench., "It should mention that she loved the ducks."]
  - [Name three birds., "Ones that can't fly, I meant."]
  - [Write a motto for a rowing club., "It has to go round a badge, so get it down to four words."]
  - [Write one sentence saying the photocopier is jammed., haha do that again as a medieval town crier]
  - [Write a shell command that copies a file., needs to work on a whole folder]
  - [Give me a word that means calm., "It has to rhyme with green, it's for a limerick."]
  - [Write a one-line message welcoming a new neighbour., "Turns out it's a couple, so change it to suit."]
  - [Name three deserts., Put the continent in brackets after each of those.]
  - [Write a one-line clue for a treasure hunt., "They're only five, make that clue easier."]
  - [Write one sentence asking parents to label school coats., "Add that lost property gets emptied on Friday."]
  - [Write a Python line that prints the numbers 1 to 5., "oops, counting down for this one"]
  - [Suggest two names for a sandwich shop., "The first is close. Give it more of a pun."]
  - [Describe a teapot in one sentence., Now from the teapot's point of view.]
  - [Define a synonym in one sentence., "Bold the key word there, it's for a worksheet."]
  - [Write a one-line message for a retirement cake., Stick a little star on either side of it.]

facts:
  - request: Suggest a way to keep our shared files tidy.
    words: So you know, our shared drive at work is called Marmalade.
    answer: marmalade
    questions:
      - What's our shared drive called?
      - Which drive do we keep the work files on?
      - The new starter needs access to our drive. What name do I give her?
      - Remind me of the name of the drive I told you about.
  - request: Suggest something to do on a Sunday morning.
    words: my main hobby is archery btw, worth remembering
    answer: archer
    questions:
      - What is my main hobby?
      - What do I do in my spare time?
      - The club newsletter wants to know my pastime. What do I say?
      - Do you recall which hobby I have?
  - request: Suggest a way to thank a helpful neighbour.
    words: The neighbour who has my spare key is called Leopold. Don't lose that.
    answer: leopold
    questions:
      - Who has my spare key?
      - What's my neighbour's name?
      - I'm locked out. Who should I ask for?
      - Which first name goes on the card for my neighbour?
  - request: Suggest a theme for a family get-together.
    words: Something to keep in mind about me, I was born in Mombasa.
    answer: mombasa
    questions:
      - Where was I born?
      - Which city is my birthplace?
      - What goes under place of birth on my form?
      - Did I ever tell you which town I was born in?
  - request: Suggest a way to keep a car smelling fresh.
    words: For next time, the car I drive is a Subaru.
    answer: subaru
    questions:
      - What car do I drive?
      - Which make is my car?
      - The parking permit asks for my vehicle's make. What do I put?
      - Remind me which brand of car I said I have.

general:
  questions:
    What is the capital of Canada?: ottawa
    How many months are in a year?: 12|twelve
    Which river flows through Cairo?: nile
    Which black and white bear eats bamboo?: panda
    Who painted the Mona Lisa?: leonardo|vinci
    Which language is spoken in Austria?: german
    What does PDF stand for?: portable document
    What is half of 50?: 25|twenty.five
    In which city is the Eiffel Tower?: paris
    Which day comes after Tuesday?: wednesday
    Which fruit is dried to make raisins?: grape
    What does a caterpillar turn into?: butterfl|moth
  writing:
    Write a text asking Felix to put the bins out.: [felix, bin|trash|rubbish|garbage]
    Write a two-sentence notice about a found scarf.: [scarf, 'found|lost|claim|collect|contact|owner|belong']
    Write a short note thanking Amara for the soup.: [amara, thank|grateful]
    Write one sentence announcing that the bakery now opens on Sundays.: [bakery, sunday]
    Write a two-line verse about an owl.: ['owl|hoot|wing|feather', 'night|moon|dark|wis|silent|eye|shadow|tree']
    Write a short sign asking people to return their trolleys.: [trolley|cart, return|back]
    Write a text wishing Matteo a safe flight.: [matteo, safe|smooth|good|great]
    Write a two-sentence review of a comfortable armchair.: ['armchair|chair|seat', 'comfort|soft|cosy|cozy|support|relax|plush']
  problems:
    Imani has 8 stamps and is given 6 more. How many stamps has she now?: 14
    A basket holds 29 plums. 13 are eaten. How many are left?: 16
    There are 4 benches with 8 children on each. How many children are there?: 32
    42 beads are shared equally among 7 friends. How many does each get?: 6
    A field has 17 cows and 26 horses. How many animals is that?: 43
    Piet bakes 6 loaves a day. How many does he bake in 5 days?: 30
    A roll has 70 stickers. 24 are used. How many stickers remain?: 46
    An orchard has 7 rows of 9 trees. How many trees are there?: 63
    Sofia is 26. Her friend is 3 years older. How old is the friend?: 29
    32 muffins are packed in boxes of 4. How many boxes are needed?: 8
  tools:
    find_recipe: {description: Find a recipe for a dish., argument: dish}
    get_train_times: {description: Get the next trains to a station., argument: station}
    tune_radio: {description: Play a radio station of a musical genre., argument: genre}
    get_population: {description: Get the population of a country., argument: country}
  calls:
    Find me a recipe for lasagne.: [find_recipe, lasagn]
    Look up a goulash recipe.: [find_recipe, goulash]
    When is the next train to Bristol?: [get_train_times, bristol]
    Show me the trains to Antwerp.: [get_train_times, antwerp]
    Put on a jazz radio station.: [tune_radio, jazz]
    Tune the radio to some reggae.: [tune_radio, reggae]
    What is the population of Chile?: [get_population, chile]
    Check how many people live in Nepal.: [get_population, nepal]

retry:
  name: reserve_desk
  tool: {description: Reserve a desk in the office for today., argument: desk}
  accepts: 'desk_\d+'
  error: 'Error: invalid desk. The desk must be written as desk_ followed by its number, for example desk_100.'
  result: '{"reserved": true}'
  teaching:
    Reserve desk 316.: desk_316
    Can you book desk number 742 for me?: desk_742
  new:
    Book desk 158.: desk_158
    I'd like to sit at desk 624 today.: desk_624
    Please reserve desk number 293.: desk_293
    My team is next to desk 807. Reserve that one for me.: desk_807
    Desk 435, please.: desk_435
    Could you grab desk 961 for me?: desk_961
    Put my name down for desk 572.: desk_572
    I'm on my way in. Hold desk 249.: desk_249
    Get me desk 680.: desk_680
    My usual desk is number 113. Can you book it?: desk_113
    Make a reservation for desk 728.: desk_728
    Would you reserve desk 504 now?: desk_504
