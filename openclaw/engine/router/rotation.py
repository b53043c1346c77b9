"""With full weights, decide which replica reloads which version, and when. `full_weights` has the scheme."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from openclaw.engine.client import EngineError
from openclaw.engine.router.adapters import Weights
from openclaw.engine.router.full_weights import LoadedCheckpoint
from openclaw.engine.router.replica import Replica, State
from openclaw.engine.router.routing import Dispatcher
from openclaw.store import STORE_ERRORS, Store

_POLL_S = 0.05
_AFTER_FAILURE_S = 1.0
_IDLE_S, _PATIENCE_S = 0.5, 30
"""The spare keeps its version until it has been idle, or another has been wanted, for this long. Otherwise
the gate and the teacher, who ask one thing after another, would have it reload for every request."""


class Rotation:
    """Reloads one replica at a time, and never the last that holds the current version."""

    def __init__(self, replicas: Sequence[Replica], dispatcher: Dispatcher, store: Store) -> None:
        self._held = {each: each.holding for each in replicas if isinstance(each.holding, LoadedCheckpoint)}
        self._dispatcher = dispatcher
        self._versions = store.versions
        self._current: str | None = None

    async def run(self) -> None:
        """Until cancelled."""
        wanted_since = time.monotonic()
        while True:
            await asyncio.sleep(_POLL_S)  # also lets the callers in who waited for the last reload
            if (version := self._next_version()) and (replica := self._spare()):
                is_in_use = replica.in_flight or time.monotonic() - self._held[replica].used_at < _IDLE_S
                if is_in_use and self._serving() and time.monotonic() - wanted_since < _PATIENCE_S:
                    continue
                await self._reload(replica, version)
            wanted_since = time.monotonic()

    def _up(self, wanted: Callable[[str | None], bool]) -> list[Replica]:
        return [each for each, held in self._held.items() if each.state is State.UP and wanted(held.version)]

    def _serving(self) -> list[Replica]:
        with suppress(*STORE_ERRORS):  # chat goes on with the last that was known
            self._current = self._versions.current()
        return self._up(lambda version: version == self._current)

    def _next_version(self) -> str | None:
        """The current one if no replica has it, then those that callers wait for, then it for the rest."""
        serving, others = self._serving(), self._up(lambda version: version != self._current)
        awaited = (weights.version for weights in self._dispatcher.awaited())
        missing = next((version for version in awaited if not self._up({version}.__contains__)), None)
        if not serving:
            return self._current
        return missing or (self._current if len(others) > 1 else None)

    def _spare(self) -> Replica | None:
        """Of those that are not needed for chat, one with no version first, and the least busy."""
        serving = self._serving()
        free = self._up(lambda version: version != self._current) or serving[1:]
        return min(
            free, key=lambda each: (self._held[each].version is not None, each.in_flight), default=None
        )

    async def _reload(self, replica: Replica, version: str) -> None:
        held = self._held[replica]
        held.is_draining = True
        try:
            while replica.in_flight and self._serving() != [replica]:
                await asyncio.sleep(_POLL_S)
            if self._serving() != [replica]:  # or what it holds was published meanwhile
                await replica.while_up(lambda: held.reload(version, replica.info.root))
                replica.refusal = None
        except EngineError as error:
            replica.refusal = error if version == self._current else None
            self._dispatcher.refuse(Weights("", version), error)
            await asyncio.sleep(_AFTER_FAILURE_S)
        finally:
            held.is_draining = False
            self._dispatcher.notify()
