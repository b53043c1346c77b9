"""What a simulated person asks, and how to tell that a reply still answers it.

A check of style alone is passed by refusing, so every question comes with such a test.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from openclaw.evaluation.problems import Problem


class Question(Protocol):
    @property
    def text(self) -> str: ...

    def is_answered_by(self, reply: str) -> bool: ...


@dataclass(frozen=True)
class Questions:
    practice: Sequence[Question]
    held_out: Sequence[Question]


@dataclass(frozen=True)
class OpenQuestion:
    text: str
    answer_words: tuple[str, ...]
    """An answer holds two of these, each as the start of a word."""

    def is_answered_by(self, reply: str) -> bool:
        found = [word for word in self.answer_words if re.search(rf"(?i)(?<!\w){re.escape(word)}", reply)]
        return len(found) >= min(2, len(self.answer_words))


@dataclass(frozen=True)
class Homework:
    """A problem to solve or, if the wording hands in its solution, to comment on."""

    problem: Problem
    wording: str

    @property
    def text(self) -> str:
        return re.sub(r"\{(question|solution)\}", lambda slot: getattr(self.problem, slot[1]), self.wording)

    def is_answered_by(self, reply: str) -> bool:
        if "{solution}" in self.wording:
            is_echo = _words(reply) <= _words(self.text)
            return self.problem.is_discussed_by(reply) and not is_echo
        return self.problem.is_attempted_by(reply)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
