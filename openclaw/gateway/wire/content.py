"""A message's content in any of the three APIs, as the text that the model reads."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator

from openclaw.gateway.request import UNREAD
from openclaw.gateway.wire.base import Many, Shape

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_MEDIUM = re.compile("image|audio|video|file|document")


class Part(Shape):
    type: str = "text"
    text: str = ""
    refusal: str = ""
    tool_name: str = ""


def _as_parts(content: Any) -> Any:
    if isinstance(content, str | dict):
        content = [content]
    if not isinstance(content, list):
        return content
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]


AsParts = BeforeValidator(_as_parts)
Content = Annotated[Many[Part], AsParts]


def text_of(parts: Iterable[Part]) -> str:
    """Each part that is not text becomes a line that says so, and the model can tell the person."""
    return "\n".join(filter(None, map(_text, parts)))


def said_in(parts: Iterable[Part]) -> str:
    """The text of an earlier reply. Other parts leave no trace, or it would not match the one we served."""
    return text_of(part for part in parts if part.type in _TEXT_PARTS)


def _text(part: Part) -> str:
    if part.type in _TEXT_PARTS:
        return part.text or part.refusal
    if part.type == "tool_reference":  # what a search for tools found, and the model is shown them all
        return f"The tool {part.tool_name} is available."
    medium = _MEDIUM.search(part.type)
    return f"[{medium[0] if medium else 'attachment'} {UNREAD}]"
