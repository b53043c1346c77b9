"""Read labelled cases from JSON Lines or CSV, as editors and spreadsheets save them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openclaw.errors import UserError
from openclaw.records import Json, NextRole, NextState, well_formed
from openclaw.scoring.case import Case
from openclaw.textfile import BadLine, read_text, reading

_REQUIRED = ("request", "reply", "next_state")
_FIELDS = (*_REQUIRED, "next_role", "label")
_ROLES: dict[str, NextRole] = {"": "user", "user": "user", "tool": "tool"}
_JSON_FILLER = re.compile(r"(?:[\s,\[\]\ufeff\x1a]|(?:#|//).*)*")
"""What may stand between objects: the punctuation of an array, comments, and the marks of joined files."""

Row = tuple[int, Iterable[tuple[str, Any]]]
"""The line on which a case starts, and its values by their names as written."""


@dataclass(frozen=True)
class LabelledCase:
    line: int
    case: Case
    label: int | None
    """None if the file leaves it out. The case is then scored, but counts towards no rate."""


def read_cases(path: Path) -> list[LabelledCase]:
    """Tells the format from the content, not from the name."""
    text = read_text(path)
    with reading(path):
        is_json = text.startswith("{", _skip_filler(text, 0))
        cases = [_case(row) for row in (_json_rows(text) if is_json else _table_rows(text))]
    if not cases:
        raise UserError(f"{path} holds no cases.")
    return cases


def _skip_filler(text: str, position: int) -> int:
    filler = _JSON_FILLER.match(text, position)
    return filler.end() if filler else position


def _json_rows(text: str) -> Iterator[Row]:
    """One object after another, so an array or an indented object reads as well as a line does."""
    decoder = json.JSONDecoder(strict=False)
    line, start, end = 1, 0, 0
    while (end := _skip_filler(text, end)) < len(text):
        line, start = line + text.count("\n", start, end), end
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise BadLine(line, f"this is not JSON ({error.msg}: line {error.lineno}).") from None
        if not isinstance(value, dict):
            raise BadLine(line, "expected a JSON object.")
        yield line, value.items()


def _table_rows(text: str) -> Iterator[Row]:
    if not text.strip():
        return
    lines = io.StringIO(text).readlines()
    above, delimiter, header = _find_header(lines)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    reader = _reader(lines[above + 1 :], delimiter)
    line = above + 2
    try:
        for cells in reader:
            filled = [cell for cell in cells if cell.strip(" \t\xa0\x1a")]
            is_comment = len(filled) == 1 and cells[0].startswith("#")
            if filled and not is_comment and [*map(_name, cells)] != header:
                _check_width(line, cells, header, delimiter)
                yield line, zip(header, cells, strict=False)
            line = above + 2 + reader.line_num
    except csv.Error:
        raise BadLine(line, 'a quote is out of place. Inside a quoted value, write " as "".') from None


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names the columns, under whichever delimiter makes it do so."""
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                names = [*map(_name, next(_reader([line], delimiter)))]
                if set(_REQUIRED) <= set(names):
                    return index, delimiter, names
    raise BadLine(1, f"expected JSON Lines, or a header row with the columns {', '.join(_FIELDS)}.")


def _check_width(line: int, cells: list[str], header: list[str], delimiter: str) -> None:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise BadLine(line, f"more values than columns. Put a value that holds {delimiter!r} in quotes.")


def _name(written: str) -> str:
    """`Next State`, `next-state` and `nextState` all mean `next_state`."""
    letters = re.sub(r"[\W_]", "", written).lower()
    return next((name for name in _FIELDS if name.replace("_", "") == letters), letters)


def _case(row: Row) -> LabelledCase:
    line, values = row
    fields: Json = {}
    for written, value in values:
        if (name := _name(written)) in _FIELDS and name in fields:
            raise BadLine(line, f"{name} is given twice.")
        fields[name] = value
    if missing := [name for name in _REQUIRED if fields.get(name) is None]:
        raise BadLine(line, f"no {' and no '.join(missing)}.")
    role = _ROLES.get(_text(fields.get("next_role")).lower())
    if role is None:
        raise BadLine(line, f"next_role is {fields['next_role']!r}. Write user or tool.")
    case = Case(
        _text(fields["request"]), _text(fields["reply"]), NextState(role, _text(fields["next_state"]))
    )
    if not (case.reply or case.next_state.text):
        raise BadLine(line, "reply and next_state are both empty. Remove this line if it is not a case.")
    return LabelledCase(line, case, _label(line, fields.get("label")))


def _text(value: Any) -> str:
    """A tool's result may be given as the JSON that it is."""
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return well_formed(text).strip()


def _label(line: int, value: Any) -> int | None:
    if not (text := unicodedata.normalize("NFKC", _text(value))):
        return None
    # Spreadsheets keep a sign from becoming a formula with '+1 or ="+1", and accountants write (1).
    text = re.sub(r"[\s'\"=]", "", re.sub("[−–—‐]", "-", text)).replace(",", ".")
    with suppress(ValueError):
        if (number := float(re.sub(r"^\((.*)\)$", r"-\1", text))) in (-1, 0, 1):
            return int(number)
    raise BadLine(line, f"the label is {value!r}. Write -1, 0 or 1, or leave it empty.")
