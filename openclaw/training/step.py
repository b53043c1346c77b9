"""The one training step: a batch and a checkpoint in, an update out.

The online loop and a replay both call it, and it runs on either backend. It stores nothing and serves
nothing. Each step restores the checkpoint that it is given, so one that fails or is rejected leaves no trace.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Protocol, TypeVar

import torch

from openclaw.config import Config
from openclaw.engine.client import EngineError, EngineUnavailable
from openclaw.engine.router.client import engine_asleep
from openclaw.errors import UserError
from openclaw.gate.probe import Probe, ProbeScores, max_gap
from openclaw.lessons.teacher import Teacher
from openclaw.model.codec import Codec
from openclaw.records import BASE, Exclusion, Sample, Turn
from openclaw.store import Store
from openclaw.training.backends.base import Backend, Checkpoint, Means
from openclaw.training.batch import Batch
from openclaw.training.methods import method_of
from openclaw.training.teacher import TeacherClient

_T = TypeVar("_T")


@dataclass(frozen=True)
class Update:
    """A step's result: the new checkpoint, its scores for the gate's probe, and the metrics."""

    state: Checkpoint
    probe: ProbeScores
    metrics: dict[str, float]

    def save(self, folder: Path) -> None:
        self.state.save(folder)
        self.probe.save(folder)


class NoUpdateError(Exception):
    """The batch gave no update. `reason` is its turns' exclusion, and the message a clause for the user."""

    def __init__(self, reason: Exclusion, why: str) -> None:
        super().__init__(why)
        self.reason = reason


class Retry(Protocol):
    """Runs a call to the `engine` or the `teacher`. Each source of batches decides how long to retry it."""

    async def __call__(self, server: str, call: Callable[[], Awaitable[_T]], /) -> _T: ...


def is_transient(error: EngineError) -> bool:
    """Whether the server is down, busy or failing, as opposed to refusing the request."""
    return isinstance(error, EngineUnavailable) or error.status in (408, 429) or (error.status or 0) >= 500


class Step:
    """Runs training steps. It owns the teacher, and the backend, which works on a thread of its own.

    `online` says that the loop's engine is running, so the GPU may be shared.
    The engines' addresses are looked up in `store`.
    """

    def __init__(self, config: Config, store: Store, codec: Codec, retry: Retry, *, online: bool) -> None:
        self._config = config
        self._store = store
        self._codec = codec
        self._retry = retry
        self._method = method_of(config.train)
        self._teacher = TeacherClient(config, store, codec)
        self._probe = Probe.build(codec)
        self._shares_gpu = online and config.engine.sleep
        self._thread = ThreadPoolExecutor(1, "backend")
        self._backend: Backend | None = None
        self._working = False

    async def open(self) -> None:
        """Load the model."""
        await self._with_gpu(self._remember_base)

    async def close(self) -> None:
        backend, self._backend = self._backend, None
        if backend and not self._working:  # work in flight cannot be interrupted: it ends with the process
            await asyncio.wrap_future(self._thread.submit(backend.close))
        await self._teacher.close()

    async def turn_to(self, store: Store, retry: Retry) -> None:
        """From now on, ask the engine and the teacher for the person of `store`. The backend stays loaded."""
        self._retry = retry
        if store is not self._store:
            await self._teacher.close()
            self._store, self._teacher = store, TeacherClient(self._config, store, self._codec)

    async def run(self, batch: Batch, start: Checkpoint | None) -> Update:
        """Train on `batch`, from `start` or else from a new adapter. May raise `NoUpdateError`."""
        hinted = any(sample.teacher_prompts for sample in batch.samples)
        if self._method.needs_hints and not hinted:
            why = f"its turns had no hint, and `{self._config.train.method}` changes nothing without one"
            raise NoUpdateError(Exclusion.NO_SIGNAL, why)

        async def prepare() -> list[Sample]:
            if hinted:
                await self._teacher.connect()
            return await self._teacher.annotate(batch.samples)

        samples = await self._retry("teacher" if self._config.teacher.served else "engine", prepare)
        return await self._with_gpu(
            lambda backend: self._update(backend, [samples], self._config.train.passes, start)
        )

    async def lesson_teacher(self, store: Store, root: str) -> Teacher:
        """The teacher of lessons that are trained on top of `root`. It keeps its examples in `store`."""
        await self._retry("teacher", self._teacher.connect)
        return Teacher(self._config, store, self._codec, *self._teacher.models(root))

    async def run_minibatches(self, batches: Sequence[list[Sample]], start: Checkpoint | None) -> Update:
        """Make one optimizer update on each minibatch of lessons' examples. May raise `NoUpdateError`."""
        return await self._with_gpu(lambda backend: self._update(backend, batches, 1, start))

    async def check_base(self, turns: Sequence[Turn]) -> float:
        """Check that our base model sampled these turns. Returns the mean gap in log-probabilities.

        A replay needs this: `run` checks only turns sampled by the version being trained, and a replay has
        none.
        """
        gap, config = await self._with_gpu(lambda backend: _base_gap(backend, turns)), self._config
        if gap <= max_gap(config):
            return gap
        raise UserError(
            f"The log-probabilities of {config.model.name} in {config.model.dtype} differ by {gap:.4f} on "
            f"average from those stored for {', '.join(sorted({turn.model for turn in turns}))}, and the "
            f"limit is {max_gap(config):g}. Set model.name and model.dtype to what served these turns, or "
            "train.max_gap to accept the difference."
        )

    def _remember_base(self, backend: Backend) -> None:
        self._new_adapter = backend.state()
        self._base_scores = backend.score(self._probe.prompt_ids, self._probe.reply_ids, frozen=True)

    def _update(
        self, backend: Backend, batches: Sequence[list[Sample]], passes: int, start: Checkpoint | None
    ) -> Update:
        backend.restore(start or self._new_adapter)
        means = Means()
        for done, samples in enumerate(batches):  # the rate falls to 0 over the last two thirds of them
            means.add(optimize(backend, samples, passes, min(1, 1.5 * (1 - done / len(batches)))))
        metrics = means.result()
        _check_sampler(metrics.get("sampler_gap", 0.0), self._config)
        scores = backend.score(self._probe.prompt_ids, self._probe.reply_ids)
        return Update(backend.state(), ProbeScores(scores, self._base_scores, max_gap(self._config)), metrics)

    async def _with_gpu(self, work: Callable[[Backend], _T]) -> _T:
        """Run `work` on the backend. If the GPU is shared, the engine sleeps meanwhile."""

        async def attempt() -> _T:
            async with engine_asleep(self._store) if self._shares_gpu else nullcontext():
                return await asyncio.wrap_future(self._thread.submit(self._on_thread, work))

        return await self._retry("engine", attempt)

    def _on_thread(self, work: Callable[[Backend], _T]) -> _T:
        self._working = True
        try:
            backend = self._backend = self._backend or open_backend(self._config)
            if not self._shares_gpu:
                return work(backend)
            try:
                backend.acquire_gpu()
                return work(backend)
            finally:
                backend.release_gpu()
        except torch.OutOfMemoryError:
            raise UserError(
                "Training ran out of memory. Lower train.max_tokens, or set train.quantize=nf4; "
                "`openclaw-rl doctor` estimates what fits."
            ) from None
        finally:
            self._working = False


