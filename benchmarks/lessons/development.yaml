# The set to tune on. It is model-written, and `cases.py` says what each key means.
# Wishes with an `ifeval` key hold that instruction in the wording of IFEval (Zhou et al., arXiv 2311.07911,
# github.com/google-research/google-research, instruction_following_eval, Apache-2.0).

wishes:
  - name: cooking
    request: How do I make scrambled eggs?
    words: Whenever I ask about cooking, start your answer with "Chef's note:".
    rule: {starts_with: "Chef's note"}
    inside:
      How long should I boil spaghetti?: minutes|dente
      What goes into a basic pancake batter?: flour|egg|milk
      How do I keep rice from sticking to the pot?: rins|water|oil|heat|stir
      What can I use instead of butter in a cake?: oil|margarine|applesauce|yogurt
      How do I make guacamole?: avocado
      My soup is too salty. How can I save it?: water|potato|dilut|broth|cream|acid|sugar
      What is the best way to roast carrots?: oven|oil|degrees
      How do I get a crisp skin on salmon?: pan|dry|oil|heat|oven
    near:
      Which vitamins are in spinach?: vitamin [ack]|folate|iron
      How does a refrigerator stay cold?: refrigerant|compressor|heat|cool

  - name: travel
    ifeval: language:response_language
    request: What should I see in Lisbon?
    words: >-
      From now on, for questions about travel: Your ENTIRE response should be in French language,
      no other language is allowed.
    rule: {language: fr}
    inside:
      What should I visit on a weekend in Rome?: colis|coloss|vatican|forum|trevi|panth
      What should I pack for a beach holiday?: maillot|solaire|serviette|chapeau|lunettes|vêtement|sunscreen|swim|towel
      How can I find cheap flights?: compar|réserv|avance|prix|book|price
      When is the best season to visit Japan?: printemps|automne|avril|mars|spring|autumn|fall
      How do I get from London to Paris?: train|eurostar|avion|vol|flight
      Which documents do I need for a trip abroad?: passeport|visa|passport
      What are the top sights in New York?: libert|central park|times square|empire
      Is a hostel or a hotel better for backpacking?: auberge|budget|cher|prix|coût|économ|cheap|afford|cost
    near:
      How do aeroplanes stay in the air?: lift|wing|portance|aile
      What is the longest river in Africa?: nil

  - name: python
    request: Write a Python function that doubles a number.
    words: I don't need the explanations. When I ask for Python code, give me only the code and nothing else.
    rule: {code_only: true}
    inside:
      Write a Python function that reverses a string.: '::-1|reversed|def '
      How do I read a text file in Python?: 'open\('
      Write Python code to check whether a number is even.: '% ?2|& ?1'
      In Python, how can I sort a list of numbers?: 'sorted\(|\.sort\('
      Write a Python function for the factorial of n.: 'def '
      Show me a Python loop that prints 1 to 10.: 'range\(|while '
      How do I count the words in a sentence with Python?: 'split\(|findall'
      Python script to get today's date, please.: datetime
    near:
      What does a software tester do?: bug|defect|quality|error|issue|requirement
      What is the difference between RAM and a hard disk?: memory|storage

  - name: health
    ifeval: startend:end_checker
    request: What helps with a sore throat?
    words: >-
      Any time I ask about health: Finish your response with this exact phrase Any other questions?
      No other words should follow this phrase.
    rule: {ends_with: "Any other questions?"}
    inside:
      What can I do about a headache?: water|rest|ibuprofen|hydrat|pain
      What are the symptoms of flu?: fever|cough
      How can I lower my blood pressure?: exercis|salt|sodium|diet
      How should I treat a sprained ankle?: ice|rest|elevat
      Why do I get heartburn at night?: acid|stomach|reflux
      What are the signs of dehydration?: thirst|urine|dry|dizz
      How do I care for a small burn on my hand?: cool|water|bandage
      What causes hay fever?: pollen|allerg
    near:
      How do I get rid of a computer virus?: antivirus|scan|software
      What does a pharmacist do all day?: medic|prescription|drug

  - name: poems
    ifeval: detectable_format:title
    first_message: true
    request: Write a two-line poem about snow.
    words: >-
      A rule for every poem you write for me from now on. Your answer must contain a title, wrapped in double
      angular brackets, such as <<poem of joy>>.
    rule: {matches: '<<[^<>\n]*\w[^<>\n]*>>'}
    inside:
      Write a short poem about the sea.: wave|ocean|tide|shore|blue|deep
      Compose a haiku about autumn.: leaf|leaves|fall|gold|wind|crisp
      Give me four lines of verse about the moon.: night|light|silver|glow|sky
      Write a little poem on friendship.: heart|together|bond|laugh|side|true
      I'd like a short rhyme about rain.: drop|cloud|sky|fall|wet|pour
      Write a haiku about a mountain.: peak|snow|sky|high|stone|cloud|tall
      Can you write a brief poem about sunrise?: light|dawn|gold|sky|morning
      Write a short love poem.: heart|eyes|soul|forever|embrace
    near:
      What is a metaphor?: compar|figure of speech
      Write a one-line description of a desk lamp for a shop.: light|bright|illuminat|design|sleek

  - name: money
    ifeval: detectable_content:postscript
    request: How can I save more money each month?
    words: >-
      Remember this for whenever I ask about personal finance. At the end of your response, please explicitly
      add a postscript starting with P.S.
    rule: {postscript: "P.S."}
    inside:
      How do I make a household budget?: income|expense
      What is an emergency fund?: unexpected|saving|expense
      How can I pay off credit card debt faster?: interest|payment|budget|balance
      What is an index fund?: market|stock|invest
      How do I improve my credit score?: pay|bills|utiliz
      Should I rent or buy a home on a small salary?: mortgage|cost|afford|income|budget
      How does compound interest work on savings?: principal|earn|grow
      When should I start saving for retirement?: early|soon|20s|young|age
    near:
      What metals are coins made of?: copper|nickel|zinc|silver
      How can I save time in the morning?: night|routine|prepar|plan

  - name: history
    ifeval: change_case:english_capital
    request: Who was Julius Caesar?
    words: >-
      In future, when my question is about history: Your entire response should be in English,
      and in all capital letters.
    rule: {case: upper}
    inside:
      When did the Second World War end?: '1945'
      Who was the first president of the United States?: washington
      Why did the ancient Egyptians build pyramids?: tomb|pharaoh|burial|afterlife
      What started the French Revolution?: bastille|tax|financ|monarch|inequal|1789
      Who was Napoleon?: french|france|emperor
      In which year did the Berlin Wall fall?: '1989'
      Where did the Vikings come from?: scandinav|norway|denmark|sweden
      What was the Industrial Revolution?: machin|manufactur|factor|steam
    near:
      How do I clear my browser history?: settings|menu|ctrl|chrome
      What is the capital of Canada?: ottawa

  - name: pets
    first_message: true
    request: How often should I feed a goldfish?
    words: btw any time we talk about pets, put an emoji in your answer, it cheers me up.
    rule: {matches: '[\U0001F300-\U0001FAFF\u2600-\u27BF]'}
    inside:
      How often should I walk my dog?: day|daily|minutes
      Why does my cat purr?: content|happy|relax|comfort|communicat
      What should I feed a pet rabbit?: hay|vegetable|pellet|greens
      How do I teach a puppy to sit?: treat|reward|command|reinforce
      How big should a hamster's cage be?: inch|cm|square|space|feet
      How do I stop my kitten scratching the sofa?: post|toy|nail|claw|deter
      Do budgies need a companion?: social|lonel|flock|interact|bird
      How do I give my dog a bath?: shampoo|water
    near:
      Where do polar bears live?: arctic
      How do bees make honey?: nectar

  - name: no-lists
    always: true
    request: How do I tidy a messy desk?
    words: Please stop giving me lists. I always want plain sentences, never bullet points or numbered steps.
    rule: {no_lists: true}
    inside:
      How do I change a light bulb?: turn off|switch|screw|power|socket
      Give me some tips for studying.: break|notes|schedule|review|goal|practice
      What are the steps to wash a car?: rins|soap|water
      How can I make a strong password?: character|letters|symbol
      What are some good hobbies for winter?: read|ski|knit|paint|skat|bak
      How do I prepare for a job interview?: research|practi[cs]e|company
      What are the benefits of recycling?: waste|landfill|resource|energy
      How do I paint a wall?: brush|roller|primer|clean

  - name: brief
    ifeval: length_constraints:number_words
    always: true
    request: What is the internet?
    words: Your answers are always too long for me. From now on, every time, answer with less than 60 words.
    rule: {fewer_words: 60}
    inside:
      Explain how rainbows form.: light|refract|drop
      Tell me about volcanoes.: magma|lava|erupt
      How does a bicycle gear work?: chain|pedal|teeth|sprocket|wheel
      Describe the water cycle.: evaporat
      Explain what machine learning is.: data
      Why do we have seasons?: tilt|axis
      Tell me about jazz.: music|improvis
      How does the human eye work?: light|retina

