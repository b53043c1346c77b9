"""How turns relate: which replace one another, and which repeat another's words in their prompt."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from openclaw.records import Turn
from openclaw.store import serial


@dataclass(frozen=True, slots=True)
class Lineage:
    """Digests of a conversation. They find a chat that goes on after its session has expired."""

    follows: bytes | None
    """Up to the last stored reply in its history. Those after it may have been cut short, or never ours."""
    reaches: bytes | None
    """Up to its own reply."""


UNKNOWN = Lineage(None, None)


def asked(turn: Turn) -> bytes:
    """A digest that a turn shares with its retries: the person's words and their depth in the chat."""
    return serial.digest([turn.request, sum(message["role"] == "assistant" for message in turn.messages)])


def superseded(session: Sequence[sqlite3.Row]) -> set[str]:
    """Of one session's turns, in commit order, those that the client retried, edited away or rolled back.

    Turns form trees by their parents, and first turns that ask the same are one tree. In each, the client has
    kept the latest turn and those that lead to it.
    """
    parents = {row["turn_id"]: row["parent_id"] for row in session}
    tree: dict[str, object] = {}
    for row in session:
        tree[row["turn_id"]] = (
            tree.get(row["parent_id"]) or row["parent_id"] or row["asked"] or row["turn_id"]
        )
    for turn_id in {root: turn_id for turn_id, root in tree.items()}.values():
        while turn_id in parents:
            turn_id = parents.pop(turn_id)
    return set(parents)
