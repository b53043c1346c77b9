"""One engine as the router sees it: whether it works, whether it sleeps, and what is in flight on it."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from openclaw.config import Config
from openclaw.engine.client import EngineClient, EngineError, EngineInfo, EngineUnavailable
from openclaw.engine.progress import Progress
from openclaw.engine.router.adapters import LoadedVersions, VersionRefused
from openclaw.engine.router.client import GPU_LOCK
from openclaw.records import BASE
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.locks import Address

log = logging.getLogger(__name__)

PROBE_AFTER_S = 30.0
"""An engine that has given no token for this long is asked for one."""
IDLE_PROBE_S = 120.0
"""How long it may take over that when it has nothing else of ours to do."""
_HEALTH_S = 30.0


class Hung(EngineUnavailable):
    """HTTP works and generation does not."""


class State(Enum):
    DOWN = auto()
    ASLEEP = auto()
    UP = auto()


class Replica:
    """Only a replica that is `UP` may be sent requests. `on_live` is called when it is found up or asleep."""

    def __init__(
        self, find: Callable[[], Address | None], config: Config, store: Store, on_live: Callable[[], None]
    ) -> None:
        self.state = State.DOWN
        self.address: Address | None = None
        """Changes only while it is down, so that no request reaches a new engine before it is restored."""
        self.info = EngineInfo(config.model.name, 0)
        self.failure: EngineError | None = None
        """Why it is down, or why it cannot serve the current version."""
        self.progress = Progress(config)
        self.client = EngineClient(lambda: self.address, read_timeout_s=config.engine.timeout_s)
        remote_folder = config.engine.versions_path if config.engine.url else None
        self.versions = LoadedVersions(self.client, store.versions, remote_folder)
        self._find = find
        self._config = config
        self._store = store
        self._on_live = on_live
        self._tending = asyncio.Lock()

    @property
    def is_troubled(self) -> bool:
        return self.failure is not None or self.progress.stalled

    @contextmanager
    def admit(self, version: str, prompt_tokens: int) -> Iterator[Callable[[], None]]:
        """For as long as a request is in flight. Call the result at each of its tokens."""
        in_flight = self.versions.in_flight
        in_flight[version] += 1
        try:
            with self.progress.request(prompt_tokens) as got_token:
                yield got_token
        finally:
            in_flight[version] -= 1
            if not in_flight[version]:
                del in_flight[version]

    def model_name(self, version: str) -> str:
        return self.info.model if version == BASE else version

    async def tend(self) -> None:
        """Bring the replica as near to serving as it can be. Short of a hang, one failure is forgiven."""
        async with self._tending:
            for last_chance in (self.state is State.DOWN, True):
                try:
                    await self._tend()
                    return
                except EngineError as error:
                    if last_chance or isinstance(error, Hung):
                        self._go_down(error)
                        return

    async def recheck(self) -> None:
        """After a failed request: was it the request, or is the engine gone?"""
        try:
            await self._check_health()
        except EngineError as error:
            self._go_down(error)

    async def sleep(self) -> None:
        """Close admission, let what is in flight end, and only then send the engine to sleep."""
        async with self._tending:
            if self.state is State.DOWN:
                raise EngineUnavailable("The engine is down.")
            self.state = State.ASLEEP
            self.progress.expect_no_probes()
            while self.versions.in_flight:
                if not self._gpu_is_taken():
                    return
                await asyncio.sleep(0.02)
            if not await self.client.is_sleeping():
                await self.client.sleep()

    async def _tend(self) -> None:
        if (address := self._find()) != self.address:
            restarted = self.info.max_context > 0
            self.state, self.address = State.DOWN, address
            # What was wrong with the last engine, a hang above all, says nothing of this one.
            self.failure = EngineUnavailable("The engine is starting again.") if restarted else None
        await self._check_health()
        self.info = await self.client.info(self._config.model.name)
        if self._gpu_is_taken():
            self.state, self.failure = State.ASLEEP, None
            self.progress.expect_no_probes()
            self._on_live()
        elif self.state is State.UP:
            await self._tend_versions()
            if time.monotonic() - self.progress.last_token > PROBE_AFTER_S:
                await self._probe()
        else:
            if await self._is_sleeping():
                await self.client.wake()
            await self._probe()
            await self._tend_versions()
            self.state = State.UP
            self._on_live()

    async def _tend_versions(self) -> None:
        await self.versions.refresh()
        try:
            # In this order: publishing clears the candidate as it makes it current.
            candidate, current = self._store.versions.candidate(), self._store.versions.current()
        except STORE_ERRORS:
            self.failure = None
            return
        try:
            await self.versions.load(current)
            self.failure = None
        except VersionRefused as error:
            self.failure = error
        await self.versions.unload_all_but([current, candidate])

    async def _probe(self) -> None:
        """A probe may queue behind long prompts. It fails only if no request gets a token meanwhile."""
        patience = self._config.engine.timeout_s
        if not self.versions.in_flight:
            patience = min(patience, IDLE_PROBE_S)
        started = time.monotonic()
        try:
            async with asyncio.timeout(patience):
                await self.client.probe(self.info.model)
        except (TimeoutError, EngineUnavailable) as error:
            if time.monotonic() - started < patience:
                raise
            if self.progress.last_token < started:
                raise Hung("The engine answers, but it generates nothing.") from error
        self.progress.probe_answered()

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
        return self._store.runtime.is_held(GPU_LOCK)

    def _go_down(self, error: EngineError) -> None:
        if self.state is not State.DOWN:
            log.warning("An engine went down: %s", error)
        self.state, self.failure = State.DOWN, error
