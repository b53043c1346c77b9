"""The formats of chat logs. Each is known by its records, whatever the file is called."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from openclaw.history.conversations import Conversation
from openclaw.history.formats import chatgpt, claude, claude_code, codex, messages, openclaw

_RECORDS_TRIED = 50


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Any], bool]
    read: Callable[[Iterable[Any]], Iterator[Conversation | None]]
    """Gives None for a record that should have been a conversation."""


CLAUDE = Format("claude", claude.recognises, claude.read)
MESSAGES = Format("messages", messages.recognises, messages.read)
_FORMATS = (
    Format("chatgpt", chatgpt.recognises, chatgpt.read),
    CLAUDE,
    Format("codex", codex.recognises, codex.read),
    Format("openclaw", openclaw.recognises, openclaw.read),
    MESSAGES,
    Format("claude-code", claude_code.recognises, claude_code.read),
)


def format_of(records: Iterable[Any]) -> Format | None:
    first = islice(records, _RECORDS_TRIED)
    return next((each for record in first for each in _FORMATS if each.recognises(record)), None)
