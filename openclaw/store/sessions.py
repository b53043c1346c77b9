"""Sessions: they number their turns, and their end settles the turns that nobody answered."""

import time
from dataclasses import dataclass

from openclaw.records import MALFORMED_CALL, UNJUDGED, TurnState
from openclaw.store import serial
from openclaw.store.ledger import Ledger
from openclaw.store.replies import Replies
from openclaw.store.shards import Shards
from openclaw.store.stored import StoredTurn, View
from openclaw.store.turns import Turns


@dataclass(frozen=True, slots=True)
class Session:
    session_id: str
    created_at: float
    last_seen: float
    turns: int
    closed_at: float | None


class Sessions:
    def __init__(self, ledger: Ledger, shards: Shards, turns: Turns) -> None:
        self._ledger = ledger
        self._shards = shards
        self._turns = turns
        self.replies = Replies(ledger, turns)

    def get(self, session_id: str) -> Session | None:
        row = self._ledger.execute(
            "SELECT session_id, created_at, last_seen, turns, closed_at FROM sessions WHERE session_id = ?",
            session_id,
        ).fetchone()
        return None if row is None else Session(*row)

    def turns(self, session_id: str) -> list[StoredTurn]:
        """In commit order, sealed or not, as they all were at one moment."""
        view = View(self._ledger, self._shards)
        with view.opening():
            view.add_session(session_id)
        return view.read()

    def close_and_read(self, session_id: str) -> list[StoredTurn]:
        """`close` and `turns`, with nothing in between."""
        view = View(self._ledger, self._shards)
        with view.opening(writing=True):
            self.close(session_id)
            view.add_session(session_id)
        return view.read()

    def forgotten_since(self, session_id: str, moment: float) -> bool:
        query = "SELECT 1 FROM forgotten WHERE session = ? AND at >= ?"
        return bool(self._ledger.value(query, serial.digest(session_id), moment))

    def next_index(self, session_id: str) -> int:
        """Open the session if need be and number its next turn, in the transaction that captures it."""
        now = time.time()
        (turns,) = self._ledger.execute(
            "INSERT INTO sessions (session_id, created_at, last_seen, turns) VALUES (?, ?, ?, 1)"
            " ON CONFLICT DO UPDATE SET last_seen = excluded.last_seen, turns = turns + 1, closed_at = NULL"
            " RETURNING turns + erased",
            session_id,
            now,
            now,
        ).fetchall()[0]
        return int(turns) - 1

    def touch(self, session_id: str) -> None:
        """Put off the expiry of an open session."""
        self._ledger.execute(
            "UPDATE sessions SET last_seen = ? WHERE session_id = ?", time.time(), session_id
        )

    def latest_turn(self, session_id: str) -> str | None:
        turn_id: str | None = self._ledger.value(
            "SELECT turn_id FROM turns WHERE session_id = ? ORDER BY seq DESC LIMIT 1", session_id
        )
        return turn_id

    def close(self, session_id: str) -> None:
        with self._ledger.transaction():
            self._ledger.execute(
                "UPDATE sessions SET closed_at = coalesce(closed_at, ?) WHERE session_id = ?",
                time.time(),
                session_id,
            )
            for (turn_id,) in self._ledger.execute(
                "SELECT turn_id FROM turns WHERE session_id = ? AND +state = 'open'", session_id
            ).fetchall():
                verdict = MALFORMED_CALL if self.replies.is_faulty(turn_id) else UNJUDGED
                self._turns.record_verdict(turn_id, verdict, expected=TurnState.OPEN)
            self.replies.forget(session_id)

    def expire(self, idle_s: float) -> None:
        query = "SELECT session_id FROM sessions WHERE closed_at IS NULL AND last_seen < ? LIMIT 256"
        cutoff = time.time() - idle_s
        while self._ledger.value(query, cutoff) is not None:
            with self._ledger.transaction():
                for (session_id,) in self._ledger.execute(query, cutoff).fetchall():
                    self.replies.contest_twins(session_id)
                    self.close(session_id)
