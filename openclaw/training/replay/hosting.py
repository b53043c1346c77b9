"""Set a replay up: take its lock, select its turns, and start the engines that its judge and teacher need."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from openclaw.config import Config
from openclaw.engine.router.client import ROUTER
from openclaw.errors import UserError
from openclaw.model.hub import model_folder
from openclaw.records import BASE, Json
from openclaw.runtime.preparing import check_full_weights
from openclaw.runtime.processes import POLL_S
from openclaw.runtime.stage_process import GRACE_S
from openclaw.runtime.supervisor import isolated_config, serving, supervise
from openclaw.store import Store
from openclaw.store.forgetting import finish_interrupted
from openclaw.store.replay_work import ReplayWork, replayed_store
from openclaw.store.scan import Scan
from openclaw.training.replay.plan import make_plan


@contextmanager
def replaying(config: Config) -> Iterator[None]:
    """Hold the replay lock of `data_dir`. The work folder is deleted, unless a failed run can be resumed."""
    work = ReplayWork(config)
    with Store(config.data_dir).processes.hold("replay", wait_s=GRACE_S):
        try:
            yield
        except BaseException:
            if not work.can_resume():
                work.discard()
            raise
        work.discard()


def select(config: Config) -> Json:
    """Choose the turns and save the plan. Bad settings fail here, before a model loads.

    An interrupted replay with the same settings is resumed instead, unless something was taken back since.
    """
    store, work = replayed_store(config), ReplayWork(config)
    if config.engine.sleep and store.processes.find(ROUTER):
        raise UserError(
            "The running loop's engine is on the GPU that the replay would train on. "
            "Stop the loop, or give the replay another GPU with train.gpus."
        )
    finish_interrupted(store)  # or the replay could train on half-forgotten turns
    withdrawals = store.versions.withdrawals()
    resumed = work.can_resume() and work.plan().withdrawals == withdrawals
    if resumed and config.train.traits.learns_lessons and work.last_commit():
        resumed = not store.lessons.dropped_among(work.syllabus().lesson_ids)
    if not resumed:
        if config.replay.start != BASE:
            store.versions.require(config.replay.start)
        store.shards.reconcile()  # a writer that was killed may have left a shard that it had retired
        scan = Scan(store, config.replay.shards, withdrawn=config.replay.include_withdrawn)
        work.begin(make_plan(config, scan, withdrawals))
    store.owner.bind_model(config.model.name)
    if config.train.is_full:
        check_full_weights(config, store.owner)
    model_folder(config.model.name, weights=True)
    with work.in_use():
        return {"stage": "selected", "turns": len(work.plan().turn_ids), "resumed": resumed}


def needs_judging(config: Config) -> bool:
    """Whether to run the judge: only before the first commit, since new verdicts would change the batches."""
    return config.replay.rejudge and ReplayWork(config).last_commit() is None


def needs_lessons(config: Config) -> bool:
    """Whether to choose lessons. After the first commit they stay as they are."""
    return config.train.traits.learns_lessons and ReplayWork(config).last_commit() is None


@contextmanager
def judge_engine(config: Config) -> Iterator[Path]:
    """Start the judge's engine unless one is running. Yields the `data_dir` that holds its address."""
    if config.judge.launch:
        with _launched(config, "judge-engine") as data_dir:
            yield data_dir
    elif config.judge.url or Store(config.data_dir).processes.find(ROUTER):
        yield config.data_dir
    else:
        with serving(own := _apart(config), ["engine", "gateway"], ReplayWork(config).require):
            yield own.data_dir


def teacher_engine(config: Config) -> AbstractContextManager[Path]:
    """Start the teacher's engine if it needs one. Yields the `data_dir` that holds its address."""
    if config.train.traits.learns_lessons:
        return _lesson_engines(config)
    return _launched(config, "teacher-engine") if config.teacher.launch else nullcontext(config.data_dir)


@contextmanager
def _lesson_engines(config: Config) -> Iterator[Path]:
    """Lessons' examples are generated, so they need the model's own engine beside a launched teacher's."""
    store = replayed_store(config)
    if store.processes.find(ROUTER) and (not config.teacher.launch or store.processes.find("teacher-engine")):
        yield config.data_dir
        return
    own = _apart(config)
    if (root := store.lessons.root_of(config.replay.start)) != BASE:
        (link := Store(own.data_dir).versions.folder(root)).unlink(missing_ok=True)
        link.symlink_to(store.versions.folder(root).absolute())
    with serving(own, ["engine", "teacher-engine", "gateway"], ReplayWork(config).require):
        yield own.data_dir


@contextmanager
def _launched(config: Config, name: str) -> Iterator[Path]:
    if Store(config.data_dir).processes.find(name):
        yield config.data_dir
        return
    own = _apart(config)
    with supervise(own, [name]) as supervisor:
        threading.Thread(target=supervisor.keep_running, args=(name,), daemon=True).start()
        processes = Store(own.data_dir).processes
        while not processes.find(name):
            ReplayWork(config).require()
            supervisor.check()
            time.sleep(POLL_S)
        yield own.data_dir


def _apart(config: Config) -> Config:
    """Settings for engines of our own, with a `data_dir` inside the work folder."""
    return isolated_config(config, ReplayWork(config).folder / "engines")
