"""Which version serves, which one a rollback goes to, and which the person has taken back.

Promotions form a stack. Going back marks the versions that are left behind as taken back, and no later
rollback stops at one of those. Call the methods that write inside a transaction.

With v1, v2 and v3 trained in turn, these serve:

- `rollback`, `rollback`: v2, then v1.
- `promote v1`, `rollback`, `rollback`: v1; v3, since the promotion was the last change; then v2.
- `promote v2`, `rollback`: v2, then v1. Promoting the version that a rollback would go to is that rollback.
- `rollback v1`, `rollback`: v1, then the base.
"""

import sqlite3
from collections.abc import Iterator
from itertools import takewhile

from openclaw.records import BASE
from openclaw.store import serial
from openclaw.store.ledger import AMONG, Ledger


class Promotions:
    """The table of promotions, whose last row is the version that serves."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def current(self) -> str:
        return str(self._ledger.value("SELECT version FROM promotions ORDER BY seq DESC LIMIT 1") or BASE)

    def latest(self, limit: int) -> list[str]:
        """The versions that began to serve, oldest first."""
        rows = self._ledger.execute("SELECT version FROM promotions ORDER BY seq DESC LIMIT ?", limit)
        return [name for (name,) in rows][::-1]

    def previous(self) -> str | None:
        """What a rollback goes to."""
        stack = self._stack()
        if (top := next(stack, None)) and top["undoable"]:
            return str(next(stack)["version"])
        return next(self.earlier(), None)

    def earlier(self) -> Iterator[str]:
        """Where one rollback after another would go, down to the base."""
        seen = {self.current()}
        for entry in self._stack():
            if not entry["taken_back"] and entry["version"] not in seen:
                seen.add(entry["version"])
                yield entry["version"]
        if BASE not in seen:
            yield BASE

    def advance(self, name: str, at: float) -> None:
        """Serve a new child of the current version."""
        self._push(name, at)

    def promote(self, name: str, at: float, *, undoable: bool = True) -> None:
        """Serve any version. To choose an ancestor, or one that served earlier, takes back what came since.

        A slip of that kind is `undoable` by a rollback. Promoting the very version that a rollback would go
        to is that rollback, so the next one goes further back.
        """
        if name == self.current():
            return
        if name == self.previous():
            self.roll_back(name, at)
        elif name in self._lineage(self.current()) or name in self.earlier():
            self._go_back(name, at, undoable)
        else:
            self._push(name, at)
            self._reinstate(name)

    def roll_back(self, name: str, at: float) -> None:
        if name == self.current():
            return
        stack = self._stack()
        if (top := next(stack, None)) and top["undoable"] and (undone := next(stack))["version"] == name:
            self._ledger.execute("UPDATE versions SET taken_back = NULL WHERE taken_back = ?", top["seq"])
            self._ledger.execute(
                "INSERT INTO promotions (at, version, below) VALUES (?, ?, ?)", at, name, undone["below"]
            )
        else:
            self._go_back(name, at, undoable=False)

    def retreat(self, name: str, at: float) -> None:
        """Go back to an ancestor for good, so that no rollback returns to what came after it."""
        self._go_back(name, at, undoable=False)

    def go_on_from(self, seq: int | None, at: float) -> None:
        """For a change of model: make the stack what it was after that promotion, or else the base alone."""
        was = self._ledger.execute("SELECT version, below FROM promotions WHERE seq = ?", seq).fetchone()
        if was or self.latest(1):
            query = "INSERT INTO promotions (at, version, below) VALUES (?, ?, ?)"
            self._ledger.execute(query, at, *(was or (BASE, None)))

    def _go_back(self, name: str, at: float, undoable: bool) -> None:
        earlier = list(self.earlier())
        passed = takewhile(name.__ne__, earlier) if name in earlier else ()
        left = self._lineage(self.current()).union(passed) - self._lineage(name)
        self._ledger.execute(
            f"UPDATE versions SET taken_back = ? WHERE name {AMONG} AND taken_back IS NULL",
            self._push(name, at, undoable),
            serial.array(left),
        )
        self._reinstate(name)

    def _reinstate(self, name: str) -> None:
        query = f"UPDATE versions SET taken_back = NULL WHERE name {AMONG}"
        self._ledger.execute(query, serial.array(self._lineage(name)))

    def _push(self, name: str, at: float, undoable: bool = False) -> int | None:
        return self._ledger.execute(
            "INSERT INTO promotions (at, version, below, undoable)"
            " VALUES (?, ?, (SELECT max(seq) FROM promotions), ?)",
            at,
            name,
            undoable,
        ).lastrowid

    def _stack(self) -> Iterator[sqlite3.Row]:
        """From the top down."""
        query = (
            "SELECT seq, version, below, undoable, taken_back FROM promotions"
            " LEFT JOIN versions ON name = version WHERE seq = ?"
        )
        seq = self._ledger.value("SELECT max(seq) FROM promotions")
        while entry := self._ledger.execute(query, seq).fetchone():
            yield entry
            seq = entry["below"]

    def _lineage(self, name: str) -> set[str]:
        """A version and its ancestors."""
        rows = self._ledger.execute(
            "WITH RECURSIVE line (name) AS (SELECT ? UNION"
            " SELECT parent FROM versions JOIN line USING (name)) SELECT name FROM line",
            name,
        )
        return {BASE, *(ancestor for (ancestor,) in rows)}
