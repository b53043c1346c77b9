"""A bound on the SQLite connections that a process keeps open to people's ledgers.

Each thread has its own connection to each ledger, and each costs up to three file descriptors.
"""

import resource
import sqlite3
import threading
import time
import weakref
from collections import OrderedDict
from contextlib import suppress
from functools import cache

IDLE_S = 60.0
_MOST = 1024
_DESCRIPTORS_EACH = 6
"""Twice what a connection takes, which leaves half of the process's limit to sockets and files."""


class Lease:
    """A connection that closes when the last reference to this goes, so never under a reader's hands."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        weakref.finalize(self, connection.close).atexit = False


class LeasedCursor(sqlite3.Cursor):
    """Keeps its connection open for as long as rows may be read from it."""

    lease: Lease


class RecentLeases:
    """Keeps open the connections that were used last."""

    def __init__(self) -> None:
        self._used_at: OrderedDict[Lease, float] = OrderedDict()
        self._lock = threading.Lock()

    def use(self, lease: Lease) -> None:
        with self._lock:
            self._used_at[lease] = time.monotonic()
            self._used_at.move_to_end(lease)
            oldest = self._used_at.popitem(last=False) if len(self._used_at) > most_open() else None
        del oldest  # closing may write to the disk, so it comes after the lock

    def drop(self, lease: Lease) -> None:
        with self._lock:
            self._used_at.pop(lease, None)

    def close_idle(self) -> None:
        with self._lock:
            idle = [lease for lease, at in self._used_at.items() if time.monotonic() - at > IDLE_S]
        for lease in idle:
            self.drop(lease)


RECENT = RecentLeases()
"""One for the process, as its limit on open files is."""


@cache
def most_open() -> int:
    """How many connections fit the limit on open files, which is first raised as far as they need."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST * _DESCRIPTORS_EACH
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _DESCRIPTORS_EACH
    return _MOST
