"""One engine as the router sees it: its state, its health checks, and the adapters loaded on it."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import PurePosixPath

from openclaw.config import Config
from openclaw.engine.client import EngineClient, EngineError, EngineInfo, EngineUnavailable
from openclaw.engine.protocol import read_adapters, read_info
from openclaw.engine.router.client import GPU_LOCK
from openclaw.engine.router.watchdog import Watchdog
from openclaw.records import BASE
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.locks import Address
from openclaw.store.versions import Versions

log = logging.getLogger(__name__)

PROBE_AFTER_S = 30.0
"""An engine that has generated no token for this long is sent a one-token probe."""
IDLE_PROBE_S = 120.0
"""The probe's timeout when we have no other request in flight on the engine."""
_HEALTH_S = 30.0


class VersionRefused(EngineError):
    """The replica works, but it cannot load this version."""


class LoadedAdapters:
    """Loads and unloads versions' adapters on one replica. One that is in use is never unloaded."""

    def __init__(self, client: EngineClient, versions: Versions, remote_folder: str | None) -> None:
        self.in_flight: Counter[str] = Counter()
        """Requests by version. They count from before the load, which keeps the adapter loaded."""
        self._client = client
        self._versions = versions
        self._remote_folder = remote_folder
        self._names = {BASE}
        self._changing = asyncio.Lock()

    def exists(self, version: str) -> bool:
        """Whether `version` is the base model or one of this store's versions."""
        if version in self._names:
            return True
        folder = self._versions.folder(version)
        return folder.name == version and not version.startswith(".") and folder.is_dir()

    async def load(self, version: str) -> None:
        """Load the adapter unless it is loaded already. Raises `VersionRefused` if the engine cannot."""
        if version in self._names:
            return
        folder = PurePosixPath(self._remote_folder or self._versions.folder(version).parent)
        async with self._changing:
            if version in self._names:
                return
            try:
                await self._client.load_adapter(version, folder / version)
            except EngineUnavailable:
                raise
            except EngineError as error:
                if version not in await self._listed():  # vLLM refuses a name that it has already
                    raise VersionRefused(f"The engine cannot load version {version}: {error}") from error
            self._names.add(version)

    def forget(self, version: str) -> None:
        """Record that the engine has lost this adapter, so that the next request loads it again."""
        if version != BASE:
            self._names.discard(version)

    async def refresh(self) -> None:
        """Ask the engine which adapters it has. Those that are not our versions are left alone."""
        async with self._changing:
            self._names = {BASE, *filter(self.exists, await self._listed())}

    async def unload_all_but(self, wanted: Collection[str | None]) -> None:
        for version in self._names - {BASE, *wanted}:
            async with self._changing:
                if not self.in_flight[version]:
                    self._names.discard(version)
                    with suppress(EngineError):  # the next refresh finds it again, if it is still there
                        await self._client.unload_adapter(version)

    async def _listed(self) -> set[str]:
        listing = await self._client.get("/v1/models")
        read_info(listing)
        return read_adapters(listing)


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
        """Why it is down, or why it cannot serve the current version."""
        self.watchdog = Watchdog(config)
        self.client = EngineClient(lambda: self.address, read_timeout_s=config.engine.timeout_s)
        remote_folder = config.engine.versions_path if config.engine.url else None
        self.adapters = LoadedAdapters(self.client, store.versions, remote_folder)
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
    def admit(self, version: str, prompt_tokens: int) -> Iterator[Callable[[], None]]:
        """Count a request as in flight. Yields a function to call at each of its tokens."""
        in_flight = self.adapters.in_flight
        in_flight[version] += 1
        try:
            with self.watchdog.request(prompt_tokens) as got_token:
                yield got_token
        finally:
            in_flight[version] -= 1
            if not in_flight[version]:
                del in_flight[version]

    def model_name(self, version: str) -> str:
        return self.info.model if version == BASE else version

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

    async def sleep(self) -> None:
        """Stop admitting requests, wait for those in flight, and then put the engine to sleep."""
        async with self._reconciling:
            if not self.is_live:
                raise EngineUnavailable("The engine is down.")
            self.state = State.ASLEEP
            self.watchdog.expect_no_probes()
            while self.adapters.in_flight:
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
            await self._sync_adapters()
            if time.monotonic() - self.watchdog.last_token > PROBE_AFTER_S:
                await self._probe()
        else:
            if await self._is_sleeping():
                await self.client.wake()
            await self._probe()
            await self._sync_adapters()
            self.state = State.UP
            self._on_live()

    async def _sync_adapters(self) -> None:
        await self.adapters.refresh()
        try:
            # In this order: publishing clears the candidate as it makes it current.
            candidate, current = self._store.versions.candidate(), self._store.versions.current()
        except STORE_ERRORS:
            self.failure = None
            return
        try:
            await self.adapters.load(current)
            self.failure = None
        except VersionRefused as error:
            self.failure = error
        await self.adapters.unload_all_but([current, candidate])

    async def _probe(self) -> None:
        """Ask for one token. A probe can be queued, so a timeout is a hang only if nothing got a token."""
        timeout_s = self._config.engine.timeout_s
        if not self.adapters.in_flight:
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
