"""The online loop.

    client ⇄ gateway ⇄ engine ◀──────── load adapter ──┐
                │ turn                                 │
                ▼                                      │
             ledger ⇄ scorer ⇄ judge                publish
                │ turn with its verdict                ▲
                ▼                                      │
             shards ───────▶ trainer ⇄ teacher ──▶ version

The stages meet only in the store and at the engine, so they start together and are retried one by one.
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
from openclaw.config.train import Method
from openclaw.runtime.environment import flow_config
from openclaw.runtime.processes import POLL_S
from openclaw.runtime.signals import interruptible
from openclaw.runtime.stages import LOOP, stages_for
from openclaw.runtime.supervisor import Supervisor, supervise
from openclaw.store import Store
from tasks.online import StageTask, engine, gateway, judge_engine, scorer, teacher_engine, trainer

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
        method: The method, with the learning rate of its shipped config unless `arguments` sets one.
        backend: Where to train.
    """
    chosen = {"train.method": method, "train.backend": backend}
    overrides = [f"{key}={value}" for key, value in chosen.items() if value]
    config = flow_config([*([method] if method else []), *(arguments or [])], *overrides)

    pipeline = [engine, gateway, scorer, judge_engine, trainer, teacher_engine]
    launched = stages_for(config, LOOP)  # an engine may be external, or not needed
    runs: _Runs = {}
    try:
        with (
            suppress(KeyboardInterrupt),
            interruptible(),
            supervise(config, LOOP) as supervisor,
            reporting(Store(config.data_dir), flow_run.id),
        ):
            for stage in pipeline:
                if stage.name in launched:
                    runs[stage] = stage.submit(supervisor)
            follow(runs, supervisor)
    finally:
        wait(list(runs.values()))
    return Cancelled(message="Stopped on request.")


def follow(runs: _Runs, supervisor: Supervisor) -> None:
    """Act on each task run that ends, until one that failed ends the flow."""
    while True:
        supervisor.check()
        for stage, run in list(runs.items()):
            if not cast(PrefectConcurrentFuture[Any], run).wrapped_future.done():
                continue
            if isinstance(outcome := run.result(raise_on_failure=False), BaseException):
                supervisor.give_up(stage.name, outcome)
                del runs[stage]
            else:  # it has recovered, and gets its full number of retries again
                runs[stage] = stage.submit(supervisor)
        time.sleep(POLL_S)
