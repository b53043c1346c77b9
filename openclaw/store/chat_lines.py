"""Stored turns as chat JSON Lines, in the message shape of OpenAI's API."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime

from openclaw.records import Json, Message
from openclaw.store import Store, serial
from openclaw.store.shard_format import ROWS_PER_BATCH
from openclaw.store.stored import StoredTurn


def chat_lines(store: Store, session_id: str | None = None) -> Iterator[bytes]:
    """One line for each turn that is stored by now, in commit order. Few are in memory at a time."""
    seq, last = 0, store.ledger.value("SELECT max(seq) FROM turns")
    only, session = ("", []) if session_id is None else ("AND session_id = ?", [session_id])
    query = f"SELECT seq, turn_id FROM turns WHERE seq > ? AND seq <= ? {only} AND turn_id NOT IN doomed"
    while page := store.ledger.execute(
        f"{query} ORDER BY seq LIMIT ?", seq, last, *session, ROWS_PER_BATCH
    ).fetchall():
        seq = page[-1]["seq"]
        for stored in store.turns.stored([row["turn_id"] for row in page]):
            yield serial.dumps(_line(stored)) + b"\n"


def _line(stored: StoredTurn) -> Json:
    turn = stored.turn
    return {
        "messages": [_on_the_wire(message) for message in [*turn.messages, turn.reply]],
        "tools": turn.tools,
        "turn_id": turn.turn_id,
        "session_id": turn.session_id,
        "turn_index": turn.turn_index,
        "parent_id": turn.parent_id,
        "created_at": datetime.fromtimestamp(turn.created_at, UTC).isoformat(),
        "model": turn.model,
        "policy_version": turn.policy_version,
        "finish_reason": turn.finish_reason,
        "next_state": stored.next_state and asdict(stored.next_state),
        "verdict": stored.verdict and asdict(stored.verdict),
        "state": stored.state,
        "reason": stored.reason or None,
        "superseded": stored.superseded,
    }


def _on_the_wire(message: Message) -> Json:
    """Chat templates take a call's arguments as an object, and OpenAI's API as JSON text."""
    calls = [
        {
            **call,
            "function": {
                **call["function"],
                "arguments": serial.dumps(call["function"]["arguments"]).decode(),
            },
        }
        for call in message.get("tool_calls", [])
    ]
    return {**message, "tool_calls": calls} if calls else {**message}
