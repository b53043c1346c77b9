"""Codex's rollout: the items that the model saw, and beside them the events that the person saw.

Only the events tell typed words from injected ones, so the items are read only in a log that has none.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal

from openclaw.history.conversations import Conversation, Message, Skip, left_out
from openclaw.history.formats.fields import field, spoken, string

_ROLES: dict[str, Literal["user", "assistant"]] = {
    "user_message": "user",
    "agent_message": "assistant",
    "UserMessage": "user",
    "AgentMessage": "assistant",
}


def recognises(record: Any) -> bool:
    kinds = ("session_meta", "response_item", "event_msg")
    return field(record, "type") in kinds and isinstance(record.get("payload"), dict)


def read(records: Iterable[Any]) -> Iterator[Conversation | None]:
    metas: list[Any] = []
    events: list[Message] = []
    items: list[Message] = []
    marks: list[Message] = []
    has_events = False
    for record in filter(recognises, records):
        payload, time = record["payload"], record.get("timestamp")
        if record["type"] == "session_meta":
            metas.append(payload)
        elif payload.get("type") == "thread_rolled_back":
            marks += _roll_back(events, payload.get("num_turns"))
        elif record["type"] == "event_msg" and (event := _event(payload, time)):
            # A fork copies its origin's lines, with that one's `session_meta` and with new times.
            origin = string(metas[-1], "id") if metas else ""
            place = string(payload, "item", "id") or len(events)
            events.append(replace(event, identity=f"{origin} {place}") if origin else event)
            has_events |= event.role == "user"
        elif payload.get("type") == "message" and payload.get("role") in ("user", "assistant"):
            items.append(spoken(payload["role"], payload.get("content"), time))
        elif string(payload, "type").endswith("call_output"):
            marks.append(left_out(Skip.TOOL))
    meta, messages = metas[0] if metas else None, events if has_events else items
    yield Conversation(string(meta, "id"), [*messages, *marks], skip=_unattended(meta))


def _event(payload: Any, time: Any) -> Message | None:
    item = payload.get("item") if payload.get("type") == "item_completed" else payload
    role = _ROLES.get(string(item, "type"))
    return spoken(role, item.get("content") or item.get("message"), time) if role else None


def _roll_back(events: list[Message], turns: Any) -> list[Message]:
    """Remove the last turns, and return a mark for each."""
    marks: list[Message] = []
    while events and isinstance(turns, int) and len(marks) < turns:
        if events.pop().role == "user":
            marks.append(left_out(Skip.ABANDONED))
    return marks


def _unattended(meta: Any) -> Skip | None:
    """Why no person spoke in this thread."""
    source, started_by = field(meta, "source"), field(meta, "thread_source")
    if field(source, "subagent") or source == "mcp" or started_by == "subagent":
        return Skip.SUBAGENT
    is_own = field(source, "internal") or started_by in ("automation", "memory_consolidation")
    return Skip.BACKGROUND if is_own else None
