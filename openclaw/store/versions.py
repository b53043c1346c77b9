"""The version registry: immutable adapter folders, and the pointer to the one being served."""

import secrets
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from openclaw.records import BASE, JudgedTurn, Version
from openclaw.store import serial
from openclaw.store.files import commit_path
from openclaw.store.health import Health
from openclaw.store.ledger import Ledger
from openclaw.store.turns import Turns

FORMAT_VERSION = 1

_CURRENT = "current_version"
_CANDIDATE = "candidate_version"


class Versions:
    def __init__(self, folder: Path, ledger: Ledger, health: Health, turns: Turns) -> None:
        self._folder = folder
        self._ledger = ledger
        self._health = health
        self._turns = turns

    def current(self) -> str:
        return str(self._health.note(_CURRENT) or BASE)

    def candidate(self) -> str | None:
        """The version that the trainer is writing or checking, if any."""
        name: str | None = self._health.note(_CANDIDATE)
        return name

    def get(self, name: str) -> Version | None:
        row = self._ledger.execute("SELECT * FROM versions WHERE name = ?", name).fetchone()
        return None if row is None else _version(row)

    def all(self) -> list[Version]:
        return [_version(row) for row in self._ledger.execute("SELECT * FROM versions ORDER BY rowid")]

    def depth(self, name: str) -> int:
        version = self.get(name)
        return 0 if version is None else version.depth

    def folder(self, name: str) -> Path:
        return self._folder / name

    @contextmanager
    def write_candidate(self, parent: str) -> Iterator[tuple[str, Path]]:
        """A new name, unique across machines, and a folder to fill, which gets that name on the way out."""
        self.discard_candidate()
        name = f"v{self.depth(parent) + 1}-{secrets.token_hex(5)}"
        self._health.set_note(_CANDIDATE, name)
        draft = self._draft(name)
        draft.mkdir()
        yield name, draft
        manifest = {"format_version": FORMAT_VERSION, "name": name, "parent": parent}
        (draft / "version.json").write_bytes(serial.dumps(manifest | {"model": self._health.note("model")}))
        commit_path(draft, self.folder(name))

    def discard_candidate(self) -> None:
        """Remove a candidate that was rejected, or that a dead trainer left."""
        if name := self.candidate():
            shutil.rmtree(self._draft(name), ignore_errors=True)
            shutil.rmtree(self.folder(name), ignore_errors=True)
            self._health.set_note(_CANDIDATE, None)

    def publish(self, version: Version, turns: Sequence[JudgedTurn]) -> None:
        """The commit point of a step: the version, the pointer and the data position move together."""
        with self._ledger.transaction():
            self._ledger.execute(
                "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)",
                version.name,
                version.parent,
                version.depth,
                version.created_at,
                version.method,
                version.turns,
                serial.dumps(version.metrics).decode(),
            )
            self._turns.mark_trained(turns, version.name)
            self._health.set_note(_CURRENT, version.name)
            self._health.set_note(_CANDIDATE, None)

    def _draft(self, name: str) -> Path:
        return self._folder / f".{name}.tmp"


def _version(row: sqlite3.Row) -> Version:
    return Version(**dict(row) | {"metrics": serial.loads(row["metrics"])})
