"""The label judge, for a base model that is too small to reason about a turn.

Such a model cannot answer "is this a complaint?", but it can finish the sentence "The user is commenting on
the ...". The label words below are ways to finish such a sentence. They are never looked for in the
conversation, which may be in any language.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol

from openclaw.records import Verdict
from openclaw.scoring.case import Case, shorten


class Reader(Protocol):
    async def word_logprobs(self, question: str, opening: str, words: Sequence[str]) -> list[float]: ...


@dataclass(frozen=True)
class Label:
    words: str
    bias: float = 0.0
    """Makes up for how likely these words are whatever was said."""


@dataclass(frozen=True)
class Question:
    text: str
    opening: str
    """The start of the answer, which a label word continues."""
    labels: dict[int, Label]
    """By reward. At most 20 words in all, which is as many as vLLM reports by default."""
    margin: float
    """By how much a label must lead the next, in nats, for the judge not to abstain."""


MESSAGE = Question(
    'After reading my answer, the user wrote: "{next_state}"\nWhat is this message about?',
    "The user is commenting on the",
    {
        -1: Label("deviation verbosity style inconsistency wording format mistake", -0.36),
        0: Label("possibilities upcoming activities topic future next technology"),
        1: Label("affirmation approval acceptance satisfaction confirmation gratitude", -1.26),
    },
    margin=0.2,
)
TOOL = Question(
    'A tool returned this output:\n"""\n{next_state}\n"""\nDid the tool call succeed or fail?',
    "The tool call",
    {-1: Label("failed"), 1: Label("succeeded")},
    margin=0.2,
)


class LabelJudge:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    async def __call__(self, case: Case) -> Verdict:
        said = case.next_state.text.strip()
        question = MESSAGE if case.next_state.role == "user" else TOOL
        reward = await self._ask(question, case) if said else 0
        hints = (said,) if reward < 0 and case.next_state.role == "user" else ()
        return Verdict(float(reward), (reward,), hints)

    async def _ask(self, question: Question, case: Case) -> int:
        text = question.text.format(next_state=shorten(case.next_state.text.strip(), 400))
        words = [word for label in question.labels.values() for word in label.words.split()]
        logprobs = dict(
            zip(words, await self._reader.word_logprobs(text, question.opening, words), strict=True)
        )
        scores = {
            reward: fmean(logprobs[word] for word in label.words.split()) + label.bias
            for reward, label in question.labels.items()
        }
        best, second, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
        return best if scores[best] - scores[second] >= question.margin else 0
