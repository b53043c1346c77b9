"""A backend as the asynchronous trainer uses it: on a thread of its own, and with the card to itself."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from openclaw.config import Config
from openclaw.engine.remote import engine_asleep
from openclaw.promotion.probe import Probe, ProbeScores, max_gap
from openclaw.records import BASE, Sample
from openclaw.store import Store
from openclaw.training.agreement import check_sampler
from openclaw.training.backend import Backend, explaining_memory, open_backend, train_step
from openclaw.training.checkpoint import Checkpoint

_T = TypeVar("_T")


@dataclass(frozen=True)
class Update:
    """The outcome of a step. Nothing is stored or served yet."""

    state: Checkpoint
    metrics: dict[str, float]
    probe: ProbeScores

    def save(self, folder: Path) -> None:
        self.state.save(folder)
        self.probe.save(folder)


class Learner:
    """Every step starts from its parent's folder, so one that fails or is rejected leaves no trace."""

    def __init__(self, config: Config, store: Store, probe: Probe) -> None:
        self._config = config
        self._store = store
        self._probe = probe
        self._thread = ThreadPoolExecutor(1, "backend")
        self._backend: Backend | None = None
        self._working = False

    async def open(self) -> None:
        if (current := self._store.versions.current()) != BASE:
            self._load(current)  # a version that does not fit the settings fails now, not at the first step
        await self._with_card(self._remember_base)

    async def update(self, parent: str, samples: list[Sample]) -> Update:
        return await self._with_card(lambda backend: self._update(backend, parent, samples))

    async def close(self) -> None:
        backend, self._backend = self._backend, None
        if backend and not self._working:  # work in flight cannot be interrupted: it ends with the process
            await asyncio.wrap_future(self._thread.submit(backend.close))

    def _remember_base(self, backend: Backend) -> None:
        self._fresh = backend.state()
        self._base_scores = backend.score(self._probe.prompt_ids, self._probe.reply_ids, frozen=True)

    def _update(self, backend: Backend, parent: str, samples: list[Sample]) -> Update:
        backend.restore(self._fresh if parent == BASE else self._load(parent))
        metrics = train_step(backend, samples, self._config.train.passes)
        check_sampler(metrics, self._config)
        scores = backend.score(self._probe.prompt_ids, self._probe.reply_ids)
        return Update(backend.state(), metrics, ProbeScores(scores, self._base_scores, max_gap(self._config)))

    def _load(self, version: str) -> Checkpoint:
        return Checkpoint.load(self._store.versions.folder(version), self._config.train.lora)

    async def _with_card(self, work: Callable[[Backend], _T]) -> _T:
        """On a shared card: put the engine to sleep, work, free the memory, wake it."""
        async with engine_asleep(self._store) if self._config.engine.sleep else nullcontext():
            return await asyncio.wrap_future(self._thread.submit(self._on_thread, work))

    @explaining_memory()
    def _on_thread(self, work: Callable[[Backend], _T]) -> _T:
        self._working = True
        try:
            backend = self._backend = self._backend or open_backend(self._config)
            if not self._config.engine.sleep:
                return work(backend)
            try:
                backend.take_card()
                return work(backend)
            finally:
                backend.free_card()
        finally:
            self._working = False
