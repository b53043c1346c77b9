"""Everything under `data_dir`. The stages meet here and at the engine, and nowhere else."""

import sqlite3
from pathlib import Path

from filelock import FileLock

from openclaw.errors import UserError
from openclaw.store.health import Health
from openclaw.store.ledger import Ledger
from openclaw.store.runtime import Runtime
from openclaw.store.sessions import Sessions
from openclaw.store.shards import Shards
from openclaw.store.turns import Turns
from openclaw.store.versions import Versions

STORE_ERRORS = (sqlite3.Error, OSError)
"""What a full, locked or failing disk raises."""


class Store:
    """Opens `data_dir`, and creates it if need be. Safe to share between threads and processes."""

    def __init__(self, data_dir: Path, *, durable: bool = True) -> None:
        self.data_dir = data_dir
        try:
            for folder in (*reversed(data_dir.parents), data_dir):  # the demo's lies within your own
                if not folder.is_dir():
                    folder.mkdir(mode=0o700, exist_ok=True)
            if not any(data_dir.iterdir()):
                data_dir.chmod(0o700)
            for name in ("shards", "versions", "logs", "run"):
                (data_dir / name).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot use {data_dir} as data_dir: {error.strerror}.") from error
        with FileLock(data_dir / "run" / "migration.lock"):
            self.ledger = Ledger(self.ledger_path(data_dir), durable=durable)
        self.runtime = Runtime(data_dir / "run")
        self.health = Health(self.ledger)
        self.shards = Shards(data_dir / "shards", self.ledger, self.health, data_dir / "run" / "shards.lock")
        self.turns = Turns(self.ledger, self.shards)
        self.sessions = Sessions(self.ledger, self.shards, self.turns)
        self.versions = Versions(data_dir / "versions", self.ledger, self.health, self.turns)

    @staticmethod
    def ledger_path(data_dir: Path) -> Path:
        return data_dir / "ledger.sqlite"

    @classmethod
    def exists(cls, data_dir: Path) -> bool:
        """Whether anything has run there. Unlike opening it, asking creates nothing."""
        return cls.ledger_path(data_dir).is_file()

    def check_model(self, name: str) -> None:
        """Ids and adapters mean nothing to another model, so a `data_dir` that holds any keeps to its own."""
        bound = self.health.note("model")
        if bound not in (None, name) and (self.turns.counts().captured or self.versions.all(1)):
            raise UserError(
                f"{self.data_dir} holds turns or versions of {bound}, not {name}. "
                f"Set model.name={bound}, or another data_dir."
            )

    def bind_model(self, name: str) -> None:
        with self.ledger.transaction():
            self.check_model(name)
            self.health.set_note("model", name)
