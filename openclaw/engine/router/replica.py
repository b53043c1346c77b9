"""One engine as the router sees it: its state, its health checks, and the versions that it holds."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto

from openclaw.config import Config
from openclaw.engine.client import EngineClient, EngineError, EngineInfo, EngineUnavailable
from openclaw.engine.probe import max_gap
from openclaw.engine.router.adapters import Folders, LoadedAdapters, VersionRefused, Weights
from openclaw.engine.router.client import GPU_LOCK
from openclaw.engine.router.full_weights import LoadedCheckpoint
from openclaw.engine.router.watchdog import Watchdog
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.locks import Address

log = logging.getLogger(__name__)

PROBE_AFTER_S = 30.0
"""An engine that has generated no token for this long is sent a one-token probe."""
IDLE_PROBE_S = 120.0
"""The probe's timeout when we have no other request in flight on the engine."""
_HEALTH_S = 30.0


class Hung(EngineUnavailable):
    """The engine answers HTTP requests but generates no tokens."""


class State(Enum):
    """Only a replica that is `UP` is sent requests. It is `ASLEEP` while the trainer has its GPU."""

    DOWN = auto()
    ASLEEP = auto()
    UP = auto()


class Replica:
    """One engine behind the router.

    `find` returns the engine's current address. `on_live` is called when the engine is found up or asleep.
    """

    def __init__(
        self, find: Callable[[], Address | None], config: Config, store: Store, on_live: Callable[[], None]
    ) -> None:
        self.state = State.DOWN
        self.address: Address | None = None
        """Changes only while it is down, so that no request reaches a new engine before its adapters do."""
        self.info = EngineInfo(config.model.name, 0)
        self.failure: EngineError | None = None
        """Why it is down, or why it cannot serve the owner's current version."""
        self.watchdog = Watchdog(config)
        self.client = EngineClient(lambda: self.address, read_timeout_s=config.engine.timeout_s)
        self.in_flight = 0
        """Requests that were admitted, including those that wait for their adapter."""
        folders = Folders(config, store.data_dir)
        self.holding = (
            LoadedCheckpoint(self.client, folders, max_gap(config))
            if config.train.is_full
            else LoadedAdapters(self.client, folders, config.engine.max_adapters)
        )
        self.refusal: EngineError | None = None
        """With full weights, why its last reload of the current version failed."""
        self._find = find
        self._config = config
        self._store = store
        self._on_live = on_live
        self._reconciling = asyncio.Lock()

    @property
    def is_live(self) -> bool:
        """Whether it is up, or asleep for a training step."""
        return self.state is not State.DOWN

    @property
    def is_degraded(self) -> bool:
        """Whether it has a known failure or has stalled, so that other replicas should be preferred."""
        return self.failure is not None or self.watchdog.stalled

    @contextmanager
    def admit(self, prompt_tokens: int) -> Iterator[Callable[[], None]]:
        """Count a request as in flight. Yields a function to call at each of its tokens."""
        self.in_flight += 1
        try:
            with self.watchdog.request(prompt_tokens) as got_token:
                yield got_token
        finally:
            self.in_flight -= 1

    def model_name(self, weights: Weights) -> str:
        return self.holding.model_name(weights, self.info.model)

    async def reconcile(self) -> None:
        """Check the engine and bring it into service: awake, generating, with the current version loaded.

        A live replica gets a second attempt before it is marked down, unless it has hung.
        """
        async with self._reconciling:
            for last_chance in (self.state is State.DOWN, True):
                try:
                    await self._reconcile()
                    return
                except EngineError as error:
                    if last_chance or isinstance(error, Hung):
                        self._go_down(error)
                        return

    async def recheck(self) -> None:
        """After a failed request, mark the replica down if its health check fails too."""
        try:
            await self._check_health()
        except EngineError as error:
            self._go_down(error)

    async def while_up(self, work: Callable[[], Awaitable[None]]) -> None:
        """Do `work` on the engine with no check or sleep in between, or nothing if it is not up."""
        async with self._reconciling:
            if self.state is State.UP:
                await work()

    async def sleep(self) -> None:
        """Stop admitting requests, wait for those in flight, and then put the engine to sleep."""
        async with self._reconciling:
            if not self.is_live:
                raise EngineUnavailable("The engine is down.")
            self.state = State.ASLEEP
            self.watchdog.expect_no_probes()
            while self.in_flight:
                if not self._gpu_is_taken():
                    return
                await asyncio.sleep(0.02)
            if not await self.client.is_sleeping():
                await self.client.sleep()

    async def _reconcile(self) -> None:
        if (address := self._find()) != self.address:
            restarted = self.info.max_context > 0
            self.state, self.address = State.DOWN, address
            # Drop the previous engine's failure: a leftover `Hung` would get the new one restarted.
            self.failure = EngineUnavailable("The engine is starting again.") if restarted else None
        await self._check_health()
        self.info = await self.client.info(self._config.model.name)
        if self._gpu_is_taken():
            self.state, self.failure = State.ASLEEP, None
            self.watchdog.expect_no_probes()
            self._on_live()
        elif self.state is State.UP:
            await self._sync_versions()
            if time.monotonic() - self.watchdog.last_token > PROBE_AFTER_S:
                await self._probe()
        else:
            if await self._is_sleeping():
                await self.client.wake()
            await self.holding.prepare()
            await self._probe()
            await self._sync_versions()
            self.state = State.UP
            self._on_live()

    async def _sync_versions(self) -> None:
        candidate = current = None
        with suppress(*STORE_ERRORS):
            # In this order: publishing clears the candidate as it makes it current.
            candidate, current = self._store.versions.candidate(), self._store.versions.current()
        try:
            await self.holding.sync(current, candidate)
            self.failure = self.refusal
        except VersionRefused as error:
            self.failure = error

    async def _probe(self) -> None:
        """Ask for one token. A probe can be queued, so a timeout is a hang only if nothing got a token."""
        timeout_s = self._config.engine.timeout_s
        if not self.in_flight:
            timeout_s = min(timeout_s, IDLE_PROBE_S)
        started = time.monotonic()
        try:
            async with asyncio.timeout(timeout_s):
                await self.client.probe(self.info.model)
        except (TimeoutError, EngineUnavailable) as error:
            if time.monotonic() - started < timeout_s:
                raise
            if self.watchdog.last_token < started:
                raise Hung("The engine answers, but it generates nothing.") from error
        self.watchdog.probe_answered()

    async def _check_health(self) -> None:
        try:
            async with asyncio.timeout(_HEALTH_S):
                await self.client.check_health()
        except TimeoutError as error:
            raise EngineUnavailable("The engine does not answer.") from error

    async def _is_sleeping(self) -> bool:
        try:
            return await self.client.is_sleeping()
        except EngineError as error:
            if isinstance(error, EngineUnavailable) or (error.status or 0) >= 500:
                raise
            return False  # it has no sleep routes

    def _gpu_is_taken(self) -> bool:
        return self._store.processes.is_held(GPU_LOCK)

    def _go_down(self, error: EngineError) -> None:
        if self.is_live:
            log.warning("An engine went down: %s", error)
        self.state, self.failure = State.DOWN, error
