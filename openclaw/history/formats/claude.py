"""Claude's data export: each conversation has `chat_messages`, which name their parents in newer exports."""

from collections.abc import Iterable, Iterator
from typing import Any

from openclaw.history.conversations import Conversation, Message
from openclaw.history.formats.branches import Tree
from openclaw.history.formats.fields import entries, field, moment, spoken, string

_ROOT = "00000000-0000-4000-8000-000000000000"


def recognises(record: Any) -> bool:
    return isinstance(field(record, "chat_messages"), list)


def read(records: Iterable[Any]) -> Iterator[Conversation | None]:
    for record in records:
        yield _conversation(record) if recognises(record) else None


def _conversation(record: Any) -> Conversation:
    messages, tree = entries(record, "chat_messages"), Tree()
    if all(moment(field(each, "created_at")) for each in messages):
        messages = sorted(messages, key=lambda each: moment(each["created_at"]) or 0)
    for each in messages:
        parent = string(each, "parent_message_uuid")
        tree.add(string(each, "uuid"), None if parent == _ROOT else parent, _message(each))
    return Conversation(
        string(record, "uuid"),
        tree.messages(),
        string(record, "name"),
        moment(record.get("created_at")),
        account=string(record, "account", "uuid"),
    )


def _message(message: Any) -> Message | None:
    """`text` is all that old exports have. In newer ones it flattens blocks that nobody typed."""
    if (sender := field(message, "sender")) not in ("human", "user", "assistant"):
        return None
    content, time = message.get("content") or message.get("text"), message.get("created_at")
    return spoken("assistant" if sender == "assistant" else "user", content, time, string(message, "uuid"))
