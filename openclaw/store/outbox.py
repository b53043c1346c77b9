"""The turns that have yet to be sent to RL-Insight. A restart or a long outage loses none of them."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from openclaw.store import Store, serial

TURNS_PER_PUSH = 32
"""A longer session goes in parts, which bounds memory and the size of a request."""
TRAINING_PATIENCE_S = 600.0
"""How long after its end a session waits for a live trainer to take its ready turns."""
SERIES_LIFETIME_S = 600.0
MAX_SERIES = 3000

_SINCE = "insight_since"
_WAITING = "state IN ('open', 'judging', 'sealing')"


class Series(NamedTuple):
    """A gauge whose value is 1: its labels are the message."""

    name: str
    labels: dict[str, str]


class Outbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._ledger = store.ledger

    def open(self, now: float) -> None:
        """Queue every turn from `now` on, unless already open. What was said before is never sent."""
        if self._store.health.note(_SINCE) is None:
            self._store.health.set_note(_SINCE, now)

    def close(self) -> None:
        if self._store.health.note(_SINCE) is not None:
            self._store.health.set_note(_SINCE, None)

    def due(self, limit: int) -> list[str]:
        """The ended sessions that have turns to send and every verdict in, oldest first."""
        training = self._store.processes.is_held("trainer") and not self._store.versions.is_paused()
        rows = self._ledger.execute(
            "SELECT session_id FROM turns INDEXED BY turns_unpushed JOIN sessions USING (session_id)"
            " WHERE NOT pushed AND turns.created_at >= ? AND closed_at IS NOT NULL"
            " AND turn_id NOT IN pending_deletion GROUP BY session_id"
            f" HAVING NOT max({_WAITING} OR (state = 'ready' AND ? AND closed_at > ?))"
            " ORDER BY min(seq) LIMIT ?",
            self._store.health.note(_SINCE),
            training,
            time.time() - TRAINING_PATIENCE_S,
            limit,
        )
        return [session_id for (session_id,) in rows]

    def next_part(self, session_id: str) -> list[str]:
        """The ids of the turns to send next. One that has resumed the session since `due` is left."""
        rows = self._ledger.execute(
            "SELECT turn_id FROM turns WHERE session_id = ? AND NOT pushed AND +created_at >= ?"
            f" AND NOT {_WAITING} AND turn_id NOT IN pending_deletion ORDER BY seq LIMIT ?",
            session_id,
            self._store.health.note(_SINCE),
            TURNS_PER_PUSH,
        )
        return [turn_id for (turn_id,) in rows]

    def mark_pushed(self, turn_ids: Sequence[str], series: Iterable[Series]) -> None:
        now = time.time()
        with self._ledger.transaction():
            for turn_id in turn_ids:
                self._ledger.execute("UPDATE turns SET pushed = 1 WHERE turn_id = ?", turn_id)
            for name, labels in series:
                self._ledger.execute(
                    "REPLACE INTO insight_series VALUES (?, ?, ?)", name, serial.dumps(labels).decode(), now
                )
            self._ledger.execute(
                "DELETE FROM insight_series WHERE at < ?"
                " OR at <= (SELECT at FROM insight_series ORDER BY at DESC LIMIT 1 OFFSET ?)",
                now - SERIES_LIFETIME_S,
                MAX_SERIES,
            )

    def series(self) -> list[Series]:
        rows = self._ledger.execute(
            "SELECT name, labels FROM insight_series WHERE at >= ?", time.time() - SERIES_LIFETIME_S
        )
        return [Series(name, serial.loads(labels)) for name, labels in rows]
