"""ChatGPT's data export: each conversation is a `mapping` of nodes, which name their parents."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from openclaw.history.conversations import Conversation, Message, Skip, left_out
from openclaw.history.formats.branches import on_branch
from openclaw.history.formats.fields import field, moment, spoken, string

_FENCED = re.compile(r"```(.*)```", re.DOTALL)
_PREAMBLE = re.compile(r"(?m)^(?:Follow the instructions below naturally|All the following instructions).*")


def recognises(record: Any) -> bool:
    return isinstance(field(record, "mapping"), dict) and any(
        isinstance(node, dict) and "message" in node for node in record["mapping"].values()
    )


def read(records: Iterable[Any]) -> Iterator[Conversation | None]:
    for record in records:
        yield _conversation(record) if isinstance(field(record, "mapping"), dict) else None


def _conversation(record: Any) -> Conversation:
    nodes = {key: field(node, "message") for key, node in record["mapping"].items()}
    branch = _branch(record["mapping"], string(record, "current_node"))
    instructions = [found for key in branch if (found := _instructions(nodes[key]))]
    return Conversation(
        string(record, "conversation_id") or string(record, "id"),
        on_branch({key: _message(message) for key, message in nodes.items()}, branch),
        string(record, "title"),
        moment(record.get("create_time")),
        instructions=instructions[-1] if instructions else (),
    )


def _branch(mapping: dict[str, Any], leaf: str) -> list[str]:
    """The way to the node that the person saw last, or else to the newest leaf."""
    if leaf not in mapping:
        parents = {string(node, "parent") for node in mapping.values()}
        times = {key: moment(field(node, "message", "create_time")) or 0 for key, node in mapping.items()}
        leaf = max(
            (key for key in reversed(mapping) if key not in parents), key=times.__getitem__, default=""
        )
    branch: dict[str, None] = {}
    while leaf in mapping and leaf not in branch:
        branch[leaf] = None
        leaf = string(mapping[leaf], "parent")
    return list(reversed(branch))


def _message(message: Any) -> Message | None:
    role, parts = field(message, "author", "role"), field(message, "content", "parts")
    if role == "tool":
        return left_out(Skip.TOOL)
    if role not in ("user", "assistant") or _instructions(message):
        return None
    is_hidden = (
        field(message, "metadata", "is_visually_hidden_from_conversation")
        or field(message, "content", "content_type") not in (None, "text", "multimodal_text")
        or field(message, "recipient") not in (None, "all")
    )
    if is_hidden:
        return left_out(Skip.HIDDEN) if role == "user" else None
    if role == "user" and _came_with_a_link(message):
        return left_out(Skip.SOMEBODY_ELSE)
    return spoken(role, parts, message.get("create_time"), string(message, "id"))


def _came_with_a_link(message: Any) -> bool:
    """Whether it is from a shared conversation, which the person went on with."""
    return bool(field(message, "metadata", "shared_conversation_id"))


def _instructions(message: Any) -> list[str]:
    """As the person wrote them, or else cut out of the prompt that ChatGPT made of them."""
    written = field(message, "metadata", "user_context_message_data")
    texts = [string(written, key) for key in ("about_model_message", "about_user_message")]
    if not any(texts):
        prompts = [string(message, "content", key) for key in ("user_instructions", "user_profile")]
        texts = [_PREAMBLE.sub("", inner[1] if (inner := _FENCED.search(each)) else each) for each in prompts]
    return [] if _came_with_a_link(message) else [text.strip() for text in texts if text.strip()]
