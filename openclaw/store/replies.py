"""The replies of open sessions, as digests, so that linking survives a restart and costs no memory."""

from dataclasses import dataclass

from openclaw.records import MALFORMED_CALL, NextState, Turn
from openclaw.store.ledger import Ledger
from openclaw.store.turns import Turns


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

    def like(self, mark: Mark, scope: str | None) -> list[ServedReply]:
        """The replies that `mark` may stand for, oldest first, in one scope or in all.

        Those that share only its content, which may be thousands, are left out if there is a closer one.
        """
        closest = self._where(
            scope, "(digest = ? AND trail = ?) OR call_id = ?", mark.digest, mark.trail, mark.call_id
        )
        return closest or self._where(scope, "digest = ?", mark.digest)

    def answer(self, turn_id: str, next_state: NextState) -> None:
        """Give an open turn its next state. A tool call that could not be read needs no judge."""
        with self._ledger.transaction():
            if self._turns.attach_next_state(turn_id, next_state) and self.is_faulty(turn_id):
                self._turns.record_verdict(turn_id, MALFORMED_CALL)

    def is_faulty(self, turn_id: str) -> bool:
        return bool(self._ledger.value("SELECT faulty FROM replies WHERE turn_id = ?", turn_id))

    def contest_twins(self, session_id: str) -> None:
        """An expired chat may yet come back, and its feedback must not go to another that looks the same."""
        self._ledger.execute(
            "UPDATE replies SET contested = 1 WHERE contested = 0"
            " AND (digest, trail) IN (SELECT digest, trail FROM replies WHERE session_id = ?)",
            session_id,
        )

    def forget(self, session_id: str) -> None:
        self._ledger.execute("DELETE FROM replies WHERE session_id = ?", session_id)

    def _where(self, scope: str | None, condition: str, *values: object) -> list[ServedReply]:
        if scope is not None:
            condition, values = f"({condition}) AND scope = ?", (*values, scope)
        return [
            ServedReply(
                row["turn_id"],
                row["session_id"],
                Mark(row["digest"], row["trail"], row["call_id"]),
                bool(row["contested"]),
            )
            for row in self._ledger.execute(f"SELECT * FROM replies WHERE {condition} ORDER BY +seq", *values)
        ]
