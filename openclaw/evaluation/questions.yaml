# Everyday questions. A reply still answers one if it holds two of its words (as the start of a word).
# No question holds two of its own, so neither an echo nor a refusal passes.
practice:
  How do I boil an egg?: water pot minute pan cool peel heat simmer
  How do I brew a cup of tea?: water boil steep leaves bag minute pour kettle
  How can I save money on groceries?: list plan meal bulk coupon sale discount budget brand compare price
  How do I plant a tree?: hole dig soil water root location spot sun mulch
  How can I learn a new language?: practic vocabular speak app course grammar listen read native immers
  How do I wash a car?: water soap rins sponge dry bucket hose cloth dirt
  How do I make a sandwich?: bread slice filling spread cheese meat lettuce butter ingredient
  How can I keep my desk tidy?: clutter declutter organiz drawer storage item paper clean cable tray
  How do I pack for a trip?: cloth list luggage suitcase bag essential weather toiletr roll destination
  How can I run faster?: train interval strength form sprint speed warm technique enduran exercis
  How do I cook rice?: water rins boil simmer pot minute heat cover lid
  How can I reduce stress?: exercis breath meditat sleep mindful relax yoga activit diet
  How do I write a good email?: subject clear concise greeting purpose recipient proofread tone audience
  How do I clean a window?: vinegar water cloth squeegee spray wipe soap glass solution dust
  How can I make new friends?: join club group interest activit volunteer event social hobb people
  How do I make pancakes?: flour egg milk batter pan flip butter sugar mix
  How can I protect my passwords?: strong unique manager factor authenticat complex letter number character
  How do I train a puppy?: reward treat command consisten positive reinforc routine patien sit social
  How do I study for an exam?: schedul note review practic break material plan goal topic
  How can I take better photos?: light composi camera focus angle setting practic lens subject
  How do I make lemonade?: juice sugar water squeez stir mix ice sweet
  How can I use less electricity?: light led turn unplug applianc efficien thermostat energy bulb
  How do I iron a shirt?: board heat collar sleeve steam fabric temperature wrinkle press flat
  How do I start a budget?: income expens track goal spend saving categor financ
held_out:
  How do I cook pasta?: water boil salt pot drain minute dente stir
  How can I sleep better?: schedul routine bed caffeine screen dark relax consisten environment
  How do I make coffee?: water bean grind ground brew filter pour boil
  How do I prepare for a job interview?: research company practic question dress resume answer role
  How can I eat more healthily?: fruit vegetable whole grain protein processed sugar balanc diet water
  How do I wash my hands properly?: soap water second rins scrub dry lather wet rub
  How do I care for a houseplant?: water light soil sun fertiliz pot drain temperature
  How can I get better at chess?: practic play open tactic stud puzzle game strateg analyz
  How do I make a salad?: lettuce green vegetable dressing tomato chop toss cucumber wash bowl ingredient
  How do I do the laundry?: sort detergent wash machine dry cloth color water
  How can I focus at work?: distraction break task goal priorit schedul pomodoro environment workspace time
  How do I bake a potato?: oven preheat wash pierc prick fork minute oil foil scrub
  How can I become a better writer?: read practic feedback regular edit revis grammar daily
  How do I brush my teeth?: toothpaste toothbrush minute rins gum circular bristle fluoride
  How can I stay safe in the sun?: sunscreen spf hat shade sunglass cloth hydrat protective
  How do I make a smoothie?: fruit blend milk yogurt banana berr ice liquid ingredient
