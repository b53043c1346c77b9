"""Train on a replay's plan, from its last commit on, and record the result as a candidate."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, nullcontext
from pathlib import Path

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.engine.client import EngineError, EngineUnavailable
from openclaw.errors import UserError
from openclaw.promotion.probe import Probe, ProbeScores, max_gap
from openclaw.records import BASE, Exclusion, Json, Sample
from openclaw.store import Store
from openclaw.store.replay_work import ReplayWork
from openclaw.store.scan import Scan
from openclaw.training.backend import Backend, NonFiniteError, explaining_memory, open_backend, train_step
from openclaw.training.checkpoint import Checkpoint
from openclaw.training.learner import Update
from openclaw.training.methods import teaches
from openclaw.training.metrics import Means
from openclaw.training.replay.agreement import check_base
from openclaw.training.replay.feed import Batch, Feed
from openclaw.training.replay.plan import nothing_to_train_on
from openclaw.training.replay.position import TRAINED, Position
from openclaw.training.replay.result import left_out, record, report
from openclaw.training.teacher import TeacherClient

_COMMIT_SHARE = 0.1
"""The most of its time that a replay spends on commits. A quick step does not wait for the disk each time."""
_TEACHER_ATTEMPTS = 30
_RETRY_S = 2.0


async def train(
    config: Config,
    progress: Callable[[Json], None],
    *,
    engines: Path | None = None,
    flow_run: str | None = None,
) -> Json:
    """Safe to call again after any interruption, and after success."""
    store, work = Store(config.data_dir), ReplayWork(config)
    with work.in_use():
        replay = Replay(config, store, work)
        position = replay.position
        if not (position.version and store.versions.get(position.version)):
            async with _teacher(config, Store(engines) if engines else store, replay.codec) as teacher:
                with explaining_memory(), closing(open_backend(config)) as backend:
                    await replay.run(backend, teacher, progress)
                    if position.steps:
                        record(config, store, work, position, replay.finish(backend), flow_run)
    if not position.steps:
        work.discard()
        raise nothing_to_train_on(replay.scan, left_out(replay.plan, position))
    return report(config, replay.plan, position)


class Replay:
    """A step follows from its batch and the state before it, so every commit leads to the same result."""

    def __init__(self, config: Config, store: Store, work: ReplayWork) -> None:
        self.codec = Codec.load(config.model)
        self._config = config
        self._versions = store.versions
        self._work = work
        self.plan = work.plan()
        self.scan = Scan(store, config.replay.shards)
        self._commit_at = 0.0
        start, last = config.replay.start, work.last_commit()
        fresh = Position([""] * len(self.plan.turn_ids), store.versions.depth(start))
        self.position = Position.load(last) if last else fresh
        folder = last or (start != BASE and store.versions.folder(store.versions.require(start).name))
        self._state = Checkpoint.load(folder, config.train.lora) if folder else None

    async def run(
        self, backend: Backend, teacher: TeacherClient | None, progress: Callable[[Json], None]
    ) -> None:
        position, turns = self.position, len(self.plan.turn_ids)
        if self._state:
            backend.restore(self._state)
        progress(self._progress())
        feed = Feed(self._config, self.codec, self.scan, self._work, self.plan.turn_ids)
        for batch in feed.batches(position.done):
            self._work.require()
            if position.done % turns == 0:
                position.means = Means()
            if position.done < turns and batch.from_base:
                gap = check_base(backend, batch.from_base, self._config)
                position.agreement.add({"gap": gap}, len(batch.from_base))
            await self._step(backend, teacher, batch)
            position.done += len(batch)
            if time.monotonic() >= self._commit_at:
                self._commit(backend)
            progress(self._progress())

    def finish(self, backend: Backend) -> Update:
        """Name the result, and commit that."""
        at, probe = self.position, Probe.build(self.codec)
        at.version = at.version or self._versions.new_name(at.parent_depth + at.steps)
        self._commit(backend)
        trained = backend.score(probe.prompt_ids, probe.reply_ids)
        base = backend.score(probe.prompt_ids, probe.reply_ids, frozen=True)
        return Update(backend.state(), at.means.result(), ProbeScores(trained, base, max_gap(self._config)))

    async def _step(self, backend: Backend, teacher: TeacherClient | None, batch: Batch) -> None:
        samples, settings = list(batch.samples.values()), self._config.train
        for turn, reason in batch.left_out.items():
            self.position.mark(turn, reason)
        outcome = TRAINED if samples and teaches(settings.method, samples) else Exclusion.NO_SIGNAL
        if outcome == TRAINED:
            before = backend.state()
            try:
                metrics = train_step(backend, await _annotated(teacher, samples), settings.passes)
            except NonFiniteError:
                backend.restore(before)
                outcome = Exclusion.NON_FINITE
            else:
                metrics.pop("staleness", None)  # it is not known
                self.position.means.add(metrics)
                self.position.steps += 1
        for turn in batch.samples:
            self.position.mark(turn, outcome)

    def _commit(self, backend: Backend) -> None:
        started = time.monotonic()
        self.position.corrupt |= self.scan.corrupt
        with self._work.commit() as folder:
            backend.state().save(folder)
            self.position.save(folder)
        self._commit_at = started + (time.monotonic() - started) / _COMMIT_SHARE

    def _progress(self) -> Json:
        total = len(self.plan.turn_ids) * self._config.replay.epochs
        at = self.position
        return {"stage": "training", "done": at.done, "total": total, "loss": at.means.result().get("loss")}


@asynccontextmanager
async def _teacher(config: Config, engines: Store, codec: Codec) -> AsyncIterator[TeacherClient | None]:
    teacher = TeacherClient(config.teacher, engines, codec) if config.teacher.served else None
    async with teacher.engine if teacher else nullcontext():
        yield teacher


async def _annotated(teacher: TeacherClient | None, samples: list[Sample]) -> list[Sample]:
    attempts = 0
    while teacher:
        try:
            return await teacher.annotate(samples)
        except EngineError as error:
            attempts += 1
            if attempts == _TEACHER_ATTEMPTS or not isinstance(error, EngineUnavailable):
                raise UserError(f"The teacher failed: {error} Run the replay again to go on.") from error
            await asyncio.sleep(_RETRY_S)
    return samples
