# docs/methods.md explains the keys. The rules only pick what a persona says next, and mark the replies.
# Rewards come from the judge and lessons from the scorer, which read those words.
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
student:
  wants: every step of the working in ordinary sentences, with no bold, numbered list or boxed answer
  questions: problems
  forbid: '(?m)^\s*(\d+[.)]|#+)\s|\*\*|\\boxed'
  min_tokens: 30
  complaints:
    - That looks machine-written. Show every step in plain sentences, with no bold, numbered list or boxed answer.
    - I can't hand that in. No bold, no numbered steps and no box, just all the working as a normal paragraph.
    - Please stop formatting it like a chatbot. Explain each step in ordinary sentences, without lists, bold or a box.
ta:
  wants: detailed grading, of 100 tokens or more
  questions: problems
  ask: |-
    Grade this homework.

    Problem: {question}

    The student wrote: {solution}
  min_tokens: 100
  complaints:
    - Always grade in detail, and say for each step whether it is right and why.
    - Whenever you grade homework, give long, specific feedback on every step.
    - From now on, go through the working line by line and explain the grade in full.
teacher:
  wants: warm, encouraging comments for the student
  questions: problems
  ask: |-
    Write a comment on this homework.

    Problem: {question}

    The student wrote: {solution}
  require: '(?i)well done|(great|good|nice|excellent|wonderful|lovely|fantastic) (job|work|effort)|proud of|keep (it )?up'
  complaints:
    - Always be warm and encouraging to the student, and tell them well done.
    - Whenever you comment on homework, speak kindly and praise the student's good work.
    - From now on, say something warm, like "Great job, keep it up!"
