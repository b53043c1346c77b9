"""Sessions: they number their turns, and their end settles the turns that nobody answered."""

import time

from openclaw.records import MALFORMED_CALL, UNJUDGED, TurnState
from openclaw.store.ledger import Ledger
from openclaw.store.replies import Replies
from openclaw.store.turns import Turns


class Sessions:
    def __init__(self, ledger: Ledger, turns: Turns) -> None:
        self._ledger = ledger
        self._turns = turns
        self.replies = Replies(ledger, turns)

    def next_index(self, session_id: str) -> int:
        """Open the session if need be and number its next turn, in the transaction that captures it."""
        now = time.time()
        (turns,) = self._ledger.execute(
            "INSERT INTO sessions (session_id, created_at, last_seen, turns) VALUES (?, ?, ?, 1)"
            " ON CONFLICT DO UPDATE SET last_seen = excluded.last_seen, turns = turns + 1, closed_at = NULL"
            " RETURNING turns",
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
                "UPDATE sessions SET closed_at = ? WHERE session_id = ?", time.time(), session_id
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
