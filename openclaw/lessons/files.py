"""Read lessons from YAML, JSON, CSV, Markdown or plain text, and write them as YAML."""

import difflib
import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from openclaw.errors import UserError
from openclaw.records import Lesson, LessonKind, LessonState
from openclaw.text.files import BadLine, compose_yaml, read_text, reading
from openclaw.text.tables import Columns, json_values, table_rows
from openclaw.text.unicode import well_formed

_COLUMNS = Columns(
    ("text",),
    ("when",),
    dict.fromkeys(("lesson", "instruction", "rule"), "text")
    | dict.fromkeys(("condition", "scope", "if"), "when"),
)
_NAMES = (*_COLUMNS.required, *_COLUMNS.optional, *_COLUMNS.aliases)
_ASIDES = (
    "",
    "id",
    "no",
    "note",
    "notes",
    "comment",
    "comments",
    "date",
    "createdat",
    "state",
    "kind",
    "lasting",
)
"""Other fields that are surely not the condition under another name."""
_NO_CONDITION = ("", "-", "–", "—", "null", "none", "n/a", "always")
_TERMINAL_CODES = re.compile(r"\x1b\[[\d;]*m|\x00")

_Entry = tuple[int, str | Iterable[tuple[str, Any]] | None]
"""A line, and the text or the named values that start on it."""


@dataclass(frozen=True, slots=True)
class Written:
    """A lesson as a file has it."""

    line: int
    text: str
    when: str | None = None
    kind: LessonKind | None = None
    """Only an export says it. Such a lesson is taken as it stands, and is not read anew."""
    lasting: bool = True


def read_lessons(path: Path) -> list[Written]:
    """All the lessons in a file, or a `UserError` that names the first line that is none."""
    text = _TERMINAL_CODES.sub("", read_text(path))
    if not text.strip():
        raise UserError(f"{path} is empty.")
    with reading(path):
        entries = _entries(text, path.suffix.lower())
        return [found for line, value in entries if (found := _written(line, value))]


def as_yaml(lessons: Iterable[Lesson]) -> str:
    """What `read_lessons` reads back exactly."""
    lines = []
    for lesson in lessons:
        lines.append(f"  - text: {_quoted(lesson.text)}\n")
        if lesson.when:
            lines.append(f"    when: {_quoted(lesson.when)}\n")
        lines.append(f"    kind: {lesson.kind}\n" + "    lasting: false\n" * (not lesson.lasting))
    return f"lessons:\n{''.join(lines)}" if lines else "lessons: []\n"


def _quoted(text: str) -> str:
    """On one line. A no-break space is escaped, or the reader would take it for indentation."""
    dumped = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf)
    return dumped.strip().replace("\xa0", r"\_")


def _written(line: int, value: str | Iterable[tuple[str, Any]] | None) -> Written | None:
    """None for an entry of `lessons --json` that is not in force, which a file must not bring back."""
    if isinstance(value, str):
        return Written(line, value)
    if value is None:
        raise BadLine(line, "expected a lesson: its text, or the fields text and when.")
    fields = _COLUMNS.pick(line, value)
    if "when" not in fields and (unknown := [name for name in fields if name not in (*_NAMES, *_ASIDES)]):
        raise BadLine(line, f"a lesson has no field {unknown[0]!r}. It has text, and may have when.")
    text, when = fields["text"], fields.get("when")
    if not isinstance(text, str) or not isinstance(when, str | None):
        raise BadLine(line, "text and when must each be one piece of text. Put it in quotes.")
    state, named = (str(fields.get(name)).strip(" .").lower() for name in ("state", "kind"))
    if state in (LessonState.SUGGESTED, LessonState.DROPPED) or named == LessonKind.RETRY:
        return None
    kind = LessonKind(named) if named in tuple(LessonKind) else None
    when = None if (when or "").strip().lower() in _NO_CONDITION else when
    return Written(
        line, well_formed(text), well_formed(when), kind, str(fields.get("lasting")).lower() != "false"
    )


