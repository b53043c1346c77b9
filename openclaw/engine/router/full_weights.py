"""Serve versions that are whole checkpoints, of which a replica holds one at a time.

Of the replicas, one is the *spare*: it reloads for whoever wants the base, a candidate or an old version. The
others hold the current version. So a candidate that is published is loaded already, its replica begins to
serve, and the others follow one by one, but for the last, which becomes the spare.
"""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from openclaw.engine.client import EngineClient, EngineError, EngineUnavailable
from openclaw.engine.probe import ProbeScores
from openclaw.engine.router.adapters import Folders, VersionRefused, Weights
from openclaw.errors import UserError
from openclaw.records import BASE

_AS_LAUNCHED = "default"
"""The label of weights that were never reloaded."""
_UNPROVEN = "reloading"


class LoadedCheckpoint:
    """The version that one replica holds.

    The engine keeps a label for its weights, which names a version only once its scores are the trainer's. So
    a reload that dies half-way never serves, even if the router died with it.
    """

    def __init__(self, client: EngineClient, folders: Folders, max_gap: float) -> None:
        self._client = client
        self._folders = folders
        self._max_gap = max_gap
        self._scores: ProbeScores | None = None
        """Of the version that it loaded last. They have the base's too."""
        self.version: str | None = None
        self.is_draining = False
        """It takes no further request, since it is about to reload."""
        self.used_at = 0.0

    def exists(self, weights: Weights) -> bool:
        return self.is_ready_for(weights) or (not weights.person_id and self._folders.has(weights))

    def is_ready_for(self, weights: Weights) -> bool:
        return weights == ("", self.version) and not self.is_draining

    def model_name(self, weights: Weights, base: str) -> str:
        return base

    @asynccontextmanager
    async def use(self, weights: Weights) -> AsyncIterator[None]:
        """An engine that has restarted since its last check would answer with the base, and not say so."""
        if await self._labelled() != weights.version:
            raise EngineUnavailable(f"The engine no longer holds version {weights.version}.")
        try:
            yield
        finally:
            self.used_at = time.monotonic()

    def forget(self, weights: Weights) -> None:
        self.version = None

    async def prepare(self) -> None:
        """An earlier router may have left the engine paused."""
        await self._client.resume()

    async def sync(self, current: str | None, candidate: str | None) -> None:
        self.version = await self._labelled()

    async def _labelled(self) -> str | None:
        label = await self._client.weights_label()
        return {_AS_LAUNCHED: BASE, _UNPROVEN: None}.get(label, label)

    async def reload(self, version: str, base_path: str) -> None:
        """The caller has drained the replica. Raises `VersionRefused` if it is left without a version."""
        weights = Weights("", version)
        try:
            scores = self._scores if version == BASE else ProbeScores.load(self._folders.here(weights))
        except UserError as error:
            raise VersionRefused(str(error), status=404) from error
        if version != BASE and not self._folders.is_full(weights):
            raise VersionRefused(f"{version} is an adapter, and train.weights is full.", status=400)
        self.version = None
        try:
            await self._client.label_weights(_UNPROVEN)
            await self._client.reload_weights(
                base_path if version == BASE else self._folders.on_engine(weights)
            )
        except EngineUnavailable:
            raise
        except EngineError as error:
            raise VersionRefused(f"The engine cannot load version {version}: {error}") from error
        if scores:
            served = await scores.probe.score(self._client, (await self._client.info()).model)
            if why := scores.disagreement(served, self._max_gap, of_base=version == BASE):
                raise VersionRefused(f"After it has loaded version {version}, {why}.", status=422)
        await self._client.label_weights(version)
        self.version, self._scores = version, scores
