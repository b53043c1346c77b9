"""Read labelled cases from JSON Lines or CSV, as editors and spreadsheets save them."""

import json
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openclaw.errors import UserError
from openclaw.records import Json, NextRole, NextState
from openclaw.rowfile import Columns, read_rows
from openclaw.scoring.case import Case
from openclaw.surrogates import well_formed
from openclaw.textfile import BadLine, read_text, reading

_COLUMNS = Columns(
    required=("request", "reply", "next_state"),
    optional=("next_role", "label"),
    aliases={"role": "next_role"}
    | dict.fromkeys(("expected", "gold", "reward", "score", "verdict"), "label"),
)
_ROLES: dict[str, NextRole] = {"": "user", "user": "user", "tool": "tool"}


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
        cases = [_case(line, fields) for line, fields in read_rows(text, _COLUMNS)]
    if not cases:
        raise UserError(f"{path} holds no cases.")
    return cases


def _case(line: int, fields: Json) -> LabelledCase:
    case = Case(_text(fields["request"]), _text(fields["reply"]), _next_state(line, fields))
    if not (case.reply or case.next_state.text):
        raise BadLine(line, "reply and next_state are both empty. Remove this line if it is not a case.")
    return LabelledCase(line, case, _label(line, fields.get("label")))


def _next_state(line: int, fields: Json) -> NextState:
    """A tool's result must never pass for a person's words, so a role in an unknown column is refused."""
    said, written = fields["next_state"], _text(fields.get("next_role"))
    match said:
        case {"role": "user" | "tool" as own, "text": text} | {
            "role": "user" | "tool" as own,
            "content": text,
        }:
            said, written = text, written or own
    if (role := _ROLES.get(written.lower())) is None:
        raise BadLine(line, f"next_role is {written!r}. Write user or tool.")
    for name, value in fields.items():
        if not written and name not in _COLUMNS.required and _text(value).lower() == "tool":
            raise BadLine(line, f"{name} is 'tool'. If that is who gave next_state, call it next_role.")
    return NextState(role, _text(said))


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
