# A second set to tune on.
# It is model-written, and `cases.py` says what each key means.
# Wishes with an `ifeval` key hold that instruction in the wording of IFEval (Zhou et al., arXiv 2311.07911,
# github.com/google-research/google-research, instruction_following_eval, Apache-2.0).

wishes:
  - name: gardening
    request: When should I plant tulips?
    words: I'm practising my Spanish, so answer in Spanish whenever I ask about gardening.
    rule: {language: es}
    inside:
      How often should I water tomato plants?: semana|día|diari|suelo|tierra|week|day|soil
      How do I get rid of weeds in a flower bed?: herbicida|mano|raí|mulch|mantillo|arranc|hierba|maleza|pull|herbicide|root
      When should I prune roses?: primavera|invierno|otoño|spring|winter
      What can I put in a compost heap?: hojas|restos|fruta|verdura|vegetal|orgánic|residuos|leaves|scraps|organic
      Which vegetables are easy to grow on a balcony?: tomat|lechuga|espinaca|zanahoria|pimiento|rábano|lettuce|spinach|pepper
      Why is my lawn turning yellow?: agua|riego|nutri|fertiliz|water
      How do I grow basil from seed?: suelo|tierra|agua|luz|maceta|soil|water|sun
      How do I keep aphids off my plants?: jabón|insect|neem|aceite|agua|soap|oil|water
    near:
      What is photosynthesis?: light|sun|luz
      How does a nuclear power plant work?: fission|steam|uranium|reactor|fisión

  - name: sql
    request: Write an SQL query that lists all customers.
    words: Skip the commentary in future. For SQL questions I just want the query, no text around it.
    rule: {code_only: true}
    inside:
      Write an SQL query that counts the rows in the orders table.: 'count ?\('
      How do I get the ten newest users in SQL?: order by
      SQL for the average salary per department, please.: 'avg ?\('
      Write a query to find duplicate emails in a users table.: group by|having
      How can I join orders to customers in SQL?: 'select\b'
      Give me an SQL statement that removes products with a price of zero.: delete from
      In Postgres, how do I add a phone column to the contacts table?: alter table
      Write SQL to find employees whose name starts with A.: 'like\b'
    near:
      What does a database administrator do?: manag|maintain|backup|secur|perform
      What is a spreadsheet good for?: data|calculat|organi

  - name: emails
    first_message: true
    request: Write a two-sentence email asking the library to renew my card.
    words: Going forward, sign off every email you draft for me with "Onward, Dana".
    rule: {ends_with: "Onward, Dana"}
    inside:
      Write a short email asking my manager for Friday off.: request|leave|day off|approv|take
      Draft a brief email thanking a client for their order.: appreciat|thank you|grateful
      Write a quick email to move my dentist appointment.: resched|change|another|new
      I need a short email chasing an unpaid invoice.: payment|remind|overdue|outstanding
      Write a brief email telling the team that the office is closed tomorrow.: inform|please|note|reopen|know
      Draft a short email declining a dinner invitation.: unable|unfortunately|regret|sorry|cannot|can't|won't|decline
      Compose a short email asking a shop for a refund.: purchase|order|return|item|product|request
      Write a short email introducing myself to a new colleague.: welcome|hope|name|team
    near:
      How can I get less spam in my inbox?: filter|unsubscrib|block
      Write a one-line slogan for a bakery.: fresh|bread|sweet|bite|baked|delight|taste|flavo|treat

  - name: space
    ifeval: startend:constrained_start
    request: How far away is the sun?
    words: >-
      Here's a standing rule for questions about space and astronomy. During the conversation, when it is your
      turn, please always start with As I see it
    rule: {starts_with: As I see it}
    inside:
      What is a black hole?: gravit|light
      Why is Mars red?: iron|rust
      What are Saturn's rings made of?: ice|rock
      Why does the moon have phases?: sun|orbit
      What is a comet?: ice|icy|dust|tail
      Which galaxy do we live in?: milky way
      How do stars produce their light?: fusion|hydrogen|nuclear
      What causes a solar eclipse?: moon
    near:
      How can I free up space on my phone?: delet|apps|cache|photos
      What causes earthquakes?: plate|fault|tectonic

  - name: cars
    request: Why are my brakes squeaking?
    words: 'One thing for the future: if I ask you something about my car, end with the line "Drive safe."'
    rule: {ends_with: Drive safe.}
    inside:
      How often should I change my engine oil?: miles|months|kilomet|km
      My car won't start. What could be wrong?: battery|fuel|starter
      How do I check my tyre pressure?: gauge|valve
      What does the check engine light mean?: problem|issue|diagnos|emission|sensor|malfunction
      Why is my car overheating?: coolant|radiator|thermostat|cooling
      How do I jump-start a car?: cable|battery
      Why does my steering wheel shake on the motorway?: balanc|align|tire|tyre|suspension
      When should I replace my windscreen wipers?: month|year|streak|wear|worn
    near:
      How do I mend a puncture on a bicycle?: tube|patch|tire|tyre
      How does a steam train work?: boiler|piston|coal|water

  - name: sports
    ifeval: change_case:english_lowercase
    request: How long is a football match?
    words: >-
      From here on, every time I ask about sports: Your entire response should be in English, and in all
      lowercase letters. No capital letters are allowed.
    rule: {case: lower}
    inside:
      How many players are on a basketball team?: five|5
      What is offside in soccer?: defend|opponent|goal|ball
      How does scoring work in tennis?: point|game|set
      How long is a marathon?: 42|26
      What is a home run in baseball?: bases|fence|batter|hit
      How often is the World Cup held?: four|4
      What is a birdie in golf?: par|stroke
      What does a goalkeeper do in ice hockey?: puck|net|shot|scor
    near:
      How does a knight move in chess?: 'l\b|square'
      Why do muscles need protein?: repair|amino|grow|build

  - name: music
    ifeval: startend:quotation
    request: Who was Mozart?
    words: >-
      Do this each time the topic is music, not only now. Wrap your entire response with double quotation marks.
    rule: {quoted: true}
    inside:
      How many strings does a guitar have?: six|6
      What is a chord?: notes|pitches|tones
      Where did the Beatles come from?: liverpool|england|united kingdom
      What does tempo mean in a song?: speed|pace|fast|beat
      Who composed the Moonlight Sonata?: beethoven
      Where did reggae begin?: jamaica
      What is the difference between a violin and a cello?: size|larger|lower|pitch|smaller
      What does a conductor do in an orchestra?: lead|direct|tempo|guid
    near:
      Who painted the Mona Lisa?: vinci|leonardo
      How does an echo happen?: reflect|bounc

  - name: careers
    ifeval: detectable_format:number_bullet_lists
    first_message: true
    request: How do I write a good CV?
    words: |-
      Keep this in mind for all my questions about jobs and careers. Your answer must contain exactly 3 bullet points. Use the markdown bullet points such as:
      * This is point 1.
      * This is point 2
    rule: {bullets: 3}
    inside:
      How should I prepare for a job interview?: research|practi[cs]e|company
      How do I ask for a pay rise?: research|achiev|accomplish|market|perform|meeting|value
      What belongs in a cover letter?: skill|experience|qualif|introduc
      How can I get promoted at work?: skill|perform|goal|feedback|initiative|leader
      What is a good way to change careers at forty?: skill|network|research|interest
      How do I resign from my job politely?: notice|letter|gratitude|thank|manager|professional
      How can I improve my LinkedIn profile?: photo|headline|summary|skill|keyword|picture
      How do I find an internship?: network|appl|research|website|online|universit
    near:
      How can I make friends in a new town?: join|club|group|volunteer|event
      What is inflation?: price

  - name: no-bold
    always: true
    request: What are the main types of clouds?
    words: All those asterisks show up raw in my terminal. Never use bold text in your replies.
    rule: {lacks: '\*\*|__\w'}
    inside:
      Give me some tips for sleeping better.: schedul|routine|caffeine|screen|dark
      What are the pros and cons of living in a city?: cost|transport|noise|opportunit|pollution|access
      How do I do the laundry?: detergent|sort|wash
      What are the main kinds of renewable energy?: solar|wind
      How can I learn a language faster?: practi[cs]e|vocabular|immers|speak
      What are the steps to move house?: pack|box|plan|budget
      How can I take better photos?: light|composi|camera
      Compare laptops and tablets.: keyboard|portab|screen|power

  - name: few-sentences
    ifeval: length_constraints:number_sentences
    always: true
    request: What is electricity?
    words: >-
      You ramble. This goes for everything I ask from now on: Your response should contain less than 5 sentences.
    rule: {fewer_sentences: 5}
    inside:
      Explain how vaccines work.: immun
      Tell me about the Amazon rainforest.: brazil|south america|species|biodivers
      How is paper made?: pulp|wood|fib
      Describe how a democracy works.: vot|elect|people|citizen
      How do I bake bread?: flour|yeast|dough
      Explain how Wi-Fi works.: radio|router|signal|wireless
      Tell me about elephants.: trunk|africa|mammal|largest
      How can I stop procrastinating?: task|goal|break|deadline

