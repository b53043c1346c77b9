"""The one training step: a batch and a checkpoint in, an update out.

The online loop and a replay both call it, and it runs on either backend. It stores nothing and serves
nothing. Each step restores the checkpoint that it is given, so one that fails or is rejected leaves no trace.
"""

import asyncio
import gc
import logging
import math
import traceback
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Protocol, TypeVar

import torch

from openclaw.config import Config
from openclaw.engine.probe import PLAIN_EFFECT, Probe, ProbeScores, max_gap
from openclaw.engine.router.client import engine_asleep, until_started
from openclaw.errors import UserError
from openclaw.lessons.teacher import Teacher, past_reasoning
from openclaw.model.codec import Codec
from openclaw.records import BASE, Exclusion, Sample, Turn
from openclaw.store import Store
from openclaw.training.backends.base import Backend, Checkpoint, Means
from openclaw.training.batch import Batch
from openclaw.training.methods import method_of
from openclaw.training.teacher import TeacherClient

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_LEANER = ({"checkpoint_above": 0, "logit_chunk": 32}, {"checkpoint_above": 0, "logit_chunk": 4})
"""The most that these settings may be after memory has run out, once and twice. No result depends on them."""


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


class OutOfMemory(UserError):
    """The step does not fit, even with the leanest settings."""


