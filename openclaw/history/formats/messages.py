"""Messages with a `role` and a `content`: one to a record, or a conversation's under `messages`."""

from collections.abc import Iterable, Iterator
from typing import Any

from openclaw.history.conversations import Conversation, Message, Skip, left_out
from openclaw.history.formats.fields import entries, field, moment, spoken, string

_IDS = [
    name + ending for ending in ("_id", "Id", "") for name in ("conversation", "session", "chat", "thread")
]
_TIMES = ("created_at", "createdAt", "timestamp", "create_time", "time", "date")
_PEOPLE = ("user", "human")
_MOST_HELD = 5000
"""Messages. Beyond that, the conversation that has been silent longest is taken to have ended."""


def recognises(record: Any) -> bool:
    return any(_role(each) and "content" in each for each in _listed(record) or [record])


def read(records: Iterable[Any]) -> Iterator[Conversation | None]:
    """The lines of several conversations may alternate."""
    unfinished: dict[str, list[Message]] = {}
    held = 0
    for record in records:
        if not _role(record):
            yield _whole(record) if recognises(record) else None
        elif message := _message(record):
            conversation_id = _id(record)
            unfinished[conversation_id] = unfinished.pop(conversation_id, [])
            unfinished[conversation_id].append(message)
            if (held := held + 1) > _MOST_HELD:
                oldest = next(iter(unfinished))
                held -= len(unfinished[oldest])
                yield Conversation(oldest, unfinished.pop(oldest))
    yield from (Conversation(*each) for each in unfinished.items())


def _whole(record: Any) -> Conversation:
    messages = [*filter(None, map(_message, _listed(record)))]
    return Conversation(_id(record, "id"), messages, string(record, "title"), moment(_time(record)))


def _listed(record: Any) -> list[Any]:
    return entries(record) or entries(record, "messages") or entries(record, "conversation")


def _role(record: Any) -> str:
    return string(record, "role").strip().lower()


def _id(record: Any, *more: str) -> str:
    values = (field(record, key) for key in (*_IDS, *more))
    return next((string(str(value)) for value in values if isinstance(value, str | int)), "")


def _time(record: Any) -> Any:
    return next(filter(None, (field(record, key) for key in _TIMES)), None)


def _message(record: Any) -> Message | None:
    if (role := _role(record)) in ("tool", "function"):
        return left_out(Skip.TOOL)
    if role in ("system", "developer"):
        return None
    if role not in (*_PEOPLE, "assistant"):
        return left_out(Skip.UNKNOWN_ROLE)
    return spoken("user" if role in _PEOPLE else "assistant", record.get("content"), _time(record))
