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

from contextlib import suppress
from typing import Literal

from prefect import flow
from prefect.client.schemas import State
from prefect.futures import wait
from prefect.runtime import flow_run
from prefect.states import Cancelled
from prefect.task_runners import ThreadPoolTaskRunner

from openclaw.config.train import Method
from openclaw.store import Store
from openclaw.supervisor.arguments import flow_config
from openclaw.supervisor.signals import interruptible
from openclaw.supervisor.stages import LOOP, stages_for
from openclaw.supervisor.supervisor import supervise
from tasks.stages import STAGES
from tasks.updates import reporting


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

    runs = []
    try:
        with (
            suppress(KeyboardInterrupt),
            interruptible(),
            supervise(config, LOOP) as supervisor,
            reporting(Store(config.data_dir), flow_run.id),
        ):
            runs = [STAGES[name].submit(supervisor) for name in stages_for(config, LOOP)]
            supervisor.watch()
    finally:
        wait(runs)
    return Cancelled(message="Stopped on request.")