class Retry(Protocol):
    """Runs a call to the `engine` or the `teacher`. Each source of batches decides how long to retry it."""

    async def __call__(self, server: str, call: Callable[[], Awaitable[_T]], /) -> _T: ...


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
        self._online = online
        self._shares_gpu = online and config.engine.sleep
        self._thread = ThreadPoolExecutor(1, "backend")
        self._backend: Backend | None = None
        self._working = self._is_loaded = False
        self._leaner = iter(_LEANER)

    async def open(self) -> None:
        """Load the model, after any engine on the same GPU has."""
        if self._online and self._config.model.device == "cuda" and self._config.shares_a_gpu:
            await self._retry("engine", lambda: until_started(self._store))
        await self._with_gpu(self._remember_base)

    async def close(self) -> None:
        if not self._working:  # work in flight cannot be interrupted: it ends with the process
            await asyncio.wrap_future(self._thread.submit(self._drop_backend))
        await self._teacher.close()

    async def turn_to(self, store: Store, retry: Retry) -> None:
        """From now on, ask the engine and the teacher for the person of `store`. The backend stays loaded."""
        self._retry = retry
        if store is not self._store:
            await self._teacher.close()
            self._store, self._teacher = store, TeacherClient(self._config, store, self._codec)

    async def run(self, batch: Batch, start: Checkpoint | None) -> Update:
        """Train on `batch`, from `start` or else from the base. May raise `NoUpdateError`."""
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
        plain, writer = self._teacher.models(root)
        codec = await self._retry("engine", lambda: past_reasoning(self._codec, plain.engine))
        return Teacher(self._config, store, codec, plain, writer)

    async def canaries(self) -> dict[str, Update]:
        """For each kind of projection, such as `q_proj`, a random adapter that changes only that, plainly."""
        kinds = sorted({name.split(".")[-3] for name in self._untrained.weights})
        return await self._with_gpu(lambda backend: {kind: self._canary(backend, kind) for kind in kinds})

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
            f"limit is {max_gap(config):g}. Set model.name, model.dtype and model.quantize to what served "
            "these turns, or train.max_gap to accept the difference."
        )

    def _remember_base(self, backend: Backend) -> None:
        self._untrained = backend.state()
        self._base_scores = backend.score(self._probe.prompt_ids, self._probe.reply_ids, frozen=True)

    def _update(
        self, backend: Backend, batches: Sequence[list[Sample]], passes: int, start: Checkpoint | None
    ) -> Update:
        backend.restore(start or self._untrained)
        means = Means()
        for done, samples in enumerate(batches):  # the rate falls to 0 over the last two thirds of them
            means.add(optimize(backend, samples, passes, min(1, 1.5 * (1 - done / len(batches)))))
        metrics = means.result()
        _check_sampler(metrics.get("sampler_gap", 0.0), self._config)
        return Update(backend.state(), self._probe_scores(backend), metrics)

    def _probe_scores(self, backend: Backend) -> ProbeScores:
        ids = self._probe.prompt_ids, self._probe.reply_ids
        return ProbeScores(backend.score(*ids), self._base_scores, max_gap(self._config), *ids)

    def _canary(self, backend: Backend, kind: str) -> Update:
        draws, fresh = torch.Generator().manual_seed(0), self._untrained.weights
        changed = [name for name in fresh if f".{kind}.lora_B" in name]
        noise = {name: torch.randn(fresh[name].shape, generator=draws) for name in changed}
        for size in (0.02, 0.1, 0.5, 2.5):
            weights = fresh | {name: size * each for name, each in noise.items()}
            backend.restore(state := replace(self._untrained, weights=weights))
            if (scores := self._probe_scores(backend)).effect >= PLAIN_EFFECT:
                break
        return Update(state, scores, {})

    async def _with_gpu(self, work: Callable[[Backend], _T]) -> _T:
        """Run `work` on the backend. If the GPU is shared, the engine sleeps meanwhile."""

        async def attempt() -> _T:
            async with engine_asleep(self._store) if self._shares_gpu else nullcontext():
                return await asyncio.wrap_future(self._thread.submit(self._on_thread, work))

        return await self._retry("engine", attempt)

    def _on_thread(self, work: Callable[[Backend], _T]) -> _T:
        """If memory runs out, load the model again with leaner settings, and start over."""
        self._working = True
        try:
            while True:
                try:
                    return self._attempt(work)
                except (RuntimeError, MemoryError) as error:
                    if not _is_out_of_memory(error):
                        raise
                self._drop_backend()  # out here, since the error's traceback holds every tensor of the step
                self._economize()
        finally:
            self._working = False

    def _attempt(self, work: Callable[[Backend], _T]) -> _T:
        self._is_loaded = False
        backend = self._backend = self._backend or open_backend(self._config)
        try:
            if self._shares_gpu:
                backend.acquire_gpu()
            self._is_loaded = True
            return work(backend)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # or its tensors would keep the engine from waking
            raise
        finally:
            if self._shares_gpu:
                backend.release_gpu()

    def _drop_backend(self) -> None:
        if self._backend:
            self._backend.close()
        self._backend = None
        gc.collect()
        torch.cuda.empty_cache()

    def _economize(self) -> None:
        if not self._is_loaded:  # no batch is to blame
            raise UserError(
                "There is no room for the trainer's copy of the model. End other programs on its GPU, or set "
                "train.quantize=nf4; `openclaw-rl doctor` estimates what fits."
            )
        train = self._config.train
        for most in self._leaner:
            if lower := {name: value for name, value in most.items() if value < getattr(train, name)}:
                log.warning("Training ran out of memory. From now on it uses %s.", lower)
                self._config = self._config.model_copy(update={"train": train.model_copy(update=lower)})
                return
        raise OutOfMemory(
            "Training ran out of memory. Lower train.max_tokens, or set train.quantize=nf4; "
            "`openclaw-rl doctor` estimates what fits."
        )


def _is_out_of_memory(error: Exception) -> bool:
    """Only CUDA's allocator has an exception of its own."""
    named = any(words in str(error) for words in ("out of memory", "can't allocate memory"))
    return named or isinstance(error, torch.OutOfMemoryError | MemoryError)


def open_backend(config: Config) -> Backend:
    """Load the model into the configured backend. Only that backend is imported."""
    if config.train.backend == "verl":
        from openclaw.training.backends.verl.driver import VerlBackend

        return VerlBackend(config)
    from openclaw.training.backends.local import LocalBackend

    return LocalBackend(config)


def load_version(store: Store, name: str, config: Config) -> Checkpoint | None:
    """Load a version's checkpoint, after verifying its files. None for the base."""
    if name == BASE:
        return None
    store.versions.require(name)
    return Checkpoint.load(store.versions.folder(name), config)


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
