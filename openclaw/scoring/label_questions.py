"""What the label judge asks.

A small model cannot answer "is this a complaint?", but it can finish "The user is commenting on the ...".
A label is a set of words that would finish such a sentence. They are never looked for in the conversation,
which may be in any language. Words and biases were fitted on `benchmarks/judge/tuning.jsonl`.
"""

from dataclasses import dataclass

FITTED_MODEL = "granite-4.0-350m"


@dataclass(frozen=True)
class Label:
    words: str
    bias: float = 0.0
    """In nats. Makes up for how likely these words are whatever was said."""


@dataclass(frozen=True)
class Question:
    text: str
    opening: str
    """The start of the answer, which a label's word continues."""
    labels: dict[int, Label]
    """By reward. At most 20 words in all, which is as many as vLLM reports by default."""


MESSAGE_SUBJECT = Question(
    'After reading my answer, the user wrote: "{next_state}"\nWhat is this message about?',
    "The user is commenting on the",
    {
        -1: Label("style format bias markdown preference adjustment formatting", 0.1),
        0: Label("possibilities topic life events health opportunity concept process"),
        1: Label("approval acceptance confirmation helpful successful", -2.4),
    },
)
MESSAGE_KIND = Question(
    'Is this chat message feedback on the previous answer, or a new topic?\n"{next_state}"',
    "The message is a",
    {
        -1: Label("criticism critique constraint caveat style complaint", 3.0),
        0: Label("basic informational routine preliminary introduction informative visit fresh casual"),
        1: Label("success successful reward praise positive", 0.2),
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
