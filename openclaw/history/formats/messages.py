"""Messages with a `role` and a `content`: one to a record, or a conversation's under `messages`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from openclaw.history.conversations import Conversation, Message, Skip, left_out
from openclaw.history.formats.fields import entries, field, moment, spoken, string

_IDS = ("conversation_id", "session_id", "chat_id", "conversation", "session")
_TIMES = ("created_at", "timestamp", "create_time")
_PEOPLE = ("user", "human")


def recognises(record: Any) -> bool:
    return any(_role(each) and "content" in each for each in _listed(record) or [record])


def read(records: Iterable[Any]) -> Iterator[Conversation | None]:
    for conversation_id, run in groupby(records, lambda each: _id(each) if _role(each) else None):
        if conversation_id is not None:
            yield Conversation(conversation_id, filter(None, map(_message, run)))
        else:
            yield from (_whole(record) if recognises(record) else None for record in run)


def _whole(record: Any) -> Conversation:
    messages = filter(None, map(_message, _listed(record)))
    return Conversation(_id(record, "id"), messages, string(record, "title"), moment(_time(record)))


def _listed(record: Any) -> list[Any]:
    return entries(record) or entries(record, "messages")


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
