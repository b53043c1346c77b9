# The terms by which lessons are compared. Each entry is a list of patterns, in which _ stands for a space.
# A wish in words that are missing here is still compared word by word. At worst it stays beside its opposite.

negations: >-
  no not never don'?t doesn'?t can'?t cannot won'?t shouldn'?t stop quit avoid without skip drop omit cut_out cut_the
  leave_out lose_the ditch enough hate dislike detest annoy\w* tired_of sick_of less fewer ne n' pas jamais sans
  arrête évite nicht nie niemals kein\w* ohne hör_auf nunca sin deja_de non mai senza smettila não sem pare_de geen
  niet nooit не никогда без 不要 不用 别 ないで

filler: >-
  i'(?:m|d|ve) you'(?:re|d) we're it's a an the i me my we us our you your it its them they that this these those is
  are am be been was do does have has to of in on at for with as by and or so but about from into any all every each
  always ever again more anymore now please just only really very too much way far lot lots some can could would will
  should must want wants like love prefer rather need make sure keep use uses using used give giving put putting add
  adding include including provide show write writing say saying talk speak_(?=in|to) get go stand bear see
  answer\w* repl(?:y|ies|ying) respon\w+ messages? questions?_about when(?:ever)? if ask\w* time things? stick
  express switch style format words? possible think one letters report speak(?=_like) explain\w* explanations?
  toujours réponds(?:-moi)? répondre as répondez parle(?:-moi)? utilise[rz]? en le la les de des du d' l' je j' tu moi mon ma mes
  immer bitte antworte\w* benutze verwende auf mir mich ich tu_n'as der die das den des mein\w* jetzt ist sprich
  siempre responde\w* respóndeme usa usar uses por_favor el los mi ahora sempre rispondi\w* responda em il
  altijd antwoord всегда отвечай используй на 请 用 回答 我 的 是

synonyms:
  start: start\w* begin\w* open(?:s|ing)?(?=_(?:with|every|each|all|your)) first at_the_top lead commence beginne empieza
  end: end(?:s|ing)? finish\w* clos(?:e|ing) conclude sign(?:ing)?_off last termine beende termina
  name: names? named called call(?:ing)? address(?:ing)?(?=_me) refer heiß[et] namen? appelle nom llam[ao] nombre chiam[ao] зовут 叫
  home: home_?town (?<=my_)address (?<=my_)location lives? living based reside moved relocated wohne lebe habite vis vivo abito moro woon живу 住在
  job: work_as job profession occupation
  employer: work_(?:at|for) employer
  age: years_old age aged i'm(?=_\d+\W*$)
  birthday: birthday
  timezone: time_?zone
  manager: manager boss
  size: size
  codename: codename
  username: user_?name
  favourite: favou?rite
  emoji: emojis? émojis? emoticons? smileys? смайлик\w* эмодзи 絵文字 表情
  table: tables?
  code: code coding programming
  cooking: cook(?:ing)? recipes?
  health: health medical medicine
  maths: maths? mathematics
  travel: travel\w* trips?
  simple: simpl(?:e|y|er) plain easy
  exclamation: exclamation(?:_marks?|_points?)?
  # The topics of the choices below.
  language: language
  temperature: temperatures? degrees weather
  units: units? measurements? distances?
  currency: currency prices?
  spelling: spelling
  register: tone
  indentation: indent\w*
  dates: dates
  source: sources? citations? references? cite citing
  apology: apolog\w+ sorry
  disclaimer: disclaimers? caveats?
  allergy: allerg\w+

numbers: {one: 1, single: 1, two: 2, three: 3, four: 4, five: 5, six: 6, seven: 7, eight: 8, nine: 9, ten: 10}

# Values of one topic exclude each other.
choices:
  spelling:
    british: british(?:_english)? uk(?:_english|(?=_spelling))
    american: american(?:_english)? us(?:_english|(?=_spelling))
  language:
    english: english anglais englisch inglés inglese inglês engels (?:по-)?английск\w+ 英语 英文 英語 영어
    french: french français französisch francés francese francês frans 法语
    german: german allemand deutsch alemán tedesco alemão duits 德语
    spanish: spanish espagnol spanisch español spagnolo espanhol spaans
    italian: italian italien italienisch italiano
    portuguese: portuguese portugais portugiesisch portugués português
    dutch: dutch nederlands
    russian: russian (?:по-)?русск\w+
    ukrainian: ukrainian українськ\w+
    polish: polish polsku
    swedish: swedish svenska
    norwegian: norwegian norsk
    danish: danish dansk
    finnish: finnish suomeksi
    greek: greek
    turkish: turkish türkçe
    arabic: arabic بالعربية
    hindi: hindi
    indonesian: indonesian
    vietnamese: vietnamese
    chinese: chinese mandarin 中文
    japanese: japanese 日本語
    korean: korean 한국어
  temperature:
    celsius: celsius centigrade °c 摄氏
    fahrenheit: fahrenheit °f 华氏
    kelvin: kelvin
  units:
    metric: metric (?:kilo|centi)?met(?:re|er)s? km cm (?:kilo)?grams? kilos? kg lit(?:re|er)s?
    imperial: imperial miles? feet inches ounces lbs (?<=and_)pounds gallons cups
  currency:
    euro: euros? eur
    dollar: dollars? usd
    sterling: sterling gbp
    yen: yen
  clock:
    '24': 24[_-]?h(?:ours?)?(?:_clock)?
    '12': 12[_-]?h(?:ours?)?(?:_clock)? am/pm
  dates:
    day: dd\Wmm\Wy+ day\Wmonth\Wyear
    month: mm\Wdd\Wy+ month\Wday\Wyear
    year: y+\Wmm\Wdd iso(?:_8601)?
  length:
    short: short(?:er)? brief(?:ly|er)? concise(?:ly)? terse succinct to_the_point kurz kürzer courte?s? brèves? cort[ao]s? brev[ei]s? коротко кратко 简短
    long: long(?:er)? detail(?:ed|s)? thorough(?:ly)? in[_-]depth elaborate verbose wordy ausführlich\w* détaillée?s? detallad[ao]s? подробно 详细
  register:
    formal: formal(?:ly)? professional(?:ly)? siez\w* vouvo\w+ usted
    casual: casual(?:ly)? informal(?:ly)? relaxed chatty duz\w* tuto[iy]\w* tutéame
  layout:
    list: bullet(?:ed)?[_-]?(?:points?|lists?) bullets? list(?:s|es?|en|as?)?(?!_the)
    prose: (?:(?:plain|flowing|full)_)?(?:prose|paragraphs)
  markup:
    plain: plain_text
    markdown: markdown
    json: json
    yaml: yaml
  case:
    lower: lower[_-]?case
    upper: upper[_-]?case capitals? capital_letters all[_-]caps
  indentation:
    tabs: tabs
    spaces: spaces
  quotes:
    single: single_quotes
    double: double_quotes
  naming:
    snake: snake\W?.?case
    camel: camel\W?case