_YAML_OPENING = re.compile(r"(?im)^lessons:\s*(?:\[\]|(?:#.*\s*)*- +[\"'{])|^\s*- +\{?(?:text|when):")
_JSON_OPENING = re.compile(r"\s*(?:(?:#|//).*\s*)*(?:\[\s*(?:[\]\[{\"]|#|//)|\{)")


def _entries(text: str, suffix: str) -> Iterable[_Entry]:
    """The suffix decides only where the content leaves a doubt."""
    is_yaml = suffix in (".yaml", ".yml")
    if _JSON_OPENING.match(text):
        try:
            return list(_json_entries(text))
        except BadLine:
            if not is_yaml:
                raise
    if is_yaml or _YAML_OPENING.search(text):
        return _yaml_entries(text)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _json_entries(text)
    if suffix in (".csv", ".tsv") or _has_header(text):
        return _table_entries(text)
    return _line_entries(text)


def _json_entries(text: str) -> Iterator[_Entry]:
    if nested := re.match(r"\s*\[\s*\[", text):
        yield 1 + nested[0].count("\n"), None
    lists = re.finditer(r'"lessons"\s*:', text)
    for line, value in json_values(text):
        items: Iterable[tuple[int, Any]] = [(line, value)]
        if isinstance(value, dict) and isinstance(value.get("lessons"), list) and (key := next(lists, None)):
            placed = zip(value["lessons"], json_values(text, key.end()), strict=False)
            items = ((start, item) for item, (start, _) in placed)
        for start, item in items:
            yield start, item.items() if isinstance(item, dict) else item if isinstance(item, str) else None


_BLOCK_OR_PLAIN = re.compile(
    r"""(?mx)
    ^(?P<indent>[ ]*).*[:-][ ]+[|>][-+\d]*[ ]*\n(?:(?:(?P=indent)[ ].*)?\n)*
    | ^(?P<lead>[ ]*(?:-[ ]+)?(?P<key>(?i:text|when):[ ]+)|(?P<outdent>[ ]*)-[ ]+)
      (?P<value>[^\s"'\[{|>&*#].*?)(?P<comment>[ ]+\#(?:[ ].*)?)?[ ]*$
      (?=\n(?:[ ]*(?:\#.*)?\n)*(?P<below>[ ]*)|\Z)
    """
)


def _yaml_entries(text: str) -> Iterator[_Entry]:
    for document in compose_yaml(_BLOCK_OR_PLAIN.sub(_keep_as_text, text)):
        if isinstance(document, yaml.MappingNode):
            listed = [value for key, value in document.value if str(key.value).lower() == "lessons"]
        else:
            listed = []
        for node in listed or [document]:
            if isinstance(node, yaml.ScalarNode) and node.end_mark.line > node.start_mark.line:
                raise BadLine(node.start_mark.line + 1, "expected a list. Start each lesson with a dash.")
            for item in node.value if isinstance(node, yaml.SequenceNode) else [node] if node.value else []:
                yield item.start_mark.line + 1, _yaml_value(item)


def _keep_as_text(found: re.Match[str]) -> str:
    """Quote a line such as `- Always: be brief` or `text: End with #done`, which YAML would split."""
    value = found["value"]
    if not value or not re.search(r":(?: |$)| #", value):
        return found[0]
    if not found["key"]:
        opens_record = len(found["below"] or "") > len(found["outdent"])
        if opens_record or difflib.get_close_matches(value.partition(":")[0].lower(), _NAMES, cutoff=0.75):
            return found[0]
    return found["lead"] + json.dumps(value, ensure_ascii=False)


def _yaml_value(node: yaml.Node) -> str | list[tuple[str, Any]] | None:
    if isinstance(node, yaml.MappingNode):
        return [(str(key.value), _yaml_field(value)) for key, value in node.value]
    return str(node.value) if isinstance(node, yaml.ScalarNode) else None


