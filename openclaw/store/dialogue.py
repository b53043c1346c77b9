"""What was said in a turn, as a transcript shows it and as a search finds it."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from openclaw.records import Message
from openclaw.store import serial
from openclaw.store.reading import Words

if TYPE_CHECKING:
    from openclaw.text.client_rules import ClientRules

THOUGHT = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)


def said_before(words: Words, stored: Collection[str], *, opens: bool) -> list[Message]:
    """All that lies between the last stored reply and this turn's, without what a client added.

    `stored` has the replies that it may follow, and `opens` says that there is none before it. A reply in
    between was stopped, or came from elsewhere. If the history has no known start, only its end is new.
    """
    recent, known = words.recent, set(map(squeezed, stored))
    replies = [at for at, message in enumerate(recent) if message["role"] == "assistant"]
    ends = [at for at in replies if squeezed(recent[at]["content"]) in known or not _is_text(recent[at])]
    if not ends and not (opens and (not replies or replies[0] > 0)):
        ends = replies
    start = max(ends, default=-1) + 1
    said = [own for at in range(start, len(recent)) if (own := _own(recent[at], at, words))["content"]]
    return said or [Message(role="user", content=words.request)]


def squeezed(text: str) -> str:
    """Without reasoning and white space, which clients change when they send a reply back."""
    return "".join(THOUGHT.sub("", text).split())


def flattened(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """A tool call's arguments as paths and texts: a string as it is, and any other value as exact JSON."""
    if isinstance(value, dict) and (value or not path):
        for key, item in value.items():
            yield from flattened(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and any(isinstance(item, str | dict | list) for item in value):
        for index, item in enumerate(value):
            yield from flattened(item, f"{path}[{index}]")
    else:
        yield path, value if isinstance(value, str) and value else serial.dumps(value).decode()


def _is_text(reply: Message) -> bool:
    return bool(reply["content"].strip()) and not reply.get("tool_calls")


def _own(message: Message, at: int, words: Words) -> Message:
    """The message as its author wrote it. A client's own is left empty."""
    if message["role"] != "user":
        return Message(role=message["role"], content=message["content"])
    if at == words.request_at:
        return Message(role="user", content=words.request)
    from openclaw.text.client_rules import attributed, split_summary  # late: few turns need the patterns

    own = attributed(split_summary(message["content"], _rules())[1], _rules())
    follows_request = words.request_at is None or at > words.request_at
    return Message(role="user", content="") if follows_request and own["role"] == "user" else own


@cache
def _rules() -> "ClientRules":
    from openclaw.text.client_rules import ClientRules

    return ClientRules.load()
