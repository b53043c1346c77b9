"""The SQLite ledger: everything that changes, shared by all the stages."""

import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from openclaw.store.connections import RECENT, Lease, LeasedCursor
from openclaw.store.files import sync

AMONG = "IN (SELECT value FROM json_each(?))"
"""Takes `serial.array(values)` as its parameter, however many there are."""


def is_damage(error: Exception) -> bool:
    """Whether SQLite says that the file is not a whole database, as opposed to locked or unwritable."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_locked(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


class LedgerLost(OSError):
    """The file was deleted, emptied or replaced while it was open. SQLite would go on writing to nowhere."""


class Ledger:
    """The database, with one connection for each thread. In WAL mode, readers never wait for a writer."""

    def __init__(self, path: Path, *, durable: bool = True, kept_open: bool = True) -> None:
        """Without `durable`, a commit survives any crash of ours, and a loss of power once it is `sync`ed.

        Without `kept_open`, a connection that has not been used lately is closed.
        """
        self.path = path
        self.durable = durable
        self._kept_open = kept_open
        self._local = threading.local()
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)  # the write-ahead log takes the same mode
        self._inode = path.stat().st_ino
        self._had_content = False

    def format(self) -> int:
        """0 for one that is empty."""
        return int(self.value("PRAGMA user_version"))

    def is_whole(self) -> bool:
        """Reads every page."""
        try:
            return bool(self.value("PRAGMA quick_check") == "ok")
        except sqlite3.DatabaseError as error:
            if is_damage(error):
                return False
            raise

    def execute(self, sql: str, *parameters: Any) -> sqlite3.Cursor:
        lease = self._lease()
        cursor = lease.connection.cursor(LeasedCursor)
        cursor.lease = lease
        return cursor.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        lease = self._lease()
        lease.connection.executemany(sql, rows)

    def insert(self, table: str, row: Mapping[str, Any]) -> None:
        self.execute(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values()
        )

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

    def sync(self) -> None:
        """Put every commit so far on the disk. No writer waits for it."""
        self._check_file()
        with suppress(FileNotFoundError):  # a checkpoint has done it
            sync(self.path.with_name(f"{self.path.name}-wal"))

    @contextmanager
    def migrating(self, script: str, new_format: int) -> Iterator[None]:
        """Run `script` and then the block, all or nothing."""
        self.execute("PRAGMA journal_mode = WAL")
        with self.durably(), self._lease().connection as connection:
            connection.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {new_format}")
            yield

    def scrub(self, timeout_s: float) -> None:
        """Rewrite the files so that no deleted byte is left. `secure_delete` misses pages that were split."""
        with self._pragma("temp_store", "MEMORY"):
            self.execute("INSERT INTO turn_text (turn_text) VALUES ('rebuild')")
            self.execute("VACUUM")
        deadline = time.monotonic() + timeout_s
        with self._pragma("busy_timeout", 100):  # writers wait for as long as a checkpoint does
            while self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                if time.monotonic() > deadline:
                    raise TimeoutError("another program keeps reading the ledger")
                time.sleep(0.2)

    def close(self) -> None:
        """Close this thread's connection. The last to do so leaves the whole ledger in the one file."""
        lease = self._lease()
        lease.connection.close()
        RECENT.drop(lease)
        self._local.lease = self._local.kept = None

    @contextmanager
    def _begun(self, mode: str) -> Iterator[None]:
        lease = self._lease()
        if lease.connection.in_transaction:
            yield
            return
        lease.connection.execute(f"BEGIN {mode}")
        with lease.connection:
            yield

    @contextmanager
    def _pragma(self, name: str, value: int | str) -> Iterator[None]:
        lease = self._lease()
        usual = self.value(f"PRAGMA {name}")
        self.execute(f"PRAGMA {name} = {value}")
        try:
            yield
        finally:
            lease.connection.execute(f"PRAGMA {name} = {usual}")

    def _lease(self) -> Lease:
        """This thread's connection, which stays the same for as long as the caller keeps the result."""
        self._check_file()
        reference = getattr(self._local, "lease", None)
        lease: Lease | None = reference and reference()
        if lease is None:
            lease = Lease(self._connect())
            self._local.lease = weakref.ref(lease)
            self._local.kept = lease if self._kept_open else None
        if not self._kept_open:
            RECENT.use(lease)
        return lease

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self.path.absolute().as_uri()}?mode=rw"
        connection = sqlite3.connect(uri, timeout=10, isolation_level=None, uri=True, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        connection.execute(f"PRAGMA synchronous = {'FULL' if self.durable else 'NORMAL'}")
        connection.execute("PRAGMA secure_delete = ON")
        if not self._kept_open:
            connection.execute("PRAGMA cache_size = -256")  # KiB, since there may be a thousand
        return connection

    def _check_file(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            state = self.path.stat()
            if state.st_ino == self._inode and (state.st_size or not self._had_content):
                self._had_content = bool(state.st_size)
                return
        raise LedgerLost(
            f"{self.path} was deleted or replaced while in use: stop the loop, then put it back from a "
            "backup or run `openclaw-rl recover`"
        )
