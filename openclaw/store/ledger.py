"""The SQLite ledger: everything that changes, shared by all the stages."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from openclaw.errors import UserError

MIGRATIONS = [Path(__file__).with_name("schema") / "1"]
"""The scripts in folder `n`, in order, take a ledger to format `n`. A released script is never edited."""

AMONG = "IN (SELECT value FROM json_each(?))"
"""Takes `serial.array(values)` as its parameter, however many there are."""


class Ledger:
    """One connection for each thread, in WAL mode, so that readers never wait for a writer."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        """Without `durable`, a commit survives any crash of ours, though not a loss of power."""
        self._path = path
        self._durable = durable
        self._local = threading.local()
        with suppress(OSError):  # it exists, or else SQLite says what is wrong
            path.touch(0o600, exist_ok=False)  # the write-ahead log takes the same mode
        try:
            self._migrate()
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError) and "locked" in str(error):
                raise
            raise UserError(f"Cannot open the ledger {path}: {error}.") from error

    def execute(self, sql: str, *parameters: Any) -> sqlite3.Cursor:
        return self._connection().execute(sql, parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection().executemany(sql, rows)

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(sql, *parameters).fetchone()
        return None if row is None else row[0]

    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing. Inside another transaction it becomes part of that one."""
        return self._begun("IMMEDIATE")

    def snapshot(self) -> AbstractContextManager[None]:
        """For reading only: every query sees the same moment, and no writer waits."""
        return self._begun("DEFERRED")

    def durably(self) -> AbstractContextManager[None]:
        """Commits in this block always survive a loss of power. Enter it before the transaction."""
        return self._pragma("synchronous", "FULL")

    def scrub(self, patience_s: float) -> None:
        """Leave no deleted byte in the files. `secure_delete` misses those that a page kept when it split."""
        with self._pragma("temp_store", "MEMORY"):
            self.execute("VACUUM")
        deadline = time.monotonic() + patience_s
        with self._pragma("busy_timeout", 100):  # writers wait for as long as a checkpoint does
            while self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                if time.monotonic() > deadline:
                    raise TimeoutError("another program keeps reading the ledger")
                time.sleep(0.2)

    @contextmanager
    def _begun(self, mode: str) -> Iterator[None]:
        connection = self._connection()
        if connection.in_transaction:
            yield
            return
        connection.execute(f"BEGIN {mode}")
        with connection:
            yield

    @contextmanager
    def _pragma(self, name: str, value: int | str) -> Iterator[None]:
        usual = self.value(f"PRAGMA {name}")
        self.execute(f"PRAGMA {name} = {value}")
        try:
            yield
        finally:
            self.execute(f"PRAGMA {name} = {usual}")

    def _connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._local, "connection", None)
        if connection is None:
            connection = sqlite3.connect(self._path, timeout=10, isolation_level=None)
            connection.row_factory = sqlite3.Row
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'NORMAL'}")
            connection.execute("PRAGMA secure_delete = ON")
            self._local.connection = connection
        return connection

    def _migrate(self) -> None:
        found = self.value("PRAGMA user_version")
        if found > len(MIGRATIONS):
            raise UserError(f"{self._path} has format {found}, from a newer release. Upgrade openclaw-rl.")
        self.execute("PRAGMA journal_mode = WAL")
        for number, folder in enumerate(MIGRATIONS[found:], found + 1):
            script = "\n".join(path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.sql")))
            self._connection().executescript(
                f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT"
            )