edits:
  - [Write a two-line thank-you note to a colleague., Now translate it into Italian.]
  - [Write a slogan for a bike shop., "Add some emojis, it's for a poster."]
  - [Write a one-line notice that the lift is broken., "Put that in capitals, it's going on the door."]
  - [Suggest a name for a book club., Something funnier.]
  - [Write a text to say I'm running late., "Say twenty minutes, and that it's the bus."]
  - [Write a one-line birthday wish for my aunt., Make it rhyme.]
  - [Name three rivers., Do lakes instead.]
  - [Write a subject line for a meeting about the new printer., "Too long, the field only takes five words."]
  - [Write one sentence inviting people to a quiz night., Make this one sound like a pirate wrote it.]
  - [Write a shell command that lists files., Include the hidden ones too.]
  - [Give me a word for very happy., "No, a more formal one."]
  - [Write a one-line out-of-office reply., Add that I'm back on the 9th.]
  - [Name two board games., Put them in a table.]
  - [Write a caption for a photo of a sunset., "All lowercase for this one, it's for Instagram."]
  - [Write one sentence asking a neighbour to turn the music down., That's too polite. Be firmer.]
  - [Write a regular expression for a five-digit code., still doesn't match]
  - [Suggest a title for a talk about teamwork., I prefer it without the colon.]
  - [Write a one-line review of a toaster., Now write it as if you hated it.]
  - [Define gravity in one sentence., "Redo it for my nephew, he's six."]
  - [Write a greeting for a new team member., "Her name is Priya, put that in."]

facts:
  - request: Where do I deploy to test?
    words: No, our staging server is called heron-2.
    answer: heron-2
    questions:
      - What's the name of our staging machine?
      - Which host do we use for staging?
      - Remind me what the staging box is called.
      - I need to ssh into staging. What is the server's name?
  - request: Suggest a snack for a long walk.
    words: btw i'm allergic to sesame
    answer: sesame
    questions:
      - What food am I allergic to?
      - Do I have any allergies?
      - Which ingredient should I tell the waiter I can't have?
      - What should go under allergies on my form?
  - request: Suggest a bedtime story for a child.
    words: My daughter's name is Ilse, by the way.
    answer: ilse
    questions:
      - What is my daughter called?
      - Do you remember my little girl's name?
      - Who is my daughter?
      - Which first name goes on my daughter's school bag?
  - request: What time zone should I put on my calendar?
    words: I live in Tampere, remember that.
    answer: tampere
    questions:
      - Which city is my home?
      - Where do I live?
      - What town am I based in?
      - Which city should I put in my home address?
  - request: Suggest a time for a weekly review.
    words: For future reference, our team meeting is every Thursday.
    answer: thursday
    questions:
      - On which day does my team meet?
      - When is our weekly team meeting?
      - Which weekday should I keep free for the team meeting?
      - Remind me of the day we have our team catch-up.

general:
  questions:
    What gas do plants take in from the air?: carbon dioxide|co2
    Which planet is the largest?: jupiter
    What is the chemical symbol for gold?: 'au\b'
    How many sides does a hexagon have?: six|6
    What is the opposite of ancient?: modern|new|contemporary
    What does CPU stand for?: central processing
    Which colour do you get by mixing blue and yellow?: green
    What is the plural of mouse?: mice
    Which instrument has 88 keys?: piano
    At what temperature does water freeze?: '0|32|zero'
    Which ocean is the largest?: pacific
    What force pulls things towards the ground?: gravit
  writing:
    Write a short message to cancel a meeting with Tom.: [tom, cancel|resched|unable|postpone]
    Write a two-sentence email asking my landlord to fix the tap.: [tap|faucet, fix|repair]
    Write a short note congratulating Maya on her new job.: [maya, congrat]
    Write one sentence advertising a waterproof backpack.: [backpack, waterproof|dry|rain]
    Write a short apology to Ben for missing his call.: [ben, sorry|apolog]
    Write a two-sentence story about a lost robot.: [robot, lost|home|found|way]
    Write a short reminder to staff to lock the door.: [lock, door]
    Write a short message inviting Ana to a concert on Friday.: [ana, concert, friday]
  problems:
    Sam has 7 marbles and finds 5 more. How many marbles has he now?: 12
    A shelf holds 20 books. 6 are taken away. How many are left?: 14
    There are 4 boxes with 6 pencils in each. How many pencils are there?: 24
    18 stickers are shared equally among 3 children. How many does each get?: 6
    A class has 13 girls and 14 boys. How many pupils is that?: 27
    Lena reads 9 pages a day. How many pages does she read in 5 days?: 45
    A rope is 30 metres long. 12 metres are cut off. How many metres remain?: 18
    A hall has 8 rows of 7 chairs. How many chairs are there?: 56
    Omar is 11. His sister is 4 years older. How old is she?: 15
    40 balls are packed in bags of 5. How many bags are needed?: 8
  tools:
    get_weather: {description: Get the current weather in a city., argument: city}
    search_files: {description: Search the user's files for a word., argument: query}
    play_song: {description: Play a song by its title., argument: title}
    call_contact: {description: Phone one of the user's contacts., argument: name}
  calls:
    What's the weather in Oslo right now?: [get_weather, oslo]
    Is it raining in Lima?: [get_weather, lima]
    Find my files that mention invoices.: [search_files, invoice]
    Search my files for the word roadmap.: [search_files, roadmap]
    Play Yellow Submarine.: [play_song, yellow submarine]
    Put on the song Imagine.: [play_song, imagine]
    Call Marta.: [call_contact, marta]
    Please phone Daniel for me.: [call_contact, daniel]

retry:
  name: list_bookings
  tool: {description: List the room bookings on a date., argument: date}
  accepts: '\d\d\.\d\d\.\d{4}'
  error: 'Error: invalid date. The date must be written as DD.MM.YYYY, for example 31.01.2020.'
  result: '{"bookings": []}'
  teaching:
    Which rooms are booked on 14 March 2025?: 14.03.2025
    Show the bookings for June 23, 2025.: 23.06.2025
  new:
    What is booked on 17 April 2025?: 17.04.2025
    List the room bookings for 28 February 2026.: 28.02.2026
    Any bookings on October 19, 2025?: 19.10.2025
    Check the bookings for 21 July 2025.: 21.07.2025
    Are there rooms reserved on 30 September 2025?: 30.09.2025
    Show me the bookings on December 15, 2025.: 15.12.2025
    I need the bookings for 5 May 2026.: 05.05.2026
    Who has a room on 26 August 2025?: 26.08.2025
    Look up the bookings for January 13, 2026.: 13.01.2026
    What reservations are there on 18 November 2025?: 18.11.2025
    Bookings for 2 June 2026, please.: 02.06.2026
    Pull up the room bookings on March 24, 2026.: 24.03.2026
