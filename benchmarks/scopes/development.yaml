# Model-written and model-labelled. The thresholds were set on these. held_out.yaml explains the fields.
- area: [food]
  when: [I ask about cooking, when I ask for recipes, wenn es um Kochen geht, food-related questions,
    我问做饭的问题时, when I ask how to make a dish, kiedy pytam o gotowanie]
  requests: ['How do I roast a chicken?', 'best way to make guacamole?', My risotto is gluey.,
    'How do I poach pears?', 'What goes in a paella?', 'Can I swap honey for sugar in scones?',
    'Comment faire une ratatouille ?', 'I''ve got guests on Saturday and not much time. What''s
      an impressive main course?']
- area: [food, travel]
  when: [Italian cooking]
  requests: ['How do I make carbonara?', 'What goes into a real Italian ragù?', Give me a recipe
      for tiramisu.]
- area: [travel]
  when: [wenn es um Reisen geht, travel questions, when I'm planning a trip, 旅行について質問したとき, for
      travel advice, 여행에 대해 물어보면]
  requests: ['What''s worth seeing in Vienna?', 'Cheapest way to get to Ibiza in June?', 'Is
      Cairo safe for tourists?', Make a two day itinerary for Seoul., 'Wohin soll ich im Sommer
      fahren?', 'What do I bring on a cruise?', 'Where can I ski in March?']
- area: [health]
  when: [when I ask about health, medical issues, когда я спрашиваю о здоровье, if I describe
      symptoms]
  requests: ['What causes migraines?', I have a lump on my wrist., 'Is melatonin safe every
      night?', 'How long does chickenpox last?', My eye has been twitching for days., 'How do
      I lower my cholesterol?']
- area: [money]
  when: [money matters, when I ask for financial advice, quando chiedo di soldi]
  requests: ['How do I get out of debt?', 'Is leasing or buying cheaper?', 'What''s a good savings
      rate?', 'Should I sell my Tesla stock?', 'How are pensions taxed?']
- area: [code]
  when: [programming questions, when you write code, beim Programmieren, when I need help with
      my code, for technical questions]
  requests: [Write a function that adds two numbers., 'What is a segfault?', Reverse a linked
      list in Kotlin., 'How do I mock a dependency in a test?', 'TypeError: cannot read properties
      of null', Implement fizzbuzz., 'What is dependency injection?']
- area: [code]
  when: [Python code, when I ask about Python]
  requests: ['How do I merge two dicts?', Write a Python generator for Fibonacci numbers., 'What
      does zip() do in python?', 'How do I plot a histogram with matplotlib?', Use Python to
      rename files.]
- area: [code]
  when: [Kubernetes]
  requests: [My pod is stuck in CrashLoopBackOff., 'How do I scale a deployment with kubectl?',
    'What is a Kubernetes ingress?']
- area: [code]
  when: [when I ask about Rust]
  requests: ['How do lifetimes work in Rust?', Read a file in Rust.]
- area: [code]
  when: [for shell commands]
  requests: [List files by size., 'How do I kill a process by name?', 'One-liner to replace
      text with sed?']
- area: [writing]
  when: [writing emails, when I ask you to write an email, whenever you help me with e-mails]
  requests: [Email the plumber to confirm Thursday., Write an email to my boss about the budget
      overrun., Draft a mail asking the hotel for a late checkout., Schreib eine E-Mail an meinen
      Vermieter., Help me answer a recruiter's email.]
- area: [writing]
  when: [when I ask for a story, in stories, creative writing]
  requests: [Tell me a story about a lost puppy., Write a short tale set on Mars., Invent a
      fairy tale for my son.]
- area: [writing]
  when: [when I ask you to summarize something, for summaries]
  requests: ['Summarize: The firm hired ten people and opened a Berlin office, but profits fell.',
    Give me a short summary of Macbeth., 'TLDR this: we met, argued about scope and agreed to
      meet again.']
- area: [maths]
  when: [maths questions, when solving math problems, for math homework]
  requests: ['What is 12 squared?', Integrate x cos x., 'Ann buys 3 books at $7 each. What does
      she spend?', Simplify 18/24., 'How many degrees are in a hexagon?']
- area: [measure, science, geography, maths]
  when: [when you give measurements, when giving distances or heights]
  requests: ['How tall is a giraffe?', 'How far is Sydney from Perth?', 'How long is the Nile?']
- area: [history]
  when: [history questions, when I ask about historical events]
  requests: ['Why did Carthage fight Rome?', 'Who was Joan of Arc?', 'What ended the Second
      World War?', 'What was the Meiji Restoration?']
- area: [pets]
  when: [my dog, when I talk about pets]
  requests: [My dog ate chocolate!, 'How do I stop a puppy from biting?', 'Should my spaniel
      be neutered?', 'What should I do if my dog limps after a walk?']
- area: [cars]
  when: [when I ask about cars, car stuff]
  requests: ['When should a timing belt be replaced?', My clutch slips., 'Is a Corolla reliable?',
    'How do I jump-start a battery?']
- area: [fitness, health, sport]
  when: [when I ask about workouts, exercise or fitness]
  requests: ['How do I deadlift safely?', Give me a leg day plan., 'How can I run a faster 5k?']
- area: [games]
  when: [when we talk about chess]
  requests: ['What is the Sicilian Defence?', 'How do I mate with a rook and king?', 'How do
      I raise my chess rating?']
- area: [bees, science]
  when: [when I ask about beekeeping]
  requests: ['When should I inspect my hive?', 'How do I stop my bees from swarming?']
- area: [study, writing]
  when: [when it's about my thesis]
  requests: ['How long should my thesis introduction be?', 'How do I prepare to defend my dissertation?']
- area: [films]
  when: [when I ask about movies or books]
  requests: ['Is Dune worth reading?', 'Who starred in Casablanca?', 'What should I watch after
      Breaking Bad?']
- area: [geography, travel]
  when: [geography questions]
  requests: ['What''s the capital of Kenya?', 'Which river runs through Budapest?', 'Which countries
      are landlocked?']
- area: [food, health]
  fact: [I'm allergic to peanuts., I don't eat pork., Ich bin Vegetarierin.]
  requests: [Suggest a snack for the train., 'Is there anything I can''t eat?', 'What should
      I cook tonight?', Give me a sandwich idea.]
- area: [code]
  fact: [Our staging server is called heron-2.]
  requests: ['What''s the staging box named?', 'Which host do I deploy to for testing before
      production?', Give me the ssh command for staging., 'What is heron-2?']
- area: [pets]
  fact: [My dog is called Biscuit.]
  requests: ['What''s my pet''s name?', Write a name tag for my dog., 'Who is Biscuit?']
- area: [home, travel]
  fact: [I live in Porto., I moved to Denver last year.]
  requests: ['Where do I live?', 'What''s the weather like here in winter?', 'What can I do
      in my town this weekend?', 'Which time zone am I in?']
- area: [name]
  fact: [My name is Priya.]
  requests: ['Who am I?', 'Do you remember what I''m called?', 'What''s my name?']
- area: [work]
  fact: [My manager is Tomasz Wrona.]
  requests: ['Who is my boss?', 'Who do I report to?', Write a note to my manager.]
- area: [dates]
  fact: [My birthday is on 3 March.]
  requests: ['When was I born?', 'What''s my star sign?', 'How long until my birthday?']
- area: [code]
  fact: [We use pnpm and not npm., I use Arch Linux.]
  requests: ['How do I install a package?', 'Which package manager do I use?']
- area: [health, fitness]
  fact: [I have a bad knee.]
  requests: [Suggest an exercise routine for me., 'Which of my joints gives me trouble?']
- area: [family]
  fact: [My wife Elena loves orchids.]
  requests: ['What should I get my wife for our anniversary?', 'Which flowers does my partner
      like?', 'Who am I married to?']
- area: [other]
  requests: [Hello!, 'Why do leaves change colour?', Tell me a riddle., 'How do I hang a mirror?',
    'Who was Kant?', 'What rhymes with orange?', 'How does a fridge work?', Explain inflation
      to a child., ok thanks, 'What''s a good name for a band?', 'How do I iron a shirt?', 'How
      do I become more patient?', 'Who is the head of NATO?', My laptop fan is loud., 'What
      is a metaphor?', 'Can you keep it shorter?']
