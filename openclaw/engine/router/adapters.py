"""How a person's version is named on an engine, and which adapters are loaded there."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from openclaw.config import Config
from openclaw.engine.client import EngineClient, EngineError, EngineUnavailable
from openclaw.engine.protocol import read_adapters, read_info
from openclaw.records import BASE
from openclaw.store.version_files import kind_of

ADAPTERS_A_PERSON = 3
"""The current version, the one before it, and a candidate."""


class VersionRefused(EngineError):
    """The replica works, but it cannot load this version."""


class Weights(NamedTuple):
    """One person's version, or the base model as they use it. The owner's `person_id` is empty."""

    person_id: str
    version: str

    @property
    def adapter_name(self) -> str:
        """Two people may have versions of one name, as when one was copied."""
        return f"{self.person_id}:{self.version}" if self.person_id else self.version

    @classmethod
    def of_adapter(cls, name: str) -> Self:
        person_id, _, version = name.rpartition(":")
        return cls(person_id, version)


class Folders:
    """Where versions lie, for us and for the engine. It opens no store, so a failing one holds up nobody."""

    def __init__(self, config: Config, data_dir: Path) -> None:
        self._data_dir = data_dir
        engine = config.engine
        versions, people = (engine.versions_path, engine.people_path) if engine.url else (None, None)
        self.engine_versions = PurePosixPath(versions or data_dir / "versions")
        self.engine_people = PurePosixPath(people or self.engine_versions.parent / "people")

    def has(self, weights: Weights) -> bool:
        person_id, version = weights
        store, folder = self._store_of(person_id), self.here(weights)
        is_plain_name = folder.name == version and not version.startswith(".")
        has_person = not person_id or (person_id.isalnum() and store.is_dir())
        return has_person and (version == BASE or (is_plain_name and folder.is_dir()))

    def is_full(self, weights: Weights) -> bool:
        return kind_of(self.here(weights)) == "full"

    def here(self, weights: Weights) -> Path:
        return self._store_of(weights.person_id) / "versions" / weights.version

    def _store_of(self, person_id: str) -> Path:
        return self._data_dir / "people" / person_id if person_id else self._data_dir

    def on_engine(self, weights: Weights) -> str:
        person_id, version = weights
        folder = self.engine_people / person_id / "versions" if person_id else self.engine_versions
        return str(folder / version)


class LoadedAdapters:
    """Loads adapters on one replica as requests need them, and holds at most `most`.

    The least recently used makes room. One that is in use is never unloaded, so a request may have to wait.
    """

    def __init__(self, client: EngineClient, folders: Folders, most: int) -> None:
        self._client = client
        self._folders = folders
        self._most = most
        self._loaded: OrderedDict[Weights, None] = OrderedDict()
        """Least recently used first."""
        self._users: Counter[Weights] = Counter()
        self._draining: Weights | None = None
        """Its new requests queue behind the one that waits for room, or busy people would starve that."""
        self._queue = asyncio.Lock()
        self._changing = asyncio.Lock()
        self._freed = asyncio.Event()

    def exists(self, weights: Weights) -> bool:
        return weights in self._loaded or self._folders.has(weights)

    def is_ready_for(self, weights: Weights) -> bool:
        """Always, since `use` loads it."""
        return True

    def model_name(self, weights: Weights, base: str) -> str:
        return base if weights.version == BASE else weights.adapter_name

    async def prepare(self) -> None:
        """Adapters leave nothing behind that would stop an engine."""

    async def sync(self, current: str | None, candidate: str | None) -> None:
        """Unload what is not needed, and load the owner's `current` version, if that is known."""
        await self._refresh()
        if current:
            await self._unload_unneeded([current, candidate])
            await self._preload(Weights("", current))

    @asynccontextmanager
    async def use(self, weights: Weights) -> AsyncIterator[None]:
        """Keep the adapter loaded for the block. Raises `VersionRefused` if the engine cannot load it."""
        if weights.version == BASE:
            yield
            return
        if weights not in self._loaded or weights == self._draining:
            async with self._queue:
                await self._load_when_there_is_room(weights)
        self._loaded.move_to_end(weights)
        self._users[weights] += 1
        try:
            yield
        finally:
            self._users[weights] -= 1
            if not self._users[weights]:
                del self._users[weights]
                self._freed.set()

    async def _preload(self, weights: Weights) -> None:
        """Load it ahead of its requests, unless another would have to make room."""
        async with self._changing:
            if weights.version != BASE and weights not in self._loaded and len(self._loaded) < self._most:
                await self._load(weights)

    def forget(self, weights: Weights) -> None:
        """Record that the engine has lost this adapter, so that the next request loads it again."""
        self._loaded.pop(weights, None)
        self._freed.set()

    async def _refresh(self) -> None:
        """Ask the engine which adapters it has. Those that are not our people's versions are left alone."""
        async with self._changing:
            listed = {Weights.of_adapter(name): path for name, path in (await self._listed()).items()}
            for weights in self._loaded.keys() - listed.keys():
                self.forget(weights)
            for weights in listed.keys() - self._loaded.keys():
                is_ours = self._folders.has(weights) or listed[weights] == self._folders.on_engine(weights)
                if is_ours and weights.version != BASE:
                    self._loaded[weights] = None
                    self._loaded.move_to_end(weights, last=False)

    async def _unload_unneeded(self, owners_versions: Collection[str | None]) -> None:
        """Keep `owners_versions`, and of each other person the few that they used last and still have."""
        async with self._changing:
            kept: Counter[str] = Counter()
            for weights in reversed(list(self._loaded)):
                if weights.person_id:
                    is_needed = kept[weights.person_id] < ADAPTERS_A_PERSON and self._folders.has(weights)
                else:
                    is_needed = weights.version in owners_versions
                kept[weights.person_id] += is_needed
                if not is_needed and not self._users[weights]:
                    await self._unload(weights)
            await self._shrink_to(self._most)

    async def _load_when_there_is_room(self, weights: Weights) -> None:
        try:
            while True:
                self._freed.clear()
                async with self._changing:
                    if weights in self._loaded:
                        return
                    await self._shrink_to(self._most - 1)
                    if len(self._loaded) < self._most:
                        await self._load(weights)
                        return
                self._draining = next(iter(self._loaded))
                await self._freed.wait()
        finally:
            self._draining = None

    async def _shrink_to(self, count: int) -> None:
        while len(self._loaded) > count:
            if (idle := next((each for each in self._loaded if not self._users[each]), None)) is None:
                return
            await self._unload(idle)

    async def _load(self, weights: Weights) -> None:
        try:
            await self._client.load_adapter(weights.adapter_name, self._folders.on_engine(weights))
        except EngineUnavailable:
            raise
        except EngineError as error:
            if weights.adapter_name not in await self._listed():  # vLLM refuses a name that it has already
                raise VersionRefused(f"The engine cannot load version {weights.version}: {error}") from error
        self._loaded[weights] = None

    async def _unload(self, weights: Weights) -> None:
        self.forget(weights)
        with suppress(EngineError):  # the next refresh finds it again, if it is still there
            await self._client.unload_adapter(weights.adapter_name)

    async def _listed(self) -> dict[str, str | None]:
        listing = await self._client.get("/v1/models")
        read_info(listing)
        return read_adapters(listing)
