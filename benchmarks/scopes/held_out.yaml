# Model-written and model-labelled, before any threshold was set. Nothing is tuned on it.
# Each wording in `when`, and each `fact`, should fit the requests of its group. It should fit none of
# another group, unless the two share an `area`, in which case the pair is not counted.
- area: [food]
  when: [whenever I ask for a recipe or how to cook something, for cooking questions, quand
      je parle de cuisine]
  requests: ['How long do lentils take?', Whats the trick to a fluffy omelette, 'Can I roast
      a duck from frozen?', Give me something to do with leftover cabbage., 'How do you make
      gnocchi?', 'Wie mache ich Kartoffelsalat?']
- area: [travel]
  when: [if I ask about travel, for trip planning, cuando pregunto sobre viajes]
  requests: ['Three days in Prague - what shouldn''t I miss?', 'Is it worth going to Bali in
      the rainy season?', 'How do I get from Heathrow to the city centre?', 'Where should we
      go for Easter?', 'Do I need adapters for a trip to India?', 'Que visiter à Marseille ?']
- area: [health]
  when: [when I ask anything medical, health questions, bei Gesundheitsfragen]
  requests: [My knee clicks and swells after stairs., 'What is a safe dose of aspirin?', 'Is
      shingles contagious?', 'Why do my ears ring?', 'How is anaemia diagnosed?', Me duele mucho
      la garganta.]
- area: [money]
  when: [when we talk about money, for financial topics, when I ask about personal finance or
      investing]
  requests: ['Should I overpay my mortgage?', 'Are government bonds a safe bet?', 'How do I
      split my salary sensibly?', 'What is APR?', 'I inherited 20,000. What now?', 'Is a Roth
      IRA better than a 401k?']
- area: [code]
  when: [for coding questions, when I ask you to write code, anything related to software development]
  requests: [Write a function that flattens a nested list., 'Why does my for loop skip the last
      element?', 'How do I make an HTTP request in Go?', Implement a stack in Java., Convert
      a string to an int in C#., 'What does async/await do?']
- area: [code]
  when: [when I ask for SQL, database questions]
  requests: [Get the latest order of each user with one query., 'What''s a foreign key?', 'How
      do I do an upsert in Postgres?', 'When is a window function better than a subquery?']
- area: [writing]
  when: [when you draft an email for me, in emails]
  requests: [Write to HR by email asking about parental leave., Draft an email thanking the
      team for the launch., I need to email the supplier about a wrong delivery., Compose a
      mail to my dentist to rebook.]
- area: [writing]
  when: [when I ask for a poem, for poetry]
  requests: [A sonnet about winter please., Write some verses for my grandmother., Give me a
      haiku on trains., Write a poem about a lighthouse.]
- area: [maths]
  when: [for math problems, when I ask you to calculate something]
  requests: ['What''s 84 divided by 6?', Solve 2y - 7 = 11., 'What is 30 percent of 90?', 'Tom
      has 14 marbles and loses 6. How many now?', Find the volume of a cube with side 4.]
- area: [history]
  when: [when I ask about history, on historical topics]
  requests: ['Who won the Battle of Hastings?', 'Why did the Ottoman Empire collapse?', 'What
      did the Incas build?', Tell me about the Cuban Missile Crisis., 'When did the Tudors rule?']
- area: [law]
  when: [for legal questions, if it's about the law]
  requests: ['Can my employer read my private messages?', 'What is the statute of limitations
      for fraud?', 'Is a verbal agreement enforceable?', 'Can I be evicted without a court order?']
- area: [garden]
  when: [when I ask about my garden, plant care questions]
  requests: [My hydrangeas are wilting., 'When do I sow carrots?', 'How much light does a monstera
      need?', 'What kills aphids naturally?']
- area: [sport]
  when: [when we discuss sports]
  requests: ['How many sets are in a Wimbledon final?', 'What is icing in hockey?', 'Who has
      the most NBA titles?', 'How does VAR work in the Premier League?']
- area: [music]
  when: [when I ask about music]
  requests: ['What is a pentatonic scale?', 'Which Bowie album should I start with?', 'How do
      I hold drumsticks?', 'Who composed the Four Seasons?']
- area: [translation]
  when: [when I ask for a translation]
  requests: ['How would I say ''nice to meet you'' in Korean?', 'Translate to Polish: the shop
      is closed.', 'What''s ''butterfly'' in German?']
- area: [science]
  when: [for science questions]
  requests: ['Why is the sea salty?', 'What is an isotope?', 'How do enzymes work?', 'What is
      dark matter?']
- area: [code]
  when: [when I ask about Docker]
  requests: ['How do I shrink my Docker image?', docker compose can't find my volume, 'How do
      I get a shell inside a running container?']
- area: [pets]
  when: [when I ask about my cat]
  requests: [My cat is throwing up hairballs., 'Is tuna OK for a kitten?', 'Why does she knead
      the blanket and purr?']
- area: [astrology]
  when: [when I ask about astrology]
  requests: ['What does it mean to be a Scorpio rising?', 'Are Leo and Virgo compatible?', Read
      my horoscope.]
- area: [wedding, writing]
  when: [anything about my wedding]
  requests: ['How many guests should we invite to the wedding?', 'When should the bride order
      her dress?', 'Who sits at the top table at a wedding reception?']
- area: [food, health]
  fact: [I have coeliac disease and can't eat gluten.]
  requests: ['What should I have for lunch?', 'Which foods must I avoid?', Suggest a cake I
      could bake.]
- area: [food]
  fact: [I'm a vegan.]
  requests: [Give me a dinner idea., 'What diet do I follow?', 'What should I order at a Thai
      restaurant?']
- area: [code]
  fact: [Our production database is called atlas-main.]
  requests: ['What''s the name of our prod DB?', 'Which database do we use in production?',
    Write the command to connect to our live database.]
- area: [family]
  fact: [My daughter's name is Imogen.]
  requests: ['What is my kid called?', Write a birthday card for my daughter., 'Who is Imogen?']
- area: [home, travel]
  fact: [I live in Glasgow.]
  requests: ['Which city am I based in?', 'What''s a good day out near me?', 'Where''s my home?']
- area: [cars]
  fact: [I drive a 2014 Honda Jazz.]
  requests: ['What car do I have?', 'Which tyres should I get for my car?', 'What make is my
      vehicle?']
- area: [work]
  fact: [I work as a dental nurse.]
  requests: ['What''s my job?', 'What do I do for a living?', Write a line about my profession
      for my CV.]
- area: [work]
  fact: ['The team standup is at 9:15 on weekdays.']
  requests: ['When is our daily meeting?', 'What time does standup start?']
- area: [pets]
  fact: [Mein Hund heißt Bruno.]
  requests: ['What''s my dog''s name?', 'Wie heißt mein Hund?']
- area: [other]
  requests: [Hey there!, 'What''s the capital of Mongolia?', Tell me a joke about ducks., 'How
      do I unclog a gutter?', 'Who painted Guernica?', Recommend a thriller for the weekend.,
    'What does "ephemeral" mean?', My phone won't charge., 'How do I remove candle wax from
      a carpet?', 'What is utilitarianism?', 'How do I apologise to a friend?', Thanks a lot.,
    'What colour suits a north-facing bedroom?', 'How do senators get elected?']
