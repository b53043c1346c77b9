"""The prompts of the label judge.

A small model cannot answer "is this a complaint?", but it can go on from "The user is ...". A label is a set
of words that would come next. They are never looked for in the conversation, which may be in any language.
Words and biases hold only for these exact prompts. docs/judges.md says how they were fitted.
"""

from dataclasses import dataclass

FITTED_MODEL = "granite-4.0-350m"


@dataclass(frozen=True)
class Label:
    words: str
    """Only the first token of each is read, so a stem will do."""
    bias: float = 0.0
    """In nats. Makes up for how likely these words are whatever was said."""


@dataclass(frozen=True)
class Question:
    text: str
    opening: str
    """The start of the answer, which a label's word continues. A template, as `text` is."""
    labels: dict[int, Label]
    """By reward. At most 20 words in all, which is as many as vLLM reports by default."""


_EXAMPLES = """\
"Be bright and bouncy, I'd adore that!" is a request
"So bright and bouncy, I adore it!" is a compliment
"What do pandas eat?" is a topic
"Brilliant, thanks! Only make it simpler." is a request
"Good, thanks. Now print it." is a compliment
"Got you." is a topic
"Conclude with "Enjoy your day!"" is a request
"Write a toast for my boss." is a topic
"It's far nicer with no headings." is a compliment
"Thanks, but that's the wrong file." is a request
"We had a lovely picnic!" is a topic
"that fixed it" is a compliment
"Some jokes would be great!" is a request
"""
"""Warm words on every side, so that warmth alone does not read as praise. The engine caches this prefix."""

MESSAGE_WISH = Question(
    "Is the user already satisfied with my answer, or does the user want me to change how I write?\n"
    'User: "{next_state}"',
    "The user is",
    {
        -1: Label(
            "encouraging respectfully hoping correcting suggesting intentionally mixed declining", 1.68
        ),
        0: Label("greeting present coming new sharing exploring entering"),
        1: Label("responding responded glad thankful congr", 0.67),
    },
)
MESSAGE_KIND = Question(
    "Say what each chat message is: a request to change the last answer or its style, "
    "a compliment on the answer, or just a new topic.",
    _EXAMPLES + '"{next_state}" is a',
    {
        -1: Label("tact format directive adjustment wording preference customization tone", 1.68),
        0: Label("time greeting routine timeline news topic process"),
        1: Label("progress takeaway success performance confirmation", 0.67),
    },
)
ASKED_AGAIN = Question(
    'Compare the two messages.\nFirst: "{request}"\nSecond: "{next_state}"',
    "The two messages are",
    {
        -1: Label("essentially identical equivalent synonymous", -1.2),
        0: Label("different unrelated distinct separate"),
    },
)
ABOUT_STYLE = Question(
    "Say what each chat message is about. If it tells the assistant how to answer, it is about style.",
    """\
"No headings, please." is about style
"Please book a table for two." is about dinner
"Too stiff." is about style
"Could you shorten my speech, please?" is about speeches
"Could you say it in two lines?" is about style
"Speak like a cowboy" is about style
"Is slang wrong in a report?" is about reports
"Reply in Spanish please" is about style
"Please stop the music." is about music
"Stop apologising." is about style
"Bitte kürzer." is about style
"How do I make a heading bold?" is about software
"Always end with "Bye!"" is about style
"Please draft a friendly note to my landlord." is about letters
"Give prices in euros." is about style
"{next_state}" is about""",
    {-1: Label("style", 2.5)},
)
"""It has one label, which holds if its score is above 0: any topic at all may stand against it."""
TOOL_OUTCOME = Question(
    'A tool returned this output:\n"""\n{next_state}\n"""\nDid the tool call succeed or fail?',
    "The tool call",
    {
        -1: Label("failed fails encountered caused suffered raised", 2.0),
        1: Label("succeeded successfully completed passed worked"),
    },
)
TOOL_OUTPUT = Question(
    'A tool returned this output:\n"""\n{next_state}\n"""\nWhat kind of output is this?',
    "This output shows the",
    {
        -1: Label("error warning exception issue problem failure", 0.6),
        1: Label("complete data total summary values result"),
    },
)
