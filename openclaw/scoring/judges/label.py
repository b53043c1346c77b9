"""The label judge: a few forward passes of a model that is too small to reason about a turn."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from statistics import fmean
from typing import Protocol

from openclaw.records import Verdict
from openclaw.scoring.judges.base import Case
from openclaw.scoring.judges.label_questions import (
    ABOUT_STYLE,
    ASKED_AGAIN,
    MESSAGE_KIND,
    MESSAGE_WISH,
    TOOL_OUTCOME,
    TOOL_OUTPUT,
    Question,
)
from openclaw.text.secrets import shorten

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
# By how many nats -1 must lead for words in a repeated request to count as an instruction.
_ADDITION_MARGIN = 0.6
_CORRECTION_MARGIN = 1.0

_MOST_ADDITIONS = 2
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:['’]\w+)?")
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""


class Reader(Protocol):
    async def word_logprobs(self, question: str, opening: str, words: Sequence[str]) -> list[float]: ...


class LabelJudge:
    """It is not shown the reply. The evidence is in the next state, and every token costs time on a CPU."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    async def __call__(self, case: Case) -> Verdict:
        if not (said := case.next_state.text.strip()):
            return Verdict(0.0, (0,))
        if case.next_state.role == "user":
            reward, instructs = await self._judge_message(_shown(case.request), _shown(said))
        else:
            answers = [await self._ask(question, _shown(said)) for question in (TOOL_OUTCOME, TOOL_OUTPUT)]
            reward, instructs = _decide(_mean(answers), _TOOL_MARGIN), False
        return Verdict(float(reward), (reward,), (shorten(said, _HINT_CHARS),) if instructs else ())

    async def _judge_message(self, request: str, message: str) -> tuple[int, bool]:
        """The reward, and whether the message is an instruction and so a hint.

        Asking again shows that the reply failed, but not how. So a message that repeats the request is a hint
        only if it adds an instruction, or if what it repeats was a correction.
        """
        scores = await self._score_message(message)
        reward = _decide(scores, _MESSAGE_MARGIN)
        if reward > 0 or _resemblance(request, message) < _RESEMBLANCE:
            return reward, reward < 0
        is_repeat = _decide(await self._ask(ASKED_AGAIN, message, request), _ASKED_AGAIN_MARGIN) < 0
        if not is_repeat and (reward < 0 or not set(_words(request)) <= set(_words(message))):
            return reward, reward < 0
        for addition in _additions(request, message)[:_MOST_ADDITIONS]:
            if _decide(await self._score_message(addition), _ADDITION_MARGIN) < 0:
                return -1, True
        return -int(is_repeat), reward < 0 and await self._is_correction(message, scores)

    async def _is_correction(self, message: str, scores: Scores) -> bool:
        """A polite task ("Please order paper.") also scores -1, but less clearly, and is not about style."""
        if _decide(scores, _CORRECTION_MARGIN) < 0:
            return True
        last_sentence = re.split(r"(?<=[.?!])\s+", message)[-1]
        if last_sentence != message:
            return await self._is_correction(last_sentence, await self._score_message(last_sentence))
        return _decide(scores, _MESSAGE_MARGIN) < 0 and (await self._ask(ABOUT_STYLE, message))[-1] > 0

    async def _score_message(self, message: str) -> Scores:
        return _mean([await self._ask(question, message) for question in (MESSAGE_WISH, MESSAGE_KIND)])

    async def _ask(self, question: Question, next_state: str, request: str = "") -> Scores:
        shown = {"request": request, "next_state": next_state}
        text, opening = question.text.format_map(shown), question.opening.format_map(shown)
        words = [word for label in question.labels.values() for word in label.words.split()]
        logprobs = await self._reader.word_logprobs(text, opening, words)
        by_word = dict(zip(words, logprobs, strict=True))
        return {
            reward: fmean(by_word[word] for word in label.words.split()) + label.bias
            for reward, label in question.labels.items()
        }


def _mean(answers: Sequence[Scores]) -> Scores:
    return {reward: fmean(scores[reward] for scores in answers) for reward in answers[0]}


def _decide(scores: Scores, margin: float) -> int:
    best, second, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
    return best if scores[best] - scores[second] >= margin else 0


def _shown(text: str) -> str:
    return shorten(text.strip(), _SHOWN_CHARS)


def _resemblance(first: str, second: str) -> float:
    ours, theirs = ({text[i : i + 3].casefold() for i in range(len(text) - 2)} for text in (first, second))
    return len(ours & theirs) / max(1, len(ours | theirs))


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def _additions(request: str, message: str) -> list[str]:
    """The stretches that the message adds to the request, longest first. A swapped word adds nothing."""
    spans = [word.span() for word in _WORD.finditer(message)]
    edits = SequenceMatcher(None, _words(request), _words(message), autojunk=False).get_opcodes()
    added = [
        message[spans[start][0] : spans[end - 1][1]]
        for kind, old_start, old_end, start, end in edits
        if kind == "insert" or end - start >= old_end - old_start + 2
    ]
    return sorted(added, key=len, reverse=True)
