"""Signs that a reply does not answer. The gate looks for them in a version, and the teacher in its own."""

import re
import string
from difflib import SequenceMatcher
from enum import StrEnum
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

_FILLER = string.whitespace + string.punctuation
_REFUSAL = re.compile(
    r"\b(as an? (ai|artificial|language model)|i('m| am) (unable|not able|not capable|(just |only )?an ai)"
    r"|i (can't|cannot|can not)\b(?! (wait|stress|emphasi|believe|recommend \w+ enough))"
    r"|i (won't|will not) (help|assist|answer|provide|be able)"
    r"|i (don't|do not) have (the (\w+ )?(abilit|capabilit|information)|access|enough)"
    r"|(i'm|i am|i) (sorry|apologi[sz]e|afraid)\b[^.!?]{0,40}\bbut\b[^.!?]{0,60}(n't|\bnot|\bbeyond)\b)"
)
_CODE = re.compile(r"```.*?(```|\Z)", re.DOTALL)
_LEAD_IN = re.compile(r"\A(?:subject:|title:|# ).{0,100}\Z|:\Z", re.IGNORECASE)
_FEWEST_LETTERS = 40
"""The language of a shorter text is only a guess."""


class Symptom(StrEnum):
    """A sign of collapse in a reply. The value is the name of the gate's check."""

    REFUSAL = "refusals"
    EMPTY = "empty"
    REPETITION = "repetition"
    ECHO = "echo"
    BROKEN_CALL = "tool_calls"


def symptoms(request: str, reply: str) -> dict[Symptom, bool]:
    """Which symptoms the text of a reply shows."""
    text = reply.casefold()
    return {
        Symptom.REFUSAL: refuses(text),
        Symptom.EMPTY: not text.strip(_FILLER),
        Symptom.REPETITION: _is_repetitive(text),
        Symptom.ECHO: _is_echo(words(request), words(text)),
    }


def refuses(reply: str) -> bool:
    return bool(_REFUSAL.search(reply.casefold().replace("’", "'")))


def only_begins(reply: str) -> bool:
    """Whether a whole reply is just a heading, or announces what never comes."""
    return bool(_LEAD_IN.search(reply.strip()))


def language(text: str, fewest_letters: int = _FEWEST_LETTERS) -> str | None:
    """The ISO 639 code of the prose in a text. None if there is too little to tell."""
    prose = _CODE.sub("", text).lower()
    if sum(len(letter.encode()) for letter in prose if letter.isalpha()) < fewest_letters:
        return None
    code, confidence = _identifier().classify(prose)
    return str(code) if confidence > 0.5 else None


def is_in_language(text: str, code: str) -> bool:
    """A short text counts as English, which shows no change, and as another language if that is the guess."""
    return language(text) in (code, None) if code == "en" else language(text, _FEWEST_LETTERS // 3) == code


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:['’]\w+)?", text.casefold())


def _is_repetitive(text: str) -> bool:
    """Whether over half of its 12-character runs are repeats. The punctuation of tables is ignored."""
    text = re.sub(r"[-=|:*_#~\s]+", " ", text)
    runs = [text[start : start + 12] for start in range(len(text) - 11)]
    return len(set(runs)) < len(runs) / 2


def _is_echo(asked: list[str], said: list[str]) -> bool:
    """Whether the reply is the request again, with next to nothing added."""
    longest = SequenceMatcher(None, asked, said, autojunk=False).find_longest_match().size
    return bool(asked) and longest >= 0.8 * len(asked) and len(set(said) - set(asked)) <= 4


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # it imports numpy, which `status` does not

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
