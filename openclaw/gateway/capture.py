"""The gateway's writes to the store: turns, feedback, counts and alerts.

Feedback is attached when a request arrives, so it counts even if that request then fails.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from openclaw.errors import UserError
from openclaw.gateway.forks import answer, hold_back_requests
from openclaw.gateway.habits import Habits
from openclaw.gateway.link_alert import LinkAlert
from openclaw.gateway.linking import Control, Placement, unlinked
from openclaw.gateway.rewrites import link
from openclaw.gateway.summaries import Summaries
from openclaw.gateway.threads import SerialQueue
from openclaw.gateway.transcript import STEP_BYTES, Transcript
from openclaw.observe.status import status
from openclaw.records import Drop, Exclusion, Json, Omission, Turn, Verdict
from openclaw.store import STORE_ERRORS, Store, serial
from openclaw.store.ledger import is_locked
from openclaw.store.lineage import Lineage
from openclaw.store.replies import Mark
from openclaw.text.client_rules import ClientRules
from openclaw.text.commands import addressed_to

TIMEOUT_S = 15.0
"""How long a reply waits for the ledger."""
SHORT_TIMEOUT_S = 1.0
"""The same, once the ledger has failed, and for the status."""
_MOST_WAITING = 512
_LONGEST_LOCK_S = 600.0
"""While the ledger is locked, as by `forget`, this many writes wait for this long after their replies."""

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Captured:
    """The outcome of committing a turn."""

    session_id: str
    lost: Drop | None = None
    """Why the turn was not stored."""


class Recorder:
    """Runs one person's writes off the event loop, with a timeout, so that chat outlives a failing disk.

    Counts and alerts are kept in memory and copied to the ledger, so the status has them either way.
    """

    def __init__(self, store: Store, threads: Executor) -> None:
        self.has_unsaved = False
        """Whether `save` has counts or alerts to copy."""
        self.has_unsynced = False
        """Whether `sync` has writes to put on the disk."""
        self._store = store
        self._ledger_queue = SerialQueue(threads)
        self._shard_queue = SerialQueue(threads)
        self._waiting: set[Future[Any]] = set()
        self._closing = False
        self._version = store.versions.current()
        self._forget_count = store.sessions.forget_count()
        self._status = status(store)
        self._drops: Counter[str] = Counter()
        self._drops_saved: Counter[str] = Counter()
        self._omitted: Counter[str] = Counter()
        self._omitted_saved: Counter[str] = Counter()
        self._alerts: dict[str, str | None] = {}
        self._alerts_saved: dict[str, str | None] = {}
        self._link_alert = LinkAlert()
        self.summaries = Summaries()
        self.habits = Habits()

    def drop(self, reason: Drop) -> None:
        """Count a request that left no turn."""
        self._drops[reason] += 1
        self.has_unsaved = True

    def omit(self, counts: Mapping[Omission, int]) -> None:
        """Count what a request held that the model is not shown."""
        self._omitted.update({kind.value: n for kind, n in counts.items()})
        self.has_unsaved |= any(counts.values())

    def alert(self, name: str, message: str | None) -> None:
        """Raise an alert, or with None clear it."""
        if message and not self._alerts.get(name) and not self.is_orphaned():
            log.warning(message)
        is_news = self._alerts.get(name, "") != message
        self._alerts[name] = message
        if is_news:
            self.has_unsaved = True

    def is_orphaned(self) -> bool:
        """Whether its person has been removed."""
        return self._store.is_removed()

    def current_version(self) -> str:
        """The version to serve, or the last one known. It reads the ledger, and blocks."""
        version = self._version
        with suppress(*STORE_ERRORS):
            version = self._version = self._store.versions.current()
        return version

    def forget_count(self) -> int:
        with suppress(*STORE_ERRORS):
            self._forget_count = self._store.sessions.forget_count()
        return self._forget_count

    def servable(self, name: str) -> str | None:
        """The full name of a version that a side turn may ask for. Raises `UserError` if it is ambiguous."""
        versions = self._store.versions
        full = name if versions.can_serve(name) else versions.full_name(name)
        return full if versions.can_serve(full) else None

    async def receive(self, control: Control, transcript: Transcript, rules: ClientRules) -> Placement:
        """Place a request, and hand over the feedback that it carries, whatever then becomes of it."""
        store, held = self._store, transcript.held

        def work() -> Placement:
            placement = link(store, rules, control.session, transcript)
            lost = transcript.summary and not (control.names_one_chat or placement.parent_id)
            if lost and (summarized := self.summaries.session_of(store, transcript.summary)):
                placement = link(store, rules, summarized, transcript)
            if not control.side:
                store.sessions.touch(placement.session_id)
                answer(store, rules, self.habits, placement)
                if held and transcript.question != held.question:
                    self.habits.kept(held.question)
            return replace(placement, follows=self._follows(transcript.trail))

        if not (held or transcript.summary) or (control.side and not control.done):
            return unlinked(control.session)
        placement = await self._write(work)
        if placement and held and not control.side:
            self._link_alert.count(control.user_agent, held.mark, placement)
        self.alert("unlinked", self._link_alert.message())
        return placement or replace(unlinked(control.session), failed=True)

    async def capture(
        self,
        turn: Turn,
        placement: Placement,
        mark: Mark,
        exclusion: Exclusion | None,
        forget_count: int,
        notes: tuple[str, ...] = (),
    ) -> Captured:
        """Commit a turn, or count its loss. Once begun it goes on even if the caller is cancelled.

        `forget_count` is from when the request came, and what `placement` found may be forgotten since.
        `notes` are the ids of the lessons that its prompt shows.
        """
        loop, sessions = asyncio.get_running_loop(), self._store.sessions

        def work() -> Captured:
            with self._store.ledger.transaction():
                follows = self._follows(mark.trail) if placement.failed else placement.follows
                key = placement.shared_key
                session_id = sessions.under_key(key, turn) if key else turn.session_id
                if sessions.forgotten_since(forget_count, turn, follows):
                    return Captured(session_id, Drop.FORGOTTEN)
                placed = replace(turn, session_id=session_id, turn_index=sessions.next_index(session_id))
                lineage = Lineage(follows, serial.digest(mark.trail + mark.digest))
                self._store.turns.capture(self._store.shown.record(placed, notes), exclusion, lineage)
                sessions.replies.remember(placed, placement.scope, mark)
                if turn.parent_id:
                    hold_back_requests(self._store, turn.parent_id)
            return Captured(session_id)

        def settle(job: Future[Captured]) -> None:
            if reason := Drop.STORE_ERROR if job.cancelled() or job.exception() else job.result().lost:
                loop.call_soon_threadsafe(self.drop, reason)
            else:
                loop.call_soon_threadsafe(self.alert, "store", None)

        return await self._write(work, settle) or Captured(turn.session_id, Drop.STORE_ERROR)

    async def close_session(self, session_id: str) -> None:
        await self._write(lambda: self._store.sessions.close(session_id))

    async def rate(
        self, turn_id: str | None, session_id: str, score: float | None, text: str
    ) -> tuple[str, Verdict] | None:
        """Add feedback to a turn, or to a session's latest. Returns its id and its verdict, if any."""

        def work() -> tuple[str, Verdict] | None:
            found = turn_id or self._store.sessions.latest_turn(session_id)
            verdict = self._store.feedback.give(found, score=score, text=text) if found else None
            return (found, verdict) if found and verdict else None

        return await asyncio.wrap_future(self._shard_queue.submit(work))

    async def sync(self) -> None:
        """Put what has been captured on the disk, and notice a ledger that is gone while nobody chats."""
        self.has_unsynced = False
        try:
            await asyncio.to_thread(self._store.ledger.sync)
        except STORE_ERRORS as error:
            self._store_failed(error)

    async def status(self) -> Json:
        """The status document, with what could not be written to the ledger."""
        saved = await self.save()
        person = self._store.person
        alerts = {name: text and addressed_to(person, text) for name, text in self._alerts.items()}
        try:
            self._status = await asyncio.to_thread(status, self._store)
        except STORE_ERRORS as error:
            alerts["status"] = f"The ledger cannot be read ({error}), so these are the last figures known."
        unsaved = Counter[str]() if saved else self._drops - self._drops_saved.copy()
        return self._status | {
            "dropped": dict(Counter(self._status["dropped"]) + unsaved),
            "alerts": {name: text for name, text in (self._status["alerts"] | alerts).items() if text},
        }

    async def tidy(self, idle_s: float) -> None:
        """End idle sessions, seal final verdicts, and copy counts and alerts to the ledger."""

        def work() -> None:
            self._store.sessions.expire(idle_s)
            self._store.shards.seal()

        self.alert("unlinked", self._link_alert.message())
        await self.save()
        try:
            await asyncio.wrap_future(self._shard_queue.submit(work))
        except (UserError, *STORE_ERRORS) as error:
            self.alert("sealing", f"Finished turns cannot be written to shards ({error}). They wait.")
        else:
            self.alert("sealing", None)

    async def save(self) -> bool:
        """Copy counts and alerts to the ledger. Whether that could be done."""
        self.has_unsaved = False
        job = self._ledger_queue.submit(self._copy_to_ledger)
        try:
            await _within(SHORT_TIMEOUT_S, job)
        except STORE_ERRORS:
            job.cancel()
            self.has_unsaved = True
            return False
        return True

    def stop_waiting(self) -> None:
        """Have queued writes give up on a locked ledger, so that the gateway can stop."""
        self._closing = True

    def _follows(self, trail: bytes) -> bytes | None:
        """The longest start of a conversation that ends in a stored turn, whatever gap comes after it."""
        return self._store.sessions.first_reached(reversed(serial.prefix_digests(trail, STEP_BYTES)))

    def _store_failed(self, error: Exception) -> None:
        self.alert("store", f"The store is failing ({error}). Chat goes on, but turns are not captured.")

    async def _write(
        self, work: Callable[[], T], settle: Callable[[Future[T]], None] | None = None
    ) -> T | None:
        """The result of `work`, or None and an alert if the ledger fails or keeps a reply waiting.

        In the second case the write stays queued, and is made once the ledger is free.
        """
        job = self._ledger_queue.submit(
            partial(self._once_unlocked, work, time.monotonic() + _LONGEST_LOCK_S)
        )
        self._waiting.add(job)
        job.add_done_callback(self._waiting.discard)
        if settle:
            job.add_done_callback(settle)
        try:
            return await _within(SHORT_TIMEOUT_S if self._alerts.get("store") else TIMEOUT_S, job)
        except STORE_ERRORS as error:
            if not job.done() and len(self._waiting) <= _MOST_WAITING:
                self.alert(
                    "store", "The ledger is locked or slow. Chat goes on, and its turns wait to be stored."
                )
            else:
                job.cancel()
                self._store_failed(error)
            return None

    def _once_unlocked(self, work: Callable[[], T], deadline: float) -> T:
        while True:
            try:
                result = work()
            except STORE_ERRORS as error:  # SQLite has waited for some seconds by itself
                if not is_locked(error) or self._closing or time.monotonic() > deadline:
                    raise
            else:
                self.has_unsynced = True
                return result

    def _copy_to_ledger(self) -> None:
        health = self._store.health
        for kind, counts, saved in (
            ("drop", self._drops, self._drops_saved),
            ("left_out", self._omitted, self._omitted_saved),
        ):
            for name, n in (counts.copy() - saved).items():
                health.count(kind, name, n)
                saved[name] += n
        for name, message in self._alerts.copy().items() - self._alerts_saved.items():
            health.show(name, message)
            self._alerts_saved[name] = message


async def _within(seconds: float, job: Future[T]) -> T:
    """Await a thread's job, or raise `TimeoutError`. The job goes on either way."""
    result = asyncio.wrap_future(job)
    result.add_done_callback(lambda done: done.cancelled() or done.exception())  # nobody may be left to ask
    await asyncio.wait([result], timeout=seconds)
    if not result.done():
        raise TimeoutError("the ledger is locked or slow")
    return result.result()
