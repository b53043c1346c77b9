"""The online loop.

    client ⇄ gateway ⇄ router ⇄ engine ◀─ load adapter ┐
                │ turn                                 │
                ▼                                      │
             ledger ⇄ scorer ⇄ judge             gate, publish
                │ turn with its verdict                ▲
                ▼                                      │
             shards ───────▶ trainer ⇄ teacher ──▶ version

The stages meet only in the store and at the engine, so they start together and are retried one by one.
Prefect runs each stage as a task, and retries it after a crash (`tasks/online.py`). `Supervisor` owns the
processes. A stage that stays up for two minutes after a crash has *recovered*, and gets a new task with all
its retries.
"""

import time
from contextlib import suppress
from typing import Any, Literal, cast

from prefect import flow
from prefect.client.schemas import State
from prefect.futures import PrefectConcurrentFuture, PrefectFuture, wait
from prefect.runtime import flow_run
from prefect.states import Cancelled
from prefect.task_runners import ThreadPoolTaskRunner

from flows.reporting import reporting
from openclaw.config import Config, load_config
from openclaw.config.train import Method
from openclaw.runtime.environment import flow_arguments
from openclaw.runtime.processes import POLL_S
from openclaw.runtime.signals import interruptible
from openclaw.runtime.stages import LOOP, stages_for
from openclaw.runtime.supervisor import Supervisor, supervise
from openclaw.store import Store
from tasks.online import (
    StageTask,
    engine,
    gateway,
    judge_engine,
    scorer,
    spare_engine,
    teacher_engine,
    trainer,
)

_Runs = dict[StageTask, PrefectFuture[Any]]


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
    stages = [  # all start at once, each as the process that `openclaw.runtime.stages.MODULES` names
        engine,  # prompt -> reply
        spare_engine,  # only with train.weights=full
        gateway,  # request and reply -> turn
        scorer,  # turn and next state -> verdict
        judge_engine,  # only with judge.launch
        trainer,  # judged turns -> adapter -> gate -> published version
        teacher_engine,  # only with teacher.launch
    ]
    launched = stages_for(config, LOOP)
    _run_until_stopped([stage for stage in stages if stage.name in launched], config)
    return Cancelled(message="Stopped on request.")


def _run_until_stopped(stages: list[StageTask], config: Config) -> None:
    """Submit each stage's task, and return after a signal. Raises `StageFailed` if the loop cannot go on."""
    runs: _Runs = {}
    try:
        with (
            suppress(KeyboardInterrupt),
            interruptible(),
            supervise(config, LOOP) as supervisor,
            reporting(Store(config.data_dir), flow_run.id),
        ):
            for stage in stages:
                runs[stage] = stage.submit(supervisor)
            watch(runs, supervisor)
    finally:
        wait(list(runs.values()))  # the processes have stopped, so each task is about to complete


def watch(runs: _Runs, supervisor: Supervisor) -> None:
    """Until a failure is fatal: give each recovered stage a new task, and record each that is given up."""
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