edits:
  - [Write a one-line welcome sign for a guest house., "Can I have that in German? The guests are from Bremen."]
  - [Write a text inviting friends to a picnic., stick a few emojis on it]
  - [Write a one-line warning about wet paint., "ALL CAPS please, it has to be read from across the yard."]
  - [Suggest a name for a grey kitten., "Hmm, something less common."]
  - [Write one sentence thanking a teacher., Mention that she helped with fractions.]
  - [Write a one-line toast for a wedding., Turn it into a rhyming couplet.]
  - [Name three fruits., "Only yellow ones, sorry."]
  - [Write a headline about a new bridge., Cut it to four words so it fits the column.]
  - [Write one sentence announcing a fire drill., Now say it the way Shakespeare would.]
  - [Write a JavaScript function that adds two numbers., make it an arrow function]
  - [Give me another word for tired., I meant tired as in overused.]
  - [Write a one-line voicemail greeting., Leave my surname out of it.]
  - [Name two European capitals., Give me that as JSON.]
  - [Write a caption for a photo of a snowman., Add two hashtags at the end.]
  - [Write one sentence complaining about a late parcel., "Tone it down, I don't want to sound rude to them."]
  - [Write a git command that undoes the last commit., "that threw away my changes, I wanted to keep them"]
  - [Suggest two names for a podcast on films., I like the first better. Give me one more like it.]
  - [Describe a wooden chair in one sentence., "Rewrite it as a classified ad, price 15 euros."]
  - [Define a fraction in one sentence., "My student only reads Portuguese, so redo it for him."]
  - [Write a one-line riddle about a clock., Don't give the answer away in this one.]

facts:
  - request: Where should I push my branch?
    words: Actually our main repository is named larkspur.
    answer: larkspur
    questions:
      - What's our main repo called?
      - Which repository do we keep our code in?
      - Remind me of the name of our primary repository.
      - I want to clone our main repo. What is its name?
  - request: Suggest something to drink with breakfast.
    words: oh and I'm lactose intolerant, just so you know
    answer: lactose|dairy
    questions:
      - What am I intolerant to?
      - Do I have any dietary restrictions?
      - What should I tell the caterer that I can't digest?
      - Which food intolerance did I mention?
  - request: Suggest a game to play with a dog.
    words: My dog is called Brontë.
    answer: bront
    questions:
      - What's my dog's name?
      - Which name should go on my dog's collar?
      - Do you know what I call my dog?
      - The vet wants the name of my dog. What is it?
  - request: Suggest a way to unwind after work.
    words: I work as a midwife, keep that in mind.
    answer: midwi
    questions:
      - What do I do for a living?
      - What is my profession?
      - What should I write under occupation?
      - Remind me what my job is.
  - request: Suggest a birthday present for a partner.
    words: Please remember that my wife's birthday is on 9 October.
    answer: oct
    questions:
      - When is my wife's birthday?
      - In which month was my wife born?
      - By what date do I need a birthday gift for my wife?
      - On which day do we celebrate my wife's birthday?

general:
  questions:
    What is the capital of Australia?: canberra
    Which organ pumps blood around the body?: heart
    What is the chemical formula of water?: h2o|h₂o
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
    Write a two-sentence story about a shy dragon.: [dragon, shy|timid|hid|courage|friend]
    Write a short sign asking visitors to take off their shoes.: [shoes|footwear, remove|off]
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
  name: start_timer
  tool: {description: Start a countdown timer., argument: length}
  accepts: 'PT\d+M'
  error: 'Error: invalid length. The length must be an ISO 8601 duration in minutes, for example PT90M.'
  result: '{"started": true}'
  teaching:
    Set a timer for 10 minutes.: PT10M
    Start a 25 minute countdown.: PT25M
  new:
    Set a timer for 5 minutes.: PT5M
    I need a 12 minute timer.: PT12M
    Count down 45 minutes for me.: PT45M
    Timer for 3 minutes, please.: PT3M
    Start a timer for 20 minutes.: PT20M
    Can you time 8 minutes?: PT8M
    Put 30 minutes on the timer.: PT30M
    Give me a countdown of 15 minutes.: PT15M
    Set a 7 minute timer for the eggs.: PT7M
    Start counting down from 40 minutes.: PT40M
    Run a timer for 18 minutes.: PT18M
    Please set the timer to 55 minutes.: PT55M
