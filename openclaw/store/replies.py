"""Served replies, as digests, so that linking survives a restart and costs no memory.

Those of a live session are all kept. When it ends, only those that nobody has answered stay.
"""

from dataclasses import dataclass

from openclaw.records import MALFORMED_CALL, NextState, Turn
from openclaw.store import serial
from openclaw.store.ledger import Ledger
from openclaw.store.turns import Turns

_ENDED_MATCHES = 64
"""How many of the latest replies of ended sessions are compared with a history."""


@dataclass(frozen=True, slots=True)
class Mark:
    """What a reply is recognised by when it comes back in a history."""

    digest: bytes
    trail: bytes
    """The digests of the steps that led to it, end to end."""
    call_id: str | None
    """The id of its first tool call."""


@dataclass(frozen=True, slots=True)
class ServedReply:
    """A stored reply that a request's history may hold."""

    turn_id: str
    session_id: str
    mark: Mark
    contested: bool
    """A session that has since expired got the same reply after the same steps."""


class Replies:
    def __init__(self, ledger: Ledger, turns: Turns) -> None:
        self._ledger = ledger
        self._turns = turns

    def remember(self, turn: Turn, scope: str, mark: Mark) -> None:
        """Call it in the transaction that captures the turn."""
        self._ledger.execute(
            "INSERT INTO replies (turn_id, session_id, scope, digest, trail, call_id, faulty)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            turn.turn_id,
            turn.session_id,
            scope,
            mark.digest,
            mark.trail,
            mark.call_id,
            turn.malformed_call,
        )

    def like(self, mark: Mark, scope: str | None, *, ended: bool) -> list[ServedReply]:
        """The live or the ended replies that `mark` may stand for, oldest first, in one scope or in all.

        Those that share only its content, which may be thousands, are left out if there is a closer one.
        """
        same = "(digest = ? AND trail = ?) OR call_id = ?", mark.digest, mark.trail, mark.call_id
        closest = self._where(scope, *same, ended=ended)
        if ended:
            known = {reply.turn_id for reply in closest}
            closest = [reply for reply in self._reaching(mark, scope) if reply.turn_id not in known] + closest
        return closest or self._where(scope, "digest = ?", mark.digest, ended=ended)

    def served_among(self, digests: list[bytes]) -> list[bytes]:
        """Those that some reply has, in the same order."""
        query = "SELECT 1 FROM replies WHERE digest = ?"
        return [digest for digest in digests if self._ledger.value(query, digest)]

    def latest(self, count: int) -> dict[str, str]:
        """The session of each of the last replies, by turn."""
        rows = self._ledger.execute(
            "SELECT turn_id, session_id FROM replies ORDER BY seq DESC LIMIT ?", count
        )
        return {row["turn_id"]: row["session_id"] for row in rows}

    def answer(self, turn_id: str, next_state: NextState) -> bool:
        """Give a turn its next state, if it takes it. A tool call that could not be read needs no judge."""
        taken = self._turns.attach_next_state(turn_id, next_state)
        if taken and self.is_faulty(turn_id):
            self._turns.record_verdict(turn_id, MALFORMED_CALL)
        return taken

    def is_faulty(self, turn_id: str) -> bool:
        return bool(self._ledger.value("SELECT faulty FROM replies WHERE turn_id = ?", turn_id))

    def contest_twins(self, session_id: str) -> None:
        """Mark live replies that equal one of this expiring session's, since feedback may mean either."""
        self._ledger.execute(
            "UPDATE replies SET contested = 1 WHERE ended = 0 AND +session_id != ?1"
            " AND (digest, trail) IN (SELECT digest, trail FROM replies WHERE session_id = ?1)",
            session_id,
        )

    def end(self, session_id: str) -> None:
        """Keep only those replies of an ended session that nobody has answered."""
        self._ledger.execute(
            "DELETE FROM replies WHERE session_id = ?"
            " AND (SELECT next_role FROM turns WHERE turn_id = replies.turn_id) IS NOT NULL",
            session_id,
        )
        self._ledger.execute("UPDATE replies SET ended = 1 WHERE session_id = ?", session_id)

    def _where(self, scope: str | None, condition: str, *values: object, ended: bool) -> list[ServedReply]:
        order = "+seq" if " OR " in condition else "seq"  # the index of one digest is in this order already
        if scope is not None:
            condition, values = f"({condition}) AND scope = ?", (*values, scope)
        rows = self._ledger.execute(
            f"SELECT * FROM replies WHERE ({condition}) AND ended = ? ORDER BY {order} DESC LIMIT ?",
            *values,
            ended,
            _ENDED_MATCHES if ended else -1,
        ).fetchall()
        return [
            ServedReply(
                row["turn_id"],
                row["session_id"],
                Mark(row["digest"], row["trail"], row["call_id"]),
                bool(row["contested"]),
            )
            for row in reversed(rows)
        ]

    def _reaching(self, mark: Mark, scope: str | None) -> list[ServedReply]:
        """The turns that end exactly this conversation. Every turn keeps that digest, answered or not."""
        rows = self._ledger.execute(
            "SELECT turn_id, session_id FROM turns WHERE reaches = ?1"
            " AND +session_id = coalesce(?2, session_id) ORDER BY seq DESC LIMIT ?3",
            serial.digest(mark.trail + mark.digest),
            scope,
            _ENDED_MATCHES,
        ).fetchall()
        return [ServedReply(turn_id, session_id, mark, False) for turn_id, session_id in reversed(rows)]
