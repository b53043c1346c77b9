"""Forks: replies from which several requests have gone on with different words, and their branches."""

from dataclasses import dataclass, field

from openclaw.records import Source
from openclaw.store.ledger import Ledger

_MOST_OPEN = 4
"""How many of a session's latest forks are looked at. One that the chat has left is never settled."""


@dataclass(slots=True)
class Branch:
    """A turn that continues a reply, and all that descend from it."""

    turn_ids: list[str] = field(default_factory=list)
    """In commit order."""
    spoken_on: bool = False
    """One of its replies was answered in words."""
    rated: bool = False
    """The person sent feedback on one of its replies, so they saw it."""


class Forks:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def is_answered(self, turn_id: str) -> bool:
        return bool(self._ledger.value("SELECT next_role FROM turns WHERE turn_id = ?", turn_id))

    def opening_of(self, turn_id: str) -> tuple[str, str | None]:
        """The turn that began the run of tool calls which this one ends, and that turn's parent."""
        opening, parent_id = self._ledger.execute(
            "WITH RECURSIVE run AS (SELECT turn_id, parent_id, seq FROM turns WHERE turn_id = ?"
            " UNION ALL SELECT turns.turn_id, turns.parent_id, turns.seq FROM run CROSS JOIN turns"
            " ON turns.turn_id = run.parent_id AND next_role = 'tool')"
            " SELECT turn_id, parent_id FROM run ORDER BY seq LIMIT 1",
            turn_id,
        ).fetchone() or (turn_id, None)
        return opening, parent_id

    def is_open(self, turn_id: str) -> bool:
        return bool(self._ledger.value("SELECT forked FROM turns WHERE turn_id = ?", turn_id))

    def set_open(self, turn_id: str, is_open: bool) -> None:
        """A fork is open until the chat goes on from one of its branches."""
        self._ledger.execute("UPDATE turns SET forked = ? WHERE turn_id = ?", is_open, turn_id)

    def open_before(self, turn_id: str) -> list[str]:
        """The open forks that came before this turn in its session, latest first."""
        rows = self._ledger.execute(
            "SELECT fork.turn_id FROM turns CROSS JOIN turns AS fork INDEXED BY turns_forked"
            " ON fork.session_id = turns.session_id AND fork.seq < turns.seq AND fork.forked"
            " WHERE turns.turn_id = ? ORDER BY fork.seq DESC LIMIT ?",
            turn_id,
            _MOST_OPEN,
        )
        return [fork for (fork,) in rows.fetchall()]

    def branches(self, turn_id: str) -> list[Branch]:
        """Of this turn, in its session, oldest first."""
        branches: list[Branch] = []
        branch_of: dict[str, Branch] = {}
        for later, parent_id, next_role, rated in self._ledger.execute(
            "SELECT later.turn_id, later.parent_id, later.next_role,"
            " EXISTS (SELECT 1 FROM feedback WHERE turn_id = later.turn_id AND source = ?)"
            " FROM turns CROSS JOIN turns AS later ON later.session_id = turns.session_id"
            " AND later.seq > turns.seq WHERE turns.turn_id = ? ORDER BY later.seq",
            Source.FEEDBACK,
            turn_id,
        ):
            if parent_id == turn_id:
                branches.append(Branch())
            if branch := branches[-1] if parent_id == turn_id else branch_of.get(parent_id):
                branch_of[later] = branch
                branch.turn_ids.append(later)
                branch.spoken_on |= next_role == "user"
                branch.rated |= bool(rated)
        return branches
