"""A conversation branches wherever the person edited a message, went back, or asked for another reply."""

from collections.abc import Mapping
from typing import Any

from openclaw.history.conversations import Message, Skip, left_out


class Tree:
    """For logs in which a parent comes before its children, and the last message is on the branch."""

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._parents: list[int] = []
        self._messages: list[Message | None] = []

    def add(self, node_id: str, parent_id: str | None, message: Message | None) -> None:
        """A parent of None makes a root. A node whose parent is unknown follows the one before it."""
        place = len(self._parents)
        self._parents.append(-1 if parent_id is None else self._places.get(parent_id, place - 1))
        self._messages.append(message)
        if node_id:
            self._places[node_id] = place

    def messages(self) -> list[Message]:
        branch, at = [], max((at for at, message in enumerate(self._messages) if message), default=-1)
        while at >= 0:
            branch.append(at)
            at = self._parents[at]
        return on_branch(dict(enumerate(self._messages)), branch[::-1])


def on_branch(messages: Mapping[Any, Message | None], branch: list[Any]) -> list[Message]:
    """The messages under the keys of `branch`, and then a mark for each of the person's that is not."""
    others = [messages[key] for key in messages.keys() - branch]
    marks = [left_out(each.skip or Skip.ABANDONED) for each in others if each and each.role == "user"]
    return [*filter(None, (messages[key] for key in branch)), *marks]
