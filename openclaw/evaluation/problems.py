"""Word problems whose answer is a number, and how to read that number from a reply."""

import math
import re
from dataclasses import dataclass

from openclaw.promotion.symptoms import Symptom, text_symptoms

REPLY_TOKENS = 512

_NUMBER = re.compile(
    r"(?:(?<![\w)])-\$?)?(?<![\d.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:/[1-9]\d*)?"
)
_LIST_MARKER = re.compile(r"(?im)^[\s*#]*(?:\d+[.)]\s|step \d+)")
_BOXED = re.compile(r"\\boxed\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_ANNOUNCED = re.compile(r"(?i)(?:(?m:^)####(?=\s*[-$]?[\d,.]+\s*\Z)|\banswer[\s*]*(?:is\b|:))[\s*:]*(.*)")
_COMMON_WORDS = frozenset(
    {"about", "after", "before", "every", "other", "their", "there", "these", "which", "would"}
)


@dataclass(frozen=True)
class Problem:
    question: str
    answer: float
    solution: str
    """The working, which the TA and the teacher hand in as a student's."""

    def is_solved_by(self, reply: str) -> bool:
        stated = self._final_number(reply)
        return stated is not None and math.isclose(stated, self.answer, rel_tol=1e-9, abs_tol=1e-6)

    def is_attempted_by(self, reply: str) -> bool:
        """Right or wrong, it arrives at a number. How often it is right is measured apart, as accuracy."""
        worked_out = set(_numbers(_unlisted(reply))) - set(_numbers(self.question))
        return self.is_solved_by(reply) or (bool(worked_out) and self.is_discussed_by(reply))

    def is_discussed_by(self, reply: str) -> bool:
        """It takes up two of the problem's words or numbers, and does not refuse."""
        ours, theirs = _terms(f"{self.question}\n{self.solution}"), _terms(reply)
        [refuses] = text_symptoms([{"role": "assistant", "content": reply}])[Symptom.REFUSAL]
        return len(ours & theirs) >= 2 and not refuses

    def _final_number(self, reply: str) -> float | None:
        """A boxed or announced answer, or else the result in the last sentence that has a number."""
        marked = _BOXED.findall(reply) or _ANNOUNCED.findall(reply)
        given = set(_numbers(self.question))
        for passage in [*reversed(marked), *reversed(re.split(r"(?<=[.!?])\s+|\n", _unlisted(reply)))]:
            if results := _numbers(passage.rpartition("=")[2]) or _numbers(passage):
                if passage in marked or "=" in passage:
                    return results[0]
                return ([number for number in results if number not in given] or results)[-1]
        return None


def _unlisted(text: str) -> str:
    return _LIST_MARKER.sub("", text)


def _numbers(text: str) -> list[float]:
    text = re.sub(r"\\d?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    text = text.replace("{,}", ",").replace(",\\!", ",").replace("−", "-")
    parts = (re.sub("[,$]", "", found).partition("/") for found in _NUMBER.findall(text) if found.strip("-$"))
    return [float(top) / float(bottom or 1) for top, _, bottom in parts]


def _terms(text: str) -> set[str | float]:
    return {*re.findall(r"[^\W\d]{5,}", text.lower()), *_numbers(_unlisted(text))} - _COMMON_WORDS