def open_backend(config: Config) -> Backend:
    """Load the model into the configured backend. Only that backend is imported."""
    if config.train.backend == "verl":
        from openclaw.training.backends.verl.driver import VerlBackend

        return VerlBackend(config)
    from openclaw.training.backends.local import LocalBackend

    return LocalBackend(config)


def load_version(store: Store, name: str, config: Config) -> Checkpoint | None:
    """Load a version's checkpoint, after verifying its files. None for the base, which has no adapter."""
    if name == BASE:
        return None
    store.versions.require(name)
    return Checkpoint.load(store.versions.folder(name), config.train.lora)


def optimize(backend: Backend, samples: Sequence[Sample], passes: int, rate: float = 1.0) -> dict[str, float]:
    """Make `passes` optimizer updates on the samples.

    Returns the first pass's metrics, but the last pass's clip fractions, since the first never clips.
    """
    backend.begin(samples, rate)
    results = []
    for _ in range(passes):
        results.append(backend.train_pass())
        if not (math.isfinite(results[-1]["loss"]) and math.isfinite(results[-1]["grad_norm"])):
            raise NoUpdateError(Exclusion.NON_FINITE, "its loss or gradient was not finite")
    return results[0] | {name: value for name, value in results[-1].items() if name.endswith("clip_fraction")}


def _check_sampler(gap: float, config: Config) -> None:
    """Stop if the trainer cannot reproduce the engine's log-probabilities: its ratios would be noise."""
    if gap > max_gap(config):
        raise UserError(
            f"The trainer's log-probabilities differ from the engine's by {gap:.4f} on average, and the "
            f"limit is {max_gap(config):g}. Check that the engine serves {config.model.name} in "
            f"{config.model.dtype} and reports raw log-probabilities, or set model.dtype or train.max_gap."
        )


def _base_gap(backend: Backend, turns: Sequence[Turn]) -> float:
    gaps: list[float] = []
    for turn in turns:
        scores = backend.score(turn.prompt_ids, turn.response_ids, frozen=True)
        gaps += (abs(ours - stored) for ours, stored in zip(scores, turn.response_logprobs, strict=True))
    return fmean(gaps)
