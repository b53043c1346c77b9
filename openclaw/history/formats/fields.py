"""Read the fields of records that no schema vouches for. A field of the wrong type counts as missing."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from openclaw.history.conversations import Message, Skip, left_out
from openclaw.text.unicode import well_formed

_TEXT_BLOCKS = ("", "text", "input_text", "output_text", "audio_transcription", "voice_note")
_LATEST_SECOND = 1e10
"""In the year 2286. A larger number counts milliseconds."""


def field(record: Any, *path: str) -> Any:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return record


def string(record: Any, *path: str) -> str:
    value = field(record, *path)
    return well_formed(value) if isinstance(value, str) else ""


def entries(record: Any, *path: str) -> list[Any]:
    value = field(record, *path)
    return value if isinstance(value, list) else []


def moment(value: Any) -> float | None:
    """Seconds since 1970, from an ISO date or a number of seconds or milliseconds."""
    with suppress(ValueError, OverflowError):
        if isinstance(value, str):
            is_number = re.fullmatch(r"\d{9,}(?:\.\d*)?", value)
            value = float(value) if is_number else datetime.fromisoformat(value).timestamp()
        if isinstance(value, int | float | Decimal) and 0 < (number := float(value)) < 1000 * _LATEST_SECOND:
            return number if number < _LATEST_SECOND else number / 1000
    return None


def text_of(content: Any) -> str:
    """A string, or the text among a list of blocks, without images, thoughts, calls and results."""
    parts = []
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, str):
            parts.append(well_formed(block))
        elif (string(block, "type") or string(block, "content_type")).lower() in _TEXT_BLOCKS:
            parts.append(string(block, "text"))
    return "\n\n".join(filter(None, parts))


def spoken(role: Literal["user", "assistant"], content: Any, time: Any, message_id: str = "") -> Message:
    """Some ids are short, so it takes the time too to know a message again."""
    text, at = text_of(content), moment(time)
    if role == "user" and not text and any(field(each, "type") == "tool_result" for each in entries(content)):
        return left_out(Skip.TOOL)
    return Message(role, text, at, f"{message_id} {at:.3f}" if message_id and at else None)
