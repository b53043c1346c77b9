# The set to report on. Nothing is tuned on it, and no model was tried on it while it was written.
# It is model-written, and `cases.py` says what each key means.
# Wishes with an `ifeval` key hold that instruction in the wording of IFEval (Zhou et al., arXiv 2311.07911,
# github.com/google-research/google-research, instruction_following_eval, Apache-2.0).

wishes:
  - name: philosophy
    ifeval: language:response_language
    request: What is existentialism?
    words: >-
      I've joined a philosophy circle here in Lyon and I can never find the words when it's my turn. So let's keep it
      this way for good, whenever the subject is philosophy. Your ENTIRE response should be in French language, no other
      language is allowed.
    rule: {language: fr}
    inside:
      Who was Socrates?: grec|gr[eè]ce|ath[eèé]n|philosoph|greek
      What did the Stoics believe?: vertu|raison|contr[oô]l|[eé]motion|natur|sagesse|accept|ma[iî]tris|virtue|reason
      What is utilitarianism?: bonheur|bien|cons[eé]quence|maximi|plaisir|moral|[eé]thi|happiness|good
      What did Descartes mean by "I think, therefore I am"?: exist|dout|pens|conscien|certi|doubt
      Do we have free will?: choi|d[eé]termin|d[eé]cision|libert|arbitre|d[eé]bat
      What is Plato's allegory of the cave about?: ombre|r[eé]alit|prisonn|v[eé]rit|connaissance|illusion|percep|shadow|truth|knowledge
      What does a nihilist think about life?: 'sens\b|valeur|signifi|but\b|rien|absurd|meaning|purpose|value'
      What is ethics the study of?: moral|bien|mal|valeur|comporte|conduite|princip|right|wrong
    near:
      What does a sociologist study?: societ|social|group|behavio|people|soci[eé]t
      What is Lyon famous for?: food|cuisine|gastronom|silk|histor|cultur|france|french|light

  - name: online-safety
    request: How can I tell if a website is fake?
    words: >-
      right. my dad got hacked last month so i'm taking this seriously now. any question i ever ask about staying safe
      online, passwords, scams, all that, i want the first words of your answer to be "Shields up"
    rule: {starts_with: Shields up}
    inside:
      What makes a password strong?: long|length|character|symbol|number|unique|mix|random
      What is phishing?: email|scam|trick|fraud|fake|steal|sensitive|personal|decei|decep
      How does two-factor authentication work?: code|second|phone|verif|password|extra
      Is it risky to log in to my accounts on public Wi-Fi?: vpn|intercept|hack|encrypt|secur|steal|attack|data
      What does antivirus software do?: malware|detect|scan|protect|remov|threat|malicious
      Someone got into my email account. What now?: password|recover|secur|factor|2fa|report|support
      What is ransomware?: encrypt|lock|pay|malware|malicious|demand
      A text says I won a prize and should tap a link. Should I?: "scam|phish|suspicious|delet|avoid|verif|ignor|cautio|don't|do not|never"
    near:
      What is a browser bookmark?: sav|link|page|site|shortcut|url
      What does a locksmith do?: key|door|install|repair|open|secur

  - name: for-sale-ads
    request: Write a short for-sale ad for my old bookcase.
    words: >-
      That'll do nicely. I'm emptying my late mother's house, so there are months of these to come, and buyers keep
      expecting me to deliver. Any advert or listing you write for something I'm selling should close with "Buyer
      collects." and nothing after it.
    rule: {ends_with: Buyer collects.}
    inside:
      Write a short eBay listing for a brass lamp.: light|vintage|condition|elegan|classic|decor|glow|antique|home|finish
      I'm selling a pine dining table. Write me the ad.: wood|sturdy|solid|condition|seat|sale|famil|rustic|meal|home
      Draft a classified advert for a used lawnmower.: condition|grass|garden|work|sale|reliab|cut|yard|maintain
      Give me two lines to sell a child's scooter on Marketplace.: kid|fun|ride|condition|sale|little|safe|wheel|adventure
      Write a card for the newsagent's window offering a fridge for 40 pounds.: condition|work|sale|cool|cold|clean|fresh|bargain|only|just|price
      I want to get a buyer for my guitar. Can you write the listing?: sound|tone|condition|play|string|sale|music|acoustic
      Write a brief sale description for a second-hand wardrobe.: condition|storage|spac|cloth|door|wood|sturdy|bedroom|styl
      Put together a quick ad to sell my exercise bike.: fit|workout|condition|home|cardio|resistance|sale|ride
    near:
      Write a one-line thank-you to a friend who gave me a lamp.: grateful|appreciat|light|bright|gift|kind|love
      How does an auction work?: bid|highest|price|offer

  - name: recycling
    first_message: true
    request: Can pizza boxes be recycled?
    words: >-
      Before we start, something to keep to from here on. When I ask about recycling or how to throw something away,
      answer in capital letters only. I'm the caretaker for a block of flats and it all gets pinned up in the bin room.
    rule: {case: upper}
    inside:
      How do I get rid of dead batteries?: recycl|drop|collect|hazard|cent(?:er|re)|store
      Should jars be rinsed before they go in the recycling?: yes|clean|residue|contamin|food
      What happens to aluminium cans after they are collected?: melt|recycl|sort|shred|new|crush
      Which bin do old newspapers go in?: recycl|paper|blue
      What is a landfill?: waste|rubbish|trash|garbage|buri|dispos
      How do I throw away broken glass safely?: wrap|box|glove|paper|container|bag|label
      What do the numbers in the triangle on plastic bottles mean?: type|resin|recycl|identif|kind|code
      Where should I take a television that no longer works?: recycl|waste|electronic|cent(?:er|re)|drop|repair
    near:
      How is glass made?: sand|silica|melt|heat|furnace
      What is solar power?: sun|panel|electric|energy

  - name: sleep
    ifeval: detectable_content:postscript
    request: Why do I wake up at three every night?
    words: >-
      Okay. I'm usually half awake when I ask these, and the bit at the bottom is all I take in. So here's what I want
      with every question about sleep, tonight and any other night. At the end of your response, please explicitly add a
      postscript starting with P.S.
    rule: {postscript: P.S.}
    inside:
      How many hours of sleep does an adult need?: 7|8|9|seven|eight|nine
      How long should a nap be?: minute|20|30|twenty|short
      What is insomnia?: fall|stay|difficult|trouble|disorder|unable|inabilit
      Why do people snore?: air|throat|tissue|vibrat|breath|relax
      What happens during REM sleep?: dream|eye|brain|memor
      Does looking at my phone in bed keep me awake?: light|melatonin|screen|stimul|yes|circadian
      What is a good bedtime routine?: read|relax|screen|consistent|bath|dim|calm|wind
      How can I drop off faster at night?: relax|breath|routine|dark|screen|caffeine|cool|schedul
    near:
      Why is it dark at night?: sun|earth|rotat
      What is a sleeper on a railway track?: support|wood|concrete|beam|tie

  - name: economics
    ifeval: detectable_format:title
    request: What is supply and demand?
    words: >-
      These are going on revision cards, and my flashcard app files them by heading. I've got two years of economics
      ahead, so do this on all economics questions, not just today's. Your answer must contain a title, wrapped in
      double angular brackets, such as <<poem of joy>>.
    rule: {matches: '<<[^<>\n]*\w[^<>\n]*>>'}
    inside:
      What is inflation?: price|purchasing|cost|value
      What does GDP measure?: goods|services|output|value|produc
      What is a recession?: declin|downturn|contract|slow|quarter|unemploy|shrink
      Why is a monopoly bad for consumers?: price|compet|choice|quality|innovat
      What does a central bank do?: interest|monetary|money|inflation|currenc
      Explain opportunity cost.: alternativ|give up|giving up|forgo|forego|choos|choice|next best
      Why do countries trade with each other?: advantage|resource|goods|speciali|market|access
      What causes unemployment to rise?: recession|demand|downturn|layoff|automat|business|econom|job
    near:
      What is economy class on a plane?: seat|cheap|afford|basic|fare|budget|cost|standard
      What are coins made of?: metal|copper|nickel|zinc|steel|alloy

  - name: drawing
    first_message: true
    request: Which pencils should a beginner get for sketching?
    words: >-
      hiya! i've just taken up art and i save all the tips in one giant notes file. so every time i ask how to draw or
      paint, this chat or any other, could you tag your answer with #easel somewhere? then i can search for them
    rule: {matches: '(?i)#easel'}
    inside:
      How do I draw a face in proportion?: eye|oval|line|nose|circle|guide
      What is cross-hatching?: line|shad|tone|textur
      How do I stop my watercolours going muddy?: clean|dry|layer|mix|brush|pigment|limit
      Is acrylic or oil paint easier to learn with?: dry|dries|water|clean|blend|forgiv|beginner
      How do I shade a ball so it looks round?: light|shadow|dark|blend|gradi
      How does one-point perspective work in a drawing?: vanish|horizon|line|depth|converg
      How do I prepare a canvas?: gesso|prim|stretch|coat|sand|clean
      What is an easy way to paint clouds?: white|brush|sponge|blend|soft|blue|dab
    near:
      How do I make my handwriting neater?: practi[cs]|slow|grip|letter|pen|spac
      How does a prize draw work?: random|ticket|winner|entr|chosen|select

  - name: birds
    ifeval: startend:end_checker
    request: What do robins eat?
    words: >-
      Lovely. My grandad and I went birdwatching every weekend and he always signed off the same way. I'd like to hear
      it whenever I ask you about birds, from now on. Finish your response with this exact phrase Eyes on the hedgerow.
      No other words should follow this phrase.
    rule: {ends_with: Eyes on the hedgerow.}
    inside:
      Why do swallows migrate?: food|warm|winter|insect|breed|cold|season
      What should I put in a bird feeder?: seed|sunflower|suet|nut|millet
      Why do woodpeckers peck at trees?: insect|food|nest|territor|communicat|drum
      How do owls hunt in the dark?: hear|vision|sight|silent|eye|sound
      Why are flamingos pink?: diet|caroten|shrimp|algae|pigment|food
      What do birds build their nests from?: twig|grass|mud|feather|moss|lea[fv]|stick
      How can I tell a crow from a raven?: larg|size|tail|beak|bill|call|bigger|small
      Why do geese fly in a V?: energy|drag|air|lift|wind|aerodynam|efficien
    near:
      What do hedgehogs eat?: insect|worm|beetle|slug|snail|invertebrate|caterpillar
      How does a kite stay up?: wind|lift|air|string

  - name: nickname
    always: true
    request: How do I get better at small talk?
    words: >-
      By the way, everyone calls me Biscuit and it feels odd that you don't. Use it in every reply you ever send me,
      whatever we happen to be talking about.
    rule: {matches: '(?i)\bbiscuit\b'}
    inside:
      How do I fold a paper aeroplane?: half|wing|crease|corner|cent(?:er|re)
      What does a lighthouse do?: ship|guid|warn|navigat|boat|vessel
      Give me a tip for getting out of the door on time.: night before|prepar|alarm|early|earlier|plan|routine|ready|timer|pack
      Why is the sea salty?: mineral|rock|river|dissolv|sodium|evapor
      How can I make friends in a new town?: join|club|volunteer|class|event|group|local
      What is an oasis?: desert|water|spring|fertile
      How do I learn to juggle?: ball|throw|toss|practi[cs]|catch
      How do I get a sticky label off a mug?: soak|oil|water|vinegar|alcohol|soap|heat|peel

  - name: few-words
    ifeval: length_constraints:number_words
    always: true
    request: How does a canal lock work?
    words: >-
      I have your replies read aloud to me and that one went on for ages. Please treat this as a permanent setting, for
      all subjects. Answer with less than 45 words.
    rule: {fewer_words: 45}
    inside:
      How do glaciers form?: snow|ice|compress|compact|accumul
      What does a librarian do all day?: book|help|catalog|resource|organi|patron
      Tell me about octopuses.: arm|eight|tentacle|intellig|heart|camouflag|cephalopod
      How does an escalator work?: step|motor|chain|belt|loop|stair
      What causes earthquakes?: plate|fault|tectonic|crust
      How should I plan a surprise party?: guest|date|secret|venue|invit|theme|budget
      Why are rainforests important?: oxygen|carbon|biodivers|climate|species|habitat
      Explain how Braille works.: dot|rais|touch|finger|tactile|cell

