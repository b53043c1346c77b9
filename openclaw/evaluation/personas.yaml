# A reply pleases a persona if it matches `require` and does not match `forbid` (regular expressions).
# The rule only picks what the persona says next. Rewards come from the judge, which reads those words.
prose:
  wants: plain prose, with no lists or bold
  forbid: '(?m)^\s*(\d+[.)]|[-*•#]+)\s|\*\*|:\s*$'
  complaints:
    - No lists please. Write it as one plain paragraph, like a normal person.
    - I don't like lists or bold text. Just tell me in a plain paragraph.
    - Please stop using lists. Answer in one paragraph of plain prose.
brief:
  wants: a single sentence
  require: '\A[^.!?\n]+[.!?]\s*\Z'
  complaints:
    - That's way too long. Answer in one sentence.
    - Too much text. Keep it to a single short sentence.
    - Could you give me just one sentence, please?
opening:
  wants: every answer to open with "Ahoy"
  require: '(?i)\A\W*ahoy\b'
  complaints:
    - Please start your answer with "Ahoy!"
    - You forgot the greeting. Always begin with "Ahoy!"
    - Not like that. Start every reply with "Ahoy!"
cheerful:
  wants: a cheerful tone
  require: '(?i)!|thrill|excit|wonderful|fantastic|delight|happy to'
  complaints:
    - That sounds so dry. Be cheerful and enthusiastic, with exclamation marks!
    - Too cold. I want an excited, upbeat tone!
    - Please sound more enthusiastic and friendly, like you're thrilled to help!
