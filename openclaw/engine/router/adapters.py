"""Load and unload the adapters of versions on one replica, never under a request that uses them."""

import asyncio
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import PurePosixPath

from openclaw.engine.client import EngineClient, EngineError, EngineUnavailable
from openclaw.engine.protocol import read_adapters, read_info
from openclaw.records import BASE
from openclaw.store.versions import Versions


class VersionRefused(EngineError):
    """The replica works, but it cannot load this version."""


class LoadedVersions:
    def __init__(self, client: EngineClient, versions: Versions, remote_folder: str | None) -> None:
        self.in_flight: Counter[str] = Counter()
        """Requests by version, counted from before the load, so that no unload can come between."""
        self._client = client
        self._versions = versions
        self._remote_folder = remote_folder
        self._names = {BASE}
        self._changing = asyncio.Lock()

    def exists(self, version: str) -> bool:
        if version in self._names:
            return True
        folder = self._versions.folder(version)
        return folder.name == version and not version.startswith(".") and folder.is_dir()

    async def load(self, version: str) -> None:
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
        if version != BASE:
            self._names.discard(version)

    async def refresh(self) -> None:
        """Take the engine's word for what it holds. Other people's adapters on it are left alone."""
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