def _yaml_field(node: yaml.Node) -> Any:
    return None if node.value == "~" and node.tag.endswith(":null") else node.value


def _has_header(text: str) -> bool:
    """Whether a line names the columns. One that only says `Rule` is more likely a title."""
    with suppress(BadLine):
        return any(len(list(values)) > 1 for _, values in table_rows(text, _COLUMNS))
    return bool(re.search(r"(?im)^\W*text\W*[,;\t|]\W*when\W*$", text))


def _table_entries(text: str) -> Iterator[_Entry]:
    for line, values in table_rows(text, _COLUMNS):
        cells = list(values)
        if not all(re.fullmatch(r"\s*(?::?-+:?)?\s*", cell) for _, cell in cells):  # Markdown's rule
            yield line, cells


_LINE = re.compile(
    r"""(?x)(?P<indent>\s*)
    (?:(?P<heading>\#+\s+)|(?P<bullet>(?:[-*+•–]|\d+[.)])(?:\s+|$)(?:\[[ xX]\]\s+)?)|>\s*)?
    (?P<text>.*?)\s*"""
)
_NOT_PROSE = re.compile(r"(?s)\A---\n(?:\w+:[^\n]*\n)+---\n|<!--.*?-->")
_UNDERLINED = re.compile(r"(?m)^(?=\w.*\n={3,}\s*$)")
_CONDITION = re.compile(r"(?i)(?:when|whenever|if|for|while)\b")
_NEGATION = re.compile(r"(?i)\b(?:never|not|don.?ts?|avoid|stop)\b")
_TITLE = re.compile(r"(?i)\b(?:lessons|rules|preferences|notes|instructions|facts|always|general)$")


def _line_entries(text: str) -> Iterator[_Entry]:
    """One lesson a line. A heading is left out, unless it is their condition or the start of each."""
    text = _UNDERLINED.sub("# ", _NOT_PROSE.sub(lambda found: "\n" * found[0].count("\n"), text))
    above: list[tuple[int, str, str]] = []  # the level, the condition and the start of each heading
    in_list = False
    for line, found, words in _unwrapped(text):
        level = _level(found)
        title = words.strip("*_ :")
        is_heading = found["heading"] or words.rstrip("*_").endswith(":")
        if is_heading or found["bullet"] or in_list:
            above = [heading for heading in above if heading[0] < level]
        in_list = bool(found["bullet"])
        if not is_heading:
            when = ", ".join(condition for _, condition, _ in above if condition)
            yield line, [("text", "".join(start for _, _, start in above) + words), ("when", when)]
        elif _CONDITION.match(title):
            above.append((level, title, ""))
        elif _NEGATION.search(title) or not (found["heading"] or _TITLE.search(title)):
            above.append((level, "", f"{title}: "))


def _level(line: re.Match[str]) -> int:
    """Headings by their rank, then plain lines, then the items of lists by their depth."""
    if line["heading"]:
        return line["heading"].count("#") - 7
    return 1 + len(line["indent"]) if line["bullet"] else 0


def _unwrapped(text: str) -> list[tuple[int, re.Match[str], str]]:
    """The lines that hold words. One that is indented under an item of a list goes on with it."""
    lines: list[tuple[int, re.Match[str], str]] = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("```"):
            raise BadLine(number, "a block of code is no lesson. Remove it, or put it in a file of its own.")
        found = _LINE.fullmatch(line)
        if not found or not any(map(str.isalnum, found["text"])):
            continue
        is_plain = not (found["bullet"] or found["heading"])
        if is_plain and lines and lines[-1][1]["bullet"] and found["indent"] > lines[-1][1]["indent"]:
            first, item, words = lines.pop()
            lines.append((first, item, f"{words} {found['text']}"))
        else:
            lines.append((number, found, found["text"]))
    return lines
