"""The formats of chat logs. Each is known by its records, whatever the file is called.

What each was checked against:

- ChatGPT: a published conversation of March 2026, and the notes on the format in convoviz
  (https://github.com/mohamed-chs/convoviz). No whole real export.
- Claude: a published schema of a real export of October 2026, and convoviz's notes. No whole real export.
- Claude Code: a log that 2.1.358 wrote, and public samples of queued messages.
- Codex: a log that 0.177.3 wrote, `rollout/src/policy.rs` in its source, and public samples of subagents and
  forks.
- OpenClaw: a database that 2026.9.6 wrote, and its package's source and docs for archives and groups.
"""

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
