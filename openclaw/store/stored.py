"""Read turns wherever they are, in the ledger or in a shard, with what has become of them."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from openclaw.records import JudgedTurn, NextState, Turn, TurnState, Verdict
from openclaw.store import serial
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lineage import superseded
from openclaw.store.shards import Shards

_TURNS = "SELECT * FROM turns LEFT JOIN unsealed USING (turn_id)"


@dataclass(frozen=True, slots=True)
class StoredTurn:
    turn: Turn
    next_state: NextState | None
    verdict: Verdict | None
    state: TurnState
    reason: str
    """Why it is excluded, or will be once it is sealed."""
    version: str | None
    """The last version that learned from it."""
    superseded: bool
    """The client retried it, edited it away or rolled it back."""


class View:
    """Takes rows and compressed files at one moment, and unpacks them once nobody has to wait for it."""

    def __init__(self, ledger: Ledger, shards: Shards) -> None:
        self._ledger = ledger
        self._shards = shards
        self._rows: list[sqlite3.Row] = []
        self._superseded: set[str] = set()
        self._files: dict[str, bytes] = {}

    @contextmanager
    def opening(self, *, writing: bool = False) -> Iterator[None]:
        """The moment. Add to the view inside it."""
        with self._shards.unchanging():
            with self._ledger.transaction() if writing else self._ledger.snapshot():
                yield
            self._files = self._shards.fetch(row["shard"] for row in self._rows if row["turn"] is None)

    def add_session(self, session_id: str) -> None:
        rows = self._ledger.execute(f"{_TURNS} WHERE session_id = ? ORDER BY seq", session_id).fetchall()
        self._rows += rows
        self._superseded |= superseded(rows)

    def add_turns(self, turn_ids: Sequence[str]) -> None:
        query = f"{_TURNS} WHERE turn_id {AMONG}"
        rows = self._ledger.execute(query, serial.array(turn_ids)).fetchall()
        self._rows += rows
        for session_id in {row["session_id"] for row in rows}:
            query = "SELECT turn_id, parent_id, asked FROM turns WHERE session_id = ? ORDER BY seq"
            self._superseded |= superseded(self._ledger.execute(query, session_id).fetchall())

    def read(self) -> list[StoredTurn]:
        from openclaw.store.shard_format import decode  # late, as in `shards`

        wanted = {row["turn_id"] for row in self._rows if row["turn"] is None}
        sealed = {row.turn.turn_id: row for file in self._files.values() for row in decode(file, wanted)}
        return [
            self._stored(row, sealed.get(row["turn_id"]))
            for row in self._rows
            if row["turn"] is not None or row["turn_id"] in sealed
        ]

    def _stored(self, row: sqlite3.Row, sealed: JudgedTurn | None) -> StoredTurn:
        outcome = TurnState(row["state"]), row["reason"], row["version"], row["turn_id"] in self._superseded
        if sealed:
            return StoredTurn(sealed.turn, sealed.next_state, sealed.verdict, *outcome)
        verdict = serial.loads(row["verdict"])
        return StoredTurn(
            serial.to_turn(serial.loads(row["turn"])),
            serial.to_next_state(serial.loads(row["next_state"])),
            verdict and serial.to_verdict(verdict),
            *outcome,
        )