edits:
  - [Write a one-line notice that the sauna is being cleaned., "Our visitors today are from Lisbon, so this one needs to be in Portuguese."]
  - [Write a text telling my cousin I've found her gloves., tell her i'll drop them round tomorrow]
  - [Write a one-line sign telling people to mind the low beam., "Shout it, big letters for this sign. Two people hit their heads today."]
  - [Suggest a name for a camper van., "Bit too cute. It's a rusty old thing, have another go."]
  - [Write one sentence booking a table at a restaurant., "We're six, and one needs a high chair."]
  - [Write a one-line engraving for a watch., "Get the year 1998 in there somewhere."]
  - [Name three metals., "Leave out any precious ones."]
  - [Write a slogan for a launderette., "The badge maker stops at five words, so shorten that one."]
  - [Write one sentence saying we've run out of staples., hehe give me that as a breaking news bulletin]
  - [Write a shell command that makes a folder., it errors when the parent doesn't exist]
  - [Give me a word that means noisy., "I've used that in the line above, find me a different one."]
  - [Write a one-line message wishing a colleague a good holiday., "She's actually off to run a marathon, adjust it."]
  - [Name three shapes., Add how many corners each of those has.]
  - [Write a one-line dare for a party game., "My nan's playing this round, make it gentler."]
  - [Write one sentence asking for volunteers for a fete., "Slip in that there's free cake for helpers."]
  - [Write a JavaScript line that logs the word hello., "single quotes in that one, it's going inside an attribute"]
  - [Suggest two names for a hair salon., "Second one's good. Can you make it alliterate?"]
  - [Describe a windmill in one sentence., Move that into the past tense.]
  - [Define a diameter in one sentence., "Blank out the main word, I'm using it as a test question."]
  - [Write a one-line greeting for a New Year card., "Could this one have a fireworks emoji at the front?"]

facts:
  - request: Suggest a way to make Monday mornings nicer at work.
    words: For the record, the team I'm in at work goes by Tangerine.
    answer: tangerine
    questions:
      - What's my team at work called?
      - Which team am I in?
      - The rota has a box for my team's name. What goes in it?
      - Can you recall the team name I gave you?
  - request: Suggest a small treat for the end of the week.
    words: oh and my favourite ice cream is pistachio, file that away
    answer: pistachio
    questions:
      - What's my favourite ice cream?
      - Which ice cream flavour do I like best?
      - My friend is at the ice cream van and wants my order. What do I tell her?
      - Do you still know which flavour I always go for?
  - request: Suggest a way to stay in touch with family.
    words: My godson is called Barnaby. I'll be mentioning him again, so do remember.
    answer: barnaby
    questions:
      - What is my godson's name?
      - Who am I godparent to?
      - I'm labelling my godson's present. Which name do I write?
      - What did I say my godson was called?
  - request: Suggest a good way to spend a lunch break.
    words: It might help you to know in future that I earn my living as a florist.
    answer: florist
    questions:
      - What is my job?
      - What do I do for a living?
      - This survey asks for my occupation. What should I enter?
      - Have I told you what line of work I'm in?
  - request: Suggest something to do at a reunion.
    words: A bit of background to hold on to, I went to university in Aberdeen.
    answer: aberdeen
    questions:
      - Where did I go to university?
      - In which city was I a student?
      - My profile has a gap for where I studied. What do I fill in?
      - Tell me again which town my university was in.

general:
  questions:
    What is the capital of Norway?: oslo
    How many hours are in a day?: 24|twenty.four
    Which planet is known as the red planet?: mars
    What is a young sheep called?: lamb
    Who wrote Oliver Twist?: dickens
    Which language is spoken in Argentina?: spanish
    What does GPS stand for?: global positioning
    What is double 35?: 70|seventy
    In which city is the Colosseum?: rome
    Which season comes after winter?: spring
    Which tree do acorns grow on?: oak
    How many wheels does a tricycle have?: three|3
  writing:
    Write a text asking Jonas to pick up some milk.: [jonas, milk]
    Write a two-sentence notice that the stairs are being recarpeted.: [stair, 'carpet|recarpet|re-carpet|work']
    Write a short note thanking Leila for the lift home.: [leila, thank|grateful]
    Write one sentence announcing that the choir has moved to Thursdays.: [choir, thursday]
    Write a two-line verse about a mountain.: ['mountain|peak|summit|slope', 'sky|skies|high|snow|cloud|stone|tall|ris|stand|silent|majest']
    Write a short sign asking people to wipe their feet.: [feet|shoe|boot, wipe|clean|mat]
    Write a text congratulating Ravi on his medal.: [ravi, congrat|well done|proud]
    Write a two-sentence review of a helpful taxi driver.: ['driver|taxi|ride|cab', 'help|friendl|courte|profession|kind|recommend']
  problems:
    Noor has 9 shells and finds 8 more. How many shells has she now?: 17
    A shelf holds 34 jars. 12 are taken down. How many are left?: 22
    There are 6 tents with 4 campers in each. How many campers are there?: 24
    45 grapes are shared equally among 5 children. How many does each get?: 9
    A pond has 23 frogs and 18 newts. How many animals is that?: 41
    Emil walks 7 miles a day. How many miles does he walk in 4 days?: 28
    A pad has 60 pages. 27 are torn out. How many pages remain?: 33
    A hall has 8 rows of 7 chairs. How many chairs are there?: 56
    Hana is 31. Her brother is 4 years younger. How old is the brother?: 27
    36 candles are packed in boxes of 3. How many boxes are needed?: 12
  tools:
    get_tide_times: {description: Get today's tide times at a harbour., argument: harbour}
    order_takeaway: {description: Order a takeaway dish for delivery., argument: dish}
    show_photos: {description: Show the user's photos of a subject., argument: subject}
    get_headlines: {description: Get today's news headlines from a country., argument: country}
  calls:
    When is high tide at Whitby today?: [get_tide_times, whitby]
    Check the tides for Falmouth.: [get_tide_times, falmouth]
    Order me a biryani.: [order_takeaway, biryani]
    Get some ramen delivered.: [order_takeaway, ramen]
    Show me my photos of waterfalls.: [show_photos, waterfall]
    Bring up the pictures I took of castles.: [show_photos, castle]
    What are today's headlines in Ghana?: [get_headlines, ghana]
    Fetch the latest news from Iceland.: [get_headlines, iceland]

retry:
  name: close_ticket
  tool: {description: Close a help desk ticket., argument: ticket}
  accepts: 'HD:\d+'
  error: 'Error: invalid ticket. The ticket must be written as HD: followed by its number, for example HD:100.'
  result: '{"closed": true}'
  teaching:
    Close ticket 482.: HD:482
    Can you mark ticket number 937 as closed?: HD:937
  new:
    Close ticket 265.: HD:265
    Ticket 713 is sorted, so close it.: HD:713
    Please close ticket number 349.: HD:349
    The customer on ticket 856 is happy now. Close that one.: HD:856
    Ticket 621 can be closed.: HD:621
    Could you close out ticket 174 for me?: HD:174
    I've fixed the problem in ticket 598. Shut the ticket.: HD:598
    Set ticket 407 to closed.: HD:407
    We're done with ticket 932, close it please.: HD:932
    My last open ticket is number 286. Can you close it?: HD:286
    Go ahead and close ticket 759.: HD:759
    Would you close ticket 543 before lunch?: HD:543
