"""The scorer's loop: take the turns that have a next state, judge them, and seal the verdicts."""

import asyncio
import logging
import time
from contextlib import suppress

from openclaw.scoring.judges.base import Case, Judge, JudgeDown, JudgeError, JudgeMisconfigured, backoff_s
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.turns import LONGEST_DEFERRAL_S, AwaitingVerdict

log = logging.getLogger(__name__)

ALERT = "judge"
_POLL_S = 0.1
_STORE_PAUSE_S = 2.0
_ATTEMPTS_BEFORE_ALERT = 3


class Outage:
    """A run of failures of the judge. It sets when to try again, and when to alert the user."""

    def __init__(self) -> None:
        self._since = self.resume_at = time.monotonic()
        self._rounds = 0

    def extend(self, error: JudgeDown) -> None:
        """Record another failure, and back off further."""
        now = time.monotonic()
        if now >= self.resume_at:  # requests that were in flight together count once
            self._rounds += 1
        pause_s = max(error.retry_after_s, backoff_s(self._rounds, error.longest_pause_s))
        self.resume_at = max(self.resume_at, now + pause_s)

    @property
    def length_s(self) -> float:
        """Seconds from the first failure to the next attempt."""
        return self.resume_at - self._since


class Worker:
    """Judges the turns that wait for a verdict, `concurrency` at a time."""

    def __init__(self, store: Store, judge: Judge, concurrency: int) -> None:
        self._store = store
        self._judge = judge
        self._concurrency = concurrency
        self._in_flight: set[str] = set()
        self._finished = asyncio.Event()
        self._outage: Outage | None = None

    async def run(self) -> None:
        """Judge until cancelled. A turn that is in flight then stays waiting in the ledger."""
        with suppress(*STORE_ERRORS):
            self._store.health.clear(ALERT)
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._finished.clear()
                for waiting in await self._due():
                    self._in_flight.add(waiting.turn.turn_id)
                    tasks.create_task(self._score(waiting))
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_S):
                        await self._finished.wait()

    async def _due(self) -> list[AwaitingVerdict]:
        """Seal finished verdicts into shards, including any that failed before, and fetch turns to judge."""
        try:
            await asyncio.to_thread(self._store.shards.seal)
            if (slots := self._free_slots()) <= 0:
                return []
            return await asyncio.to_thread(self._store.turns.awaiting_verdict, slots, set(self._in_flight))
        except STORE_ERRORS as error:
            await _wait_for_store(error)
            return []

    def _free_slots(self) -> int:
        """How many more turns may be judged now. During an outage, one at a time tests the judge."""
        if self._outage is None:
            return self._concurrency - len(self._in_flight)
        return int(time.monotonic() >= self._outage.resume_at) - len(self._in_flight)

    async def _score(self, waiting: AwaitingVerdict) -> None:
        try:
            await self._ask_and_record(waiting)
        except STORE_ERRORS as error:
            await _wait_for_store(error)
        finally:
            self._in_flight.remove(waiting.turn.turn_id)
            self._finished.set()

    async def _ask_and_record(self, waiting: AwaitingVerdict) -> None:
        try:
            verdict = await self._judge(Case.of(waiting.turn, waiting.next_state))
        except JudgeDown as error:
            outage = self._outage = self._outage or Outage()
            outage.extend(error)
            # This turn may be the cause, so let the others go first, but only briefly.
            longest_s = 0.0 if isinstance(error, JudgeMisconfigured) else 2 * error.longest_pause_s
            await self._defer(waiting, error, longest_s, alert=outage.length_s >= error.alert_after_s)
        except JudgeError as error:
            self._outage = None
            alert = waiting.attempts + 1 >= _ATTEMPTS_BEFORE_ALERT
            await self._defer(waiting, error, LONGEST_DEFERRAL_S, alert=alert)
        else:
            self._outage = None
            await asyncio.to_thread(
                self._store.turns.record_verdict, waiting.turn.turn_id, verdict, waiting.about, waiting.job
            )
            await asyncio.to_thread(self._store.health.clear, ALERT)

    async def _defer(
        self, waiting: AwaitingVerdict, error: JudgeError, longest_s: float, *, alert: bool
    ) -> None:
        log.warning("No verdict on turn %s yet: %s", waiting.turn.turn_id, error)
        delay_s = backoff_s(waiting.attempts + 1, longest_s)
        await asyncio.to_thread(self._store.turns.defer, waiting.turn.turn_id, delay_s)
        if alert:
            message = f"{error} Turns wait for their verdict, and none is lost."
            await asyncio.to_thread(self._store.health.alert, ALERT, message)


async def _wait_for_store(error: Exception) -> None:
    log.warning("The store failed, and will be tried again: %s", error)
    await asyncio.sleep(_STORE_PAUSE_S)
