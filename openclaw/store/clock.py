"""A clock for retention that does not believe a jump of the system's.

From inside, a clock that was set ahead looks just like a machine that was off for long. So this one keeps its
own time in the ledger, and catches up with the system's only as fast as the program is seen to run.
"""

import time

from openclaw.store.health import Health
from openclaw.store.ledger import Ledger

DOUBT_S = 600.0
"""How long a jump must last before this clock begins to follow it."""
CATCH_UP = 60.0
"""From then on it runs this many times as fast, until it has arrived."""

_NOTE = "trusted_time"
_SAVE_EVERY_S = 60.0
_DRIFT_S = 5.0


class Clock:
    """Tells the time that retention goes by."""

    def __init__(self, ledger: Ledger, health: Health) -> None:
        self._ledger = ledger
        self._health = health
        self._time: float | None = None
        self._read_at = self._agreed_at = self._saved_at = 0.0
        """By the monotonic clock."""

    def start(self) -> None:
        """For a ledger that is new, or upgraded: from its last activity, in case the clock is wrong today."""
        latest = self._ledger.value("SELECT max(last_seen) FROM sessions") or time.time()
        self._health.set_note(_NOTE, min(latest, time.time()))

    def now(self) -> float:
        """Never later than the system's time. It advances only in a process that keeps asking."""
        system, running = time.time(), time.monotonic()
        if self._time is None:
            self._time = float(self._health.note(_NOTE))
            self._read_at = self._agreed_at = self._saved_at = running

        speed = CATCH_UP if running - self._agreed_at > DOUBT_S else 1.0
        reached = self._time + speed * (running - self._read_at)
        if system <= reached + _DRIFT_S:
            reached, self._agreed_at = max(self._time, system), running
        self._time, self._read_at = reached, running

        if running - self._saved_at >= _SAVE_EVERY_S:
            self._health.set_note(_NOTE, reached)
            self._saved_at = running
        return min(reached, system)
