"""Claude Code's session log: a line for each message, and many more for its own bookkeeping."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from openclaw.history.conversations import Conversation, Message, Skip, left_out
from openclaw.history.formats.branches import Tree
from openclaw.history.formats.fields import field, spoken, string


def recognises(record: Any) -> bool:
    is_message = field(record, "type") in ("user", "assistant") and field(record, "message", "role")
    return bool(is_message or (string(record, "type") and string(record, "sessionId")))


def read(records: Iterable[Any]) -> Iterator[Conversation | None]:
    """A resumed session's file may begin with the lines of the one before it, under that one's id."""
    for session_id, lines in groupby(filter(recognises, records), lambda line: string(line, "sessionId")):
        tree, aside, title = Tree(), [], ""
        for line in lines:
            title = string(line, "customTitle") or title or string(line, "aiTitle")
            message = _message(line)
            if not line.get("isSidechain"):
                parent = string(line, "parentUuid") or string(line, "logicalParentUuid")
                tree.add(string(line, "uuid"), parent, message)
            elif message and message.role == "user":
                aside.append(left_out(message.skip or Skip.SUBAGENT))
        yield Conversation(session_id, [*tree.messages(), *aside], title)


def _message(line: Any) -> Message | None:
    role, content, marks = line["type"], field(line, "message", "content"), line
    if field(line, "attachment", "type") == "queued_command":  # typed while the model was working
        role, content, marks = "user", line["attachment"].get("prompt"), line["attachment"]
    if role not in ("user", "assistant"):
        return None
    if role == "user" and (reason := _not_typed(marks)):
        return left_out(reason)
    return spoken(role, content, line.get("timestamp"), string(line, "uuid"))


def _not_typed(marks: dict[str, Any]) -> Skip | None:
    origin = field(marks, "origin", "kind")
    if marks.get("isCompactSummary"):
        return Skip.SUMMARY
    if marks.get("toolUseResult"):
        return Skip.TOOL
    if "peer" in (origin, marks.get("turnOrigin")):
        return Skip.SUBAGENT
    is_typed = origin in (None, "human") and marks.get("commandMode") in (None, "prompt")
    return None if is_typed and not marks.get("isMeta") else Skip.CLIENT
