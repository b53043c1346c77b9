"""A message's content in any of the three APIs, as the text that the model reads."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator

from openclaw.gateway.request import UNREAD
from openclaw.gateway.wire.base import Many, Shape
from openclaw.store.serial import dumps

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_MEDIUM = re.compile("image|audio|video|file|document")
_TEXT_DATA = re.compile(r"data:(?:text/[^,;]{1,100}|application/json)(?:;[^,;]{1,100})?;base64,")


class Part(Shape):
    type: str = "text"
    text: str = ""
    refusal: str = ""
    tool_name: str = ""
    source: Any = None
    content: Any = None
    file: Any = None
    file_data: Any = None
    """These four are where the APIs put an attachment. One of an unknown shape is no error."""


def _as_parts(content: Any) -> Any:
    if isinstance(content, str | dict):
        content = [content]
    if not isinstance(content, list):
        return content
    return list(map(_as_part, content))


def _as_part(part: Any) -> Any:
    """An object that is no part, such as a tool's result that nobody serialised, is read as its JSON."""
    if isinstance(part, dict) and part and "type" not in part and "text" not in part:
        if len(part) == 1 and _MEDIUM.match(kind := next(iter(part))):
            return {**part, "type": kind}
        part = dumps(part).decode()
    return {"type": "text", "text": part} if isinstance(part, str) else part


AsParts = BeforeValidator(_as_parts)
Content = Annotated[Many[Part], AsParts]


def text_of(parts: Iterable[Part]) -> str:
    """Each part that holds no text becomes a line that says so, and the model can tell the person."""
    return "\n".join(filter(None, map(_text, parts)))


def said_in(parts: Iterable[Part]) -> str:
    """The text of an earlier reply. Other parts leave no trace, or it would not match the one we served."""
    return text_of(part for part in parts if part.type in _TEXT_PARTS)


def _text(part: Part) -> str:
    if part.type in _TEXT_PARTS:
        return part.text or part.refusal
    if part.type == "tool_reference":  # what a search for tools found, and the model is shown them all
        return f"The tool {part.tool_name} is available."
    if document := _attached_text(part):  # in a tag that keeps it from counting as the person's words
        return "<document>\n{}\n</document>".format(document.replace("</document>", "</ document>"))
    medium = _MEDIUM.search(part.type)
    return f"[{medium[0] if medium else 'attachment'} {UNREAD}]"


def _attached_text(part: Part) -> str | None:
    """The text of a plain document, a search result or a text file that came with the request."""
    match part:
        case Part(type="document", source={"type": "text", "data": str(text)}):
            return text
        case (
            Part(type="document", source={"content": list(blocks)})
            | Part(type="search_result", content=list(blocks))
        ):
            texts = [block.get("text") if isinstance(block, dict) else None for block in blocks]
            return "\n".join(text if isinstance(text, str) else f"[attachment {UNREAD}]" for text in texts)
        case Part(file={"file_data": str(url)}) | Part(file_data=str(url)) if start := _TEXT_DATA.match(url):
            with suppress(ValueError):
                return base64.b64decode(url[start.end() :]).decode()
    return None
