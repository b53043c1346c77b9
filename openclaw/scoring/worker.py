"""The scorer's loop: take the turns that have a next state, judge them, and seal the verdicts."""

import asyncio
import logging
import time
from contextlib import suppress

from openclaw.records import Verdict
from openclaw.scoring.judges.base import Case, Judge, JudgeDown, JudgeError, JudgeMisconfigured, backoff_s
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.people import People
from openclaw.store.rota import Rota
from openclaw.store.turns import LONGEST_DEFERRAL_S, AwaitingVerdict

log = logging.getLogger(__name__)

ALERT = "judge"
_POLL_S = 0.1
_DEFERRED_POLL_S = 0.5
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
    """Judges the turns that wait for a verdict, `concurrency` at a time, taking `store`'s people in turn."""

    def __init__(self, store: Store, judge: Judge, concurrency: int) -> None:
        self._owner = store
        self._rota = Rota(People(store))
        self._judge = judge
        self._concurrency = concurrency
        self._in_flight: set[tuple[Store, str]] = set()
        self._finished = asyncio.Event()
        self._outage: Outage | None = None

    async def run(self) -> None:
        """Judge until cancelled. A turn that is in flight then stays waiting in the ledger."""
        with suppress(*STORE_ERRORS):
            self._owner.health.clear(ALERT)
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._finished.clear()
                for store, waiting in await self._due():
                    self._in_flight.add((store, waiting.turn.turn_id))
                    tasks.create_task(self._score(store, waiting))
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_S):
                        await self._finished.wait()

    async def _due(self) -> list[tuple[Store, AwaitingVerdict]]:
        """Seal finished verdicts into shards, including any that failed before, and fetch turns to judge."""
        try:
            await asyncio.to_thread(self._seal)
        except STORE_ERRORS as error:
            log.warning("The list of people cannot be read, and will be tried again: %s", error)
            await asyncio.sleep(_STORE_PAUSE_S)
        if (slots := self._free_slots()) <= 0:
            return []
        return await asyncio.to_thread(self._share, slots, set(self._in_flight))

    def _seal(self) -> None:
        for store in self._rota.refresh():
            with self._rota.resting_on_failure(store, _STORE_PAUSE_S):
                store.shards.seal()

    def _share(self, slots: int, in_flight: set[tuple[Store, str]]) -> list[tuple[Store, AwaitingVerdict]]:
        """Fetch up to `slots` turns, an equal share for each person who has any."""
        found: list[tuple[Store, AwaitingVerdict]] = []
        while len(found) < slots and (store := self._rota.take()):
            with self._rota.resting_on_failure(store, _STORE_PAUSE_S):
                share = max(1, (slots - len(found)) // (len(self._rota) + 1))
                turns = store.turns.awaiting_verdict(share, [id_ for of, id_ in in_flight if of is store])
                found += [(store, waiting) for waiting in turns]
                in_flight |= {(store, waiting.turn.turn_id) for waiting in turns}
                if len(turns) == share:
                    self._rota.keep(store)
                elif store.turns.any_awaits_verdict():
                    self._rota.again(store, _DEFERRED_POLL_S)
                elif not store.is_owner:  # the owner's alert may be about an outage
                    store.health.clear(ALERT)
        return found

    def _free_slots(self) -> int:
        """How many more turns may be judged now. During an outage, one at a time tests the judge."""
        if self._outage is None:
            return self._concurrency - len(self._in_flight)
        return int(time.monotonic() >= self._outage.resume_at) - len(self._in_flight)

    async def _score(self, store: Store, waiting: AwaitingVerdict) -> None:
        try:
            with self._rota.resting_on_failure(store, _STORE_PAUSE_S):
                await self._ask_and_record(store, waiting)
        finally:
            self._in_flight.remove((store, waiting.turn.turn_id))
            self._rota.again(store)
            self._finished.set()

    async def _ask_and_record(self, store: Store, waiting: AwaitingVerdict) -> None:
        """An outage is the owner's to hear of. A failure on one turn is its own person's."""
        try:
            verdict = await self._ask(Case.of(waiting.turn, waiting.next_state, store.person_id))
        except JudgeDown as error:
            outage = self._outage = self._outage or Outage()
            outage.extend(error)
            # This turn may be the cause, so let the others go first, but only briefly.
            longest_s = 0.0 if isinstance(error, JudgeMisconfigured) else 2 * error.longest_pause_s
            await _defer(store, waiting, error, longest_s)
            if outage.length_s >= error.alert_after_s:
                await _alert(self._owner, error)
        except JudgeError as error:
            self._outage = None
            await _defer(store, waiting, error, LONGEST_DEFERRAL_S)
            if waiting.attempts + 1 >= _ATTEMPTS_BEFORE_ALERT:
                await _alert(store, error)
        else:
            self._outage = None
            await asyncio.to_thread(
                store.turns.record_verdict, waiting.turn.turn_id, verdict, waiting.about, waiting.job
            )
            for each in {store, self._owner}:
                await asyncio.to_thread(each.health.clear, ALERT)

    async def _ask(self, case: Case) -> Verdict:
        try:
            return await self._judge(case)
        except JudgeError:
            raise
        except Exception as error:  # or one person's words would stop the judge for all, at each restart
            log.exception("The judge crashed on a turn.")
            raise JudgeError("The judge crashed on a turn, and the scorer's log says how.") from error


async def _defer(store: Store, waiting: AwaitingVerdict, error: JudgeError, longest_s: float) -> None:
    log.warning("No verdict on turn %s yet: %s", waiting.turn.turn_id, error)
    await asyncio.to_thread(
        store.turns.defer, waiting.turn.turn_id, backoff_s(waiting.attempts + 1, longest_s)
    )


async def _alert(store: Store, error: JudgeError) -> None:
    await asyncio.to_thread(
        store.health.alert, ALERT, f"{error} Turns wait for their verdict, and none is lost."
    )
