"""Cut a message into the person's own sentences, and leave out what was pasted into it."""

import re
from dataclasses import dataclass

from openclaw.lessons.clauses import scope_set_by
from openclaw.lessons.wording import blank_quotes

READ_CHARS = 100_000
_LONGEST_SENTENCE = 400
_AT_EACH_END = 6
"""How many sentences are read at the start of a long message, and how many at its end."""

_BLOCK = re.compile(
    r"(```|~~~|\"\"\"|''')(?![.,)]).*?(?:\1|\Z)|<!--.*?(?:-->|\Z)|<<<.*?(?:<<<END[^\n]*|\Z)"
    r"|^[ \t]*<([A-Za-z][\w:-]{0,60})[^<>]{0,500}>.*?(?:</\2>|\Z)"
    r"|<([A-Za-z][\w:-]{0,60})[^<>]{0,500}>.{0,2000}?</\3>"
    r"|^\[([A-Za-z][\w -]{0,60})[^\]\n]{0,200}\](?:.{0,2000}?\[/\4\]|[ \t]*\n.*)|^(?:-{3,}|={3,})[^\n]*\n.*"
    r"|^[ \t]*[\"“«][^\"“”«»]{40,}[\"”»][ \t]*$",
    re.S | re.M,
)
_NOT_PROSE = re.compile(
    r"^(?:\s*(?:>|#|//|/\*|\$ |[A-Z]{4,}\b[:\]]|\[?\d{2,4}[-:/]\d\d)|\t| {4}(?! *[-*•]))"
    r"|[{};]\s*$|\w ?[=!]= ?\w| = "
)
_BULLET = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)])\s+")
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\b[DM]r)(?<!\bM[sr]s)(?<!\bMs)(?<!\bSt)(?<!\bProf)(?<!\b[A-Z])"
    r"(?!(?<=\b\d)\. (?:\d\.|[a-z]))"  # as in "1. 2. 3. and so on"
    r"[.!?؟।]++(?=\s)|[。！？]++"
)


@dataclass(frozen=True, slots=True)
class Prose:
    """What a person typed in a message, without what was pasted into it."""

    sentences: list[str]
    """In order. An empty one stands for code, a quotation, a client's block or a part left unread."""
    has_material: bool


def read_prose(words: str) -> Prose:
    """Split a message. The work is bounded whatever its length."""
    found: list[str] = []
    for line in _BLOCK.sub("\n\0\n", words[:READ_CHARS]).splitlines():
        if line == "\0" or len(line) > 10 * _LONGEST_SENTENCE or _NOT_PROSE.search(line):
            parts = [""]
        else:
            parts = _split(line)
        for part in parts:
            if part or found[-1:] != [""]:
                found.append(part)
    if len(found) > 2 * _AT_EACH_END or len(words) > READ_CHARS:
        # The end of a long message is the person's own only if no colon in the unread part began a paste.
        rest = found[_AT_EACH_END:]
        is_own = len(words) <= READ_CHARS and not any(s.endswith(":") for s in rest[:-_AT_EACH_END])
        return Prose([*found[:_AT_EACH_END], *(rest[-_AT_EACH_END:] if is_own else [])], True)
    return Prose(found, "" in found)


def every_sentence(text: str) -> list[str]:
    """Of a text that is all the person's own, but for its headings."""
    return [part for line in text.splitlines() for part in _split(line) if part and not part.endswith(":")]


def _split(line: str) -> list[str]:
    line = line[bullet.end() :] if (bullet := _BULLET.match(line)) else line
    ends = [end.end() for end in _SENTENCE_END.finditer(blank_quotes(line))]
    parts = []
    for start, end in zip([0, *ends], [*ends, len(line)], strict=True):
        sentence = line[start:end].strip()
        heading, colon, rest = sentence.partition(": ")
        is_heading = colon and len(heading) <= _LONGEST_SENTENCE and scope_set_by(heading)
        parts += [f"{heading}:", rest.strip()] if is_heading else [sentence]
    return [part if len(part) <= _LONGEST_SENTENCE else "" for part in parts if any(map(str.isalpha, part))]
