"""The label judge: two or three forward passes of a model that is too small to reason about a turn."""

from collections.abc import Sequence
from statistics import fmean
from typing import Protocol

from openclaw.records import Verdict
from openclaw.redact import shorten
from openclaw.scoring.case import Case
from openclaw.scoring.label_questions import (
    ASKED_AGAIN,
    MESSAGE_KIND,
    MESSAGE_WISH,
    TOOL_OUTCOME,
    TOOL_OUTPUT,
    Question,
)

Scores = dict[int, float]
"""For each reward, the mean log-probability of its label's words, plus its bias."""

_SHOWN_CHARS = 320
_HINT_CHARS = 2000
_RESEMBLANCE = 0.14
"""The share of letter triples in common from which a message may be the request in other words."""

# By how many nats the best label must lead, or the judge abstains.
_MESSAGE_MARGIN = 0.1
_ASKED_AGAIN_MARGIN = 0.5
_TOOL_MARGIN = 1.2


class Reader(Protocol):
    async def word_logprobs(self, question: str, opening: str, words: Sequence[str]) -> list[float]: ...


class LabelJudge:
    """It is not shown the reply. The evidence is in the next state, and every token costs time on a CPU."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    async def __call__(self, case: Case) -> Verdict:
        if not (said := case.next_state.text.strip()):
            return Verdict(0.0, (0,))
        from_user = case.next_state.role == "user"
        reward = await (self._judge_message(case) if from_user else self._judge_tool_result(case))
        hints = (shorten(said, _HINT_CHARS),) if from_user and reward < 0 else ()
        return Verdict(float(reward), (reward,), hints)

    async def _judge_message(self, case: Case) -> int:
        """Read alone, a reworded question looks like a new one, so a third pass may compare the two."""
        answers = [await self._ask(MESSAGE_WISH, case), await self._ask(MESSAGE_KIND, case)]
        if reward := _decide(answers, _MESSAGE_MARGIN):
            return reward
        if _resemblance(_shown(case.request), _shown(case.next_state.text)) < _RESEMBLANCE:
            return 0
        return _decide([await self._ask(ASKED_AGAIN, case)], _ASKED_AGAIN_MARGIN)

    async def _judge_tool_result(self, case: Case) -> int:
        return _decide(
            [await self._ask(TOOL_OUTCOME, case), await self._ask(TOOL_OUTPUT, case)], _TOOL_MARGIN
        )

    async def _ask(self, question: Question, case: Case) -> Scores:
        shown = {"request": _shown(case.request), "next_state": _shown(case.next_state.text)}
        text, opening = question.text.format_map(shown), question.opening.format_map(shown)
        words = [word for label in question.labels.values() for word in label.words.split()]
        logprobs = await self._reader.word_logprobs(text, opening, words)
        by_word = dict(zip(words, logprobs, strict=True))
        return {
            reward: fmean(by_word[word] for word in label.words.split()) + label.bias
            for reward, label in question.labels.items()
        }


def _decide(answers: Sequence[Scores], margin: float) -> int:
    mean = {reward: fmean(scores[reward] for scores in answers) for reward in answers[0]}
    best, second, *_ = sorted(mean, key=mean.__getitem__, reverse=True)
    return best if mean[best] - mean[second] >= margin else 0


def _shown(text: str) -> str:
    return shorten(text.strip(), _SHOWN_CHARS)


def _resemblance(first: str, second: str) -> float:
    ours, theirs = ({text[i : i + 3].casefold() for i in range(len(text) - 2)} for text in (first, second))
    return len(ours & theirs) / max(1, len(ours | theirs))
