"""Sessions: they number their turns, and their end settles the turns that nobody answered."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from openclaw.records import MALFORMED_CALL, UNJUDGED, Turn
from openclaw.store import serial
from openclaw.store.forks import Forks
from openclaw.store.ledger import Ledger
from openclaw.store.lineage import asked
from openclaw.store.replies import Replies
from openclaw.store.turns import Turns


@dataclass(frozen=True, slots=True)
class Session:
    session_id: str
    created_at: float
    last_seen: float
    turns: int
    closed_at: float | None


class Sessions:
    def __init__(self, ledger: Ledger, turns: Turns) -> None:
        self._ledger = ledger
        self._turns = turns
        self.replies = Replies(ledger, turns)
        self.forks = Forks(ledger)

    def get(self, session_id: str) -> Session | None:
        row = self._ledger.execute(
            "SELECT session_id, created_at, last_seen, turns, closed_at FROM sessions WHERE session_id = ?",
            session_id,
        ).fetchone()
        return None if row is None else Session(*row)

    def first_reached(self, conversations: Iterable[bytes]) -> bytes | None:
        """The first of these digests that a stored turn `reaches`."""
        found: bytes | None = self._ledger.value(  # one query, however long the conversation is
            "WITH RECURSIVE at (start) AS"
            " (SELECT 1 UNION ALL SELECT start + ?2 FROM at WHERE start + ?2 <= length(?1))"
            " SELECT reaches FROM at CROSS JOIN turns ON reaches = substr(?1, start, ?2) LIMIT 1",
            b"".join(conversations),
            serial.DIGEST_BYTES,
        )
        return found

    def forget_count(self) -> int:
        """How often `forget` has erased something."""
        return int(self._ledger.value("SELECT max(number) FROM forgotten") or 0)

    def forgotten_since(self, count: int, turn: Turn, follows: bytes | None) -> bool:
        """Whether this turn's session, or what it continues, was forgotten after `forget_count` gave that."""
        if self.forget_count() <= count:
            return False
        query = "SELECT 1 FROM forgotten WHERE session = ? AND number > ?"
        kept = "SELECT 1 FROM turns WHERE {} = ? AND turn_id NOT IN pending_deletion"
        return bool(self._ledger.value(query, serial.digest(turn.session_id), count)) or any(
            value and not self._ledger.value(kept.format(column), value)
            for column, value in (("turn_id", turn.parent_id), ("reaches", follows))
        )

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
        """Put off the expiry of a live session."""
        self._ledger.execute(
            "UPDATE sessions SET last_seen = ? WHERE session_id = ?", time.time(), session_id
        )

    def latest_turn(self, name: str) -> str | None:
        """Of the session of that name, or of the sessions that share it as their cache key."""
        turn_id: str | None = self._ledger.value(
            "SELECT turn_id FROM turns WHERE session_id = ?1"
            " OR turn_id IN (SELECT turn_id FROM replies WHERE scope = ?1) ORDER BY +seq DESC LIMIT 1",
            name,
        )
        return turn_id

    def under_key(self, key: str, turn: Turn) -> str:
        """The session of a turn that opens a chat under a cache key, which other chats may share.

        A retry joins its first try. The first chat is named after the key, and any other keeps its own id.
        """
        retried = self._ledger.value(
            "SELECT turns.session_id FROM replies JOIN turns USING (turn_id) WHERE scope = ? AND asked = ?"
            " AND NOT EXISTS (SELECT 1 FROM turns AS other"
            " WHERE other.session_id = turns.session_id AND next_role IS NOT NULL) AND ended = 0",
            key,
            asked(turn),
        )
        return str(retried or (turn.session_id if self.get(key) else key))

    def close(self, session_id: str) -> None:
        """End a session, and seal the turns that nobody answered as unjudged."""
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
                self._turns.end_unanswered(turn_id, verdict)
            self.replies.end(session_id)

    def expire(self, idle_s: float) -> None:
        """End the sessions that have had no main turn for `idle_s`."""
        query = "SELECT session_id FROM sessions WHERE closed_at IS NULL AND last_seen < ? LIMIT 256"
        cutoff = time.time() - idle_s
        while self._ledger.value(query, cutoff) is not None:
            with self._ledger.transaction():
                for (session_id,) in self._ledger.execute(query, cutoff).fetchall():
                    self.replies.contest_twins(session_id)
                    self.close(session_id)
