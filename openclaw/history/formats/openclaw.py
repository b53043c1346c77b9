"""OpenClaw's transcripts: a `session` header and then a tree of events, in JSON Lines or in its database."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from openclaw.history.conversations import Conversation, Message, Skip, left_out
from openclaw.history.formats.branches import Tree
from openclaw.history.formats.fields import field, spoken, string, text_of

_BY_THE_CLIENT = re.compile(
    r"(?m)^(?:\[[^\]\n]{1,60}\] )?(?:A new session was started via /|Read HEARTBEAT\.md|\[System Message\])"
)
_BY_A_MODEL = re.compile(r"\[Subagent Context\]|\[Inter-session message\]")
_STARTS_A_SUBAGENT = "[Subagent Context] You are running as a subagent"
_IN_A_GROUP = re.compile(r'"is_group_chat": true|\[Chat messages since your last reply')


def recognises(record: Any) -> bool:
    event = _event(record)
    is_message = field(event, "type") == "message" and field(event, "message", "role")
    return bool(is_message or _is_header(event))


def read(records: Iterable[Any]) -> Iterator[Conversation | None]:
    session = _Session({})
    for event in map(_event, records):
        if _is_header(event):
            yield session.conversation()
            session = _Session(event)
        elif string(event, "type"):
            session.add(event)
    yield session.conversation()


class _Session:
    def __init__(self, header: Any) -> None:
        """Only the database has the header's `window`, which says what kind of session it is."""
        window = header.get("window")
        key = set(string(window, "session_key").split(":")[2:])
        self._id, self._title, self._tree = string(header, "id"), string(window, "display_name"), Tree()
        self._is_group = field(window, "chat_type") in ("group", "channel") or bool(
            key & {"group", "channel"}
        )
        self._skip = Skip.SUBAGENT if "subagent" in key or field(window, "spawned_by") else None
        if {"cron", "hook"} & {*key, string(window, "session_key").partition(":")[0]}:
            self._skip = Skip.BACKGROUND

    def add(self, event: Any) -> None:
        self._tree.add(string(event, "id"), string(event, "parentId"), self._message(event))

    def conversation(self) -> Conversation:
        return Conversation(self._id, self._tree.messages(), self._title, skip=self._skip)

    def _message(self, event: Any) -> Message | None:
        if event["type"] in ("compaction", "branch_summary"):
            return left_out(Skip.SUMMARY)
        if event["type"] == "custom_message":
            return left_out(Skip.CLIENT)
        message = event.get("message") if event["type"] == "message" else None
        if (role := field(message, "role")) == "toolResult":
            return left_out(Skip.TOOL)
        if role == "user" and (reason := self._not_the_owners(message)):
            return left_out(reason)
        if role not in ("user", "assistant"):
            return None
        return spoken(role, field(message, "content"), event.get("timestamp"), string(event, "id"))

    def _not_the_owners(self, message: Any) -> Skip | None:
        """In a file, only a message's text gives away that the whole session is a group's or a subagent's."""
        text, origin = text_of(message.get("content")), field(message, "provenance", "kind")
        self._is_group |= bool(_IN_A_GROUP.search(text))
        if _STARTS_A_SUBAGENT in text:
            self._skip = Skip.SUBAGENT
        if origin == "inter_session" or _BY_A_MODEL.search(text):
            return Skip.SUBAGENT
        if origin == "internal_system" or message.get("display") is False or _BY_THE_CLIENT.search(text):
            return Skip.CLIENT
        is_owner = field(message, "__openclaw", "senderIsOwner")
        return Skip.SOMEBODY_ELSE if is_owner is False or (self._is_group and not is_owner) else None


def _is_header(event: Any) -> bool:
    return field(event, "type") == "session" and bool(string(event, "id"))


def _event(record: Any) -> Any:
    """A cold archive has the database's rows, each with its event as text."""
    if field(record, "kind") == "event":
        with suppress(ValueError):
            return json.loads(string(record, "row", "event_json"))
    return record
