"""The online loop.

    client ⇄ gateway ⇄ engine ◀──────── load adapter ──┐
                │ turn                                 │
                ▼                                      │
             ledger ⇄ scorer ⇄ judge                publish
                │ turn with its verdict                ▲
                ▼                                      │
             shards ───────▶ trainer ⇄ teacher ──▶ version

The stages meet only in the store and at the engine, so they start together and are retried one by one.
Prefect runs each stage as a task, waits between its attempts, retries it and gives up (`tasks/online.py`).
Our `Supervisor` owns the processes, and says when a stage has recovered.
"""

import contextvars
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, cast
from uuid import UUID

import httpx
from prefect import flow, get_client
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas import State
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.exceptions import PrefectException
from prefect.futures import PrefectConcurrentFuture, PrefectFuture, wait
from prefect.runtime import flow_run
from prefect.states import Cancelled
from prefect.task_runners import ThreadPoolTaskRunner

from flows.client import close_dead_runs
from openclaw.config import Config, load_config
from openclaw.config.train import Method
from openclaw.observe.overview import learning_curve, turn_counts
from openclaw.runtime.environment import flow_arguments
from openclaw.runtime.event_log import VersionFeed
from openclaw.runtime.processes import POLL_S
from openclaw.runtime.signals import interruptible
from openclaw.runtime.stages import LOOP, stages_for
from openclaw.runtime.supervisor import Supervisor, supervise
from openclaw.store import STORE_ERRORS, Store
from tasks.online import StageTask, engine, gateway, judge_engine, scorer, teacher_engine, trainer, update

_Runs = dict[StageTask, PrefectFuture[Any]]

_REPORT_EVERY_S = 2
_REPORTS_PER_REFRESH = 5
_OUTAGES = (httpx.HTTPError, PrefectException, *STORE_ERRORS)


@flow(name="openclaw-rl", task_runner=ThreadPoolTaskRunner(max_workers=8), retries=0, persist_result=False)
def online(
    arguments: list[str] | None = None,
    method: Method | None = None,
    backend: Literal["local", "verl"] | None = None,
) -> State[None]:
    """Serve the model, judge its replies by what comes next, and train on them, until stopped.

    Args:
        arguments: Config names or YAML paths, then `key=value` overrides. Give keys in the environment.
        method: The method, with its own learning rate and passes unless `arguments` sets them.
        backend: Where to train.
    """
    config = load_config(flow_arguments(arguments, {"train.method": method, "train.backend": backend}))
    pipeline = [
        engine,  # prompt -> reply
        gateway,  # request and reply -> turn
        scorer,  # turn and next state -> verdict
        judge_engine,  # only with judge.launch
        trainer,  # judged turns -> version, which the engine loads
        teacher_engine,  # only with teacher.launch
    ]
    launched = stages_for(config, LOOP)
    _run_until_stopped([stage for stage in pipeline if stage.name in launched], config)
    return Cancelled(message="Stopped on request.")


def _run_until_stopped(stages: list[StageTask], config: Config) -> None:
    """Submit each stage's task, and return after a signal. Raises `StageFailed` if the loop cannot go on."""
    runs: _Runs = {}
    try:
        with (
            suppress(KeyboardInterrupt),
            interruptible(),
            supervise(config, LOOP) as supervisor,
            _reporting(Store(config.data_dir), flow_run.id),
        ):
            for stage in stages:
                runs[stage] = stage.submit(supervisor)
            watch(runs, supervisor)
    finally:
        wait(list(runs.values()))  # the processes have stopped, so each task is about to complete


def watch(runs: _Runs, supervisor: Supervisor) -> None:
    """Resubmit each stage that has recovered and record each that has failed, until a failure is fatal."""
    while True:
        supervisor.check()
        for stage, run in list(runs.items()):
            # The thread's own future, because `run.state` asks the server, which may be down.
            if not cast(PrefectConcurrentFuture[Any], run).wrapped_future.done():
                continue
            if isinstance(outcome := run.result(raise_on_failure=False), BaseException):
                supervisor.record_failure(stage.name, outcome)
                del runs[stage]
            else:  # a new task run has its full number of retries
                runs[stage] = stage.submit(supervisor)
        time.sleep(POLL_S)


@contextmanager
def _reporting(store: Store, run_id: str | None) -> Iterator[None]:
    """Show the learning in Prefect's UI: a short task for each new version, and two artifacts.

    It runs in a thread of its own, so a Prefect server that hangs delays no restart.
    """
    previous_run = store.health.note("flow_run")
    store.health.set_note("flow_run", run_id)
    done = threading.Event()
    arguments = (_report, store, VersionFeed(store), None if previous_run == run_id else previous_run, done)
    thread = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(3)


def _report(store: Store, versions: VersionFeed, previous_run: str | None, done: threading.Event) -> None:
    if previous_run:
        with suppress(*_OUTAGES):
            close_dead_runs(UUID(previous_run))  # we hold the lock on `data_dir`, so that run is over
    turns, curve = _Artifact("turns", "Turn counts"), _Artifact("learning-curve", "Learning curve")
    polls, is_last = 0, False
    while True:
        with suppress(*_OUTAGES):
            fresh = [version for version in versions.since_last_call() if version.origin == "online"]
            for version in fresh:
                update(version, return_state=True)
            if fresh or is_last or polls % _REPORTS_PER_REFRESH == 0:
                turns.show(turn_counts(store))
                curve.show(learning_curve(store))
        if is_last:
            return
        polls, is_last = polls + 1, done.wait(_REPORT_EVERY_S)


class _Artifact:
    """A Markdown artifact that is updated in place, since a run of months would leave thousands."""

    def __init__(self, key: str, description: str) -> None:
        self._key = key
        self._description = description
        self._id: UUID | None = None
        self._shown = ""

    def show(self, markdown: str) -> None:
        if self._id is None:
            self._id = create_markdown_artifact(markdown, self._key, self._description)  # type: ignore[assignment]
        elif markdown != self._shown:
            with get_client(sync_client=True) as client:
                client.update_artifact(self._id, ArtifactUpdate(data=markdown))
        self._shown = markdown
