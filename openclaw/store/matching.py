"""How a search compares texts, and the excerpt that shows a match. The dashboard's `text.js` marks alike."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from openclaw.text.unicode import well_formed

_IGNORED = re.compile("[\x00\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670\ufe0f]")
"""Accents, the vowel signs that Hebrew and Arabic may write or leave out, and the selector of emoji."""
_DENSE = re.compile("[\u3400-\u9fff\uac00-\ud7a3]")
"""Chinese characters and Hangul, whose words are often too short for a trigram unless they are padded."""
_TERM = re.compile(r'["“”]([^"“”]+)["“”]|(\S+)')
_EXCERPT, _LEAD, _STRIDE = 160, 24, 256


@dataclass(frozen=True, slots=True)
class Excerpt:
    text: str
    marks: list[tuple[int, int]]
    """Where in it each match starts and ends, in characters."""


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(code)).casefold().replace("’", "'")
        plain = unicodedata.normalize("NFC", _IGNORED.sub("", parts))
        return self.setdefault(code, _DENSE.sub("\x1f\\g<0>\x1f", plain))


_FOLDING = _Folding()


def one_line(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", well_formed(text)).replace("\0", "").split())


def folded(text: str) -> str:
    """Without case or accents. Each character folds by itself, so a part of a text stays a part of it."""
    return text.translate(_FOLDING)


def terms_of(query: str) -> list[str]:
    """Each word, and each phrase in quotes, folded."""
    terms = (folded(one_line(phrase or word)).strip(" ") for phrase, word in _TERM.findall(query))
    return list(dict.fromkeys(filter(None, terms)))


def excerpt(text: str, terms: Sequence[str]) -> Excerpt:
    """From the line that has the terms as they were typed, or else the most of them."""
    typed = " ".join(terms)
    line, plain = max(
        zip(text.split("\n"), folded(text).split("\n"), strict=True),
        key=lambda pair: sum(each in pair[1] for each in (typed, *terms)),
    )
    places = [plain.find(each) for each in ([typed] if typed in plain else terms)]
    if (first := _origin(line, min((at for at in places if at >= 0), default=0))) > _LEAD:
        line = "…" + line[line.find(" ", first - _LEAD, first) + 1 or first - _LEAD :]
    shown = line if len(line) <= _EXCERPT else line[:_EXCERPT] + "…"
    marks = _marks(line[: 3 * _EXCERPT], terms)  # a match may run past the end
    return Excerpt(shown, [(start, min(end, _EXCERPT)) for start, end in marks if start < _EXCERPT])


def _origin(line: str, place: int) -> int:
    """Which character gave this place of the folded line."""
    at = 0
    for step in (_STRIDE, 1):
        while at < len(line) and (length := len(folded(line[at : at + step]))) <= place:
            at, place = at + step, place - length
    return at


def _marks(line: str, terms: Sequence[str]) -> list[tuple[int, int]]:
    """In order, with those that touch joined."""
    plain, origins = folded(line), [at for at, character in enumerate(line) for _ in folded(character)]
    marks: list[tuple[int, int]] = []
    for first, last in sorted(each.span() for term in terms for each in re.finditer(re.escape(term), plain)):
        start, end = origins[first], origins[last - 1] + 1
        while end < len(line) and not folded(line[end]):
            end += 1
        if marks and start <= marks[-1][1]:
            start, end = marks[-1][0], max(end, marks.pop()[1])
        marks.append((start, end))
    return marks
