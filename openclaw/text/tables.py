"""Read records from JSON Lines, JSON or CSV, as editors and spreadsheets save them."""

import csv
import difflib
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from openclaw.text.files import BadLine

_JSON_FILLER = re.compile(r"(?:[\s,\[\]\ufeff\x1a]|(?:#|//).*)*")
"""What may stand between objects: the punctuation of an array, comments, and the marks of joined files."""

_Row = tuple[int, Iterable[tuple[str, Any]]]
"""The line on which a record starts, and its values by their names as written."""


@dataclass(frozen=True)
class Columns:
    """The columns that a kind of file has, and how the names in a file are matched to them."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names that a column goes by, for a file that lacks the proper one."""

    def name(self, written: str) -> str:
        """`Next State`, `next-state` and `nextState` all mean `next_state`."""
        letters = re.sub(r"[\W_]", "", written).lower()
        known = (*self.required, *self.optional, *self.aliases)
        return next((name for name in known if name.replace("_", "") == letters), letters)

    def pick(self, line: int, values: Iterable[tuple[str, Any]], unit: str = "line") -> dict[str, Any]:
        """One record, keyed by the proper column names. Raises `BadLine` if a required value is missing."""
        fields: dict[str, Any] = {}
        for written, value in values:
            if (name := self.name(written)) in (*self.required, *self.optional) and name in fields:
                raise BadLine(line, f"{name} is given twice.", unit)
            fields[name] = value
        for alias, name in self.aliases.items():
            if alias in fields:
                fields.setdefault(name, fields[alias])
        if missing := [name for name in self.required if fields.get(name) is None]:
            raise BadLine(line, f"no {' and no '.join(missing)}.", unit)
        for name in self.optional:
            if name not in fields and (near := self._near_miss(name, fields)):
                raise BadLine(line, f"is {near} meant as {name}? Rename it to that, or remove it.", unit)
        return fields

    def _near_miss(self, name: str, given: Iterable[str]) -> str | None:
        """An unknown column such as `lable` or `gold_label`. Ignoring it would silently change the result."""
        unknown = [each for each in given if each not in (*self.required, *self.optional, *self.aliases)]
        ending = name.rpartition("_")[2]
        near = [each for each in unknown if each.removesuffix("s").endswith(ending)]
        near += difflib.get_close_matches(name.replace("_", ""), unknown, cutoff=0.8)
        return near[0] if near else None


def read_rows(text: str, columns: Columns) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record, with the line on which it starts. Tells the format from the content. Raises `BadLine`."""
    is_json = text.startswith("{", _skip_filler(text, 0))
    for line, values in _json_rows(text) if is_json else table_rows(text, columns):
        yield line, columns.pick(line, values)


def _skip_filler(text: str, position: int) -> int:
    filler = _JSON_FILLER.match(text, position)
    return filler.end() if filler else position


def _json_rows(text: str) -> Iterator[_Row]:
    for line, value in json_values(text):
        if not isinstance(value, dict):
            raise BadLine(line, "expected a JSON object.")
        yield line, value.items()


def json_values(text: str, position: int = 0) -> Iterator[tuple[int, Any]]:
    """Consecutive JSON values with their lines, which covers JSON Lines, an array and indented objects."""
    decoder = json.JSONDecoder(strict=False)
    line, start, end = 1, 0, position
    while (end := _skip_filler(text, end)) < len(text):
        line, start = line + text.count("\n", start, end), end
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise BadLine(line, f"this is not JSON ({error.msg}: line {error.lineno}).") from None
        yield line, value


def table_rows(text: str, columns: Columns) -> Iterator[_Row]:
    """The rows under the header of a CSV file, with any usual delimiter."""
    if not text.strip():
        return
    lines = io.StringIO(text).readlines()
    above, delimiter, header = _find_header(lines, columns)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    reader = _reader(lines[above + 1 :], delimiter)
    line = above + 2
    try:
        for cells in reader:
            filled = [cell for cell in cells if cell.strip(" \t\xa0\x1a")]
            is_comment = len(filled) == 1 and cells[0].startswith("#")
            if filled and not is_comment and [*map(columns.name, cells)] != header:
                _check_width(line, cells, header, delimiter)
                yield line, zip(header, cells, strict=False)
            line = above + 2 + reader.line_num
    except csv.Error:
        raise BadLine(line, 'a quote is out of place. Inside a quoted value, write " as "".') from None


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _find_header(lines: list[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The first line that names the columns, under whichever delimiter makes it do so."""
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                names = [*map(columns.name, next(_reader([line], delimiter)))]
                if set(columns.required) <= {columns.aliases.get(name, name) for name in names}:
                    return index, delimiter, names
    expected = ", ".join((*columns.required, *columns.optional))
    raise BadLine(1, f"expected JSON Lines, or a header row with the columns {expected}.")


def _check_width(line: int, cells: list[str], header: list[str], delimiter: str) -> None:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise BadLine(line, f"more values than columns. Put a value that holds {delimiter!r} in quotes.")
