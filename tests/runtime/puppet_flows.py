"""Flows that need no model."""

import gc
import time
from pathlib import Path

import psutil
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.events.clients import PrefectEventsClient
from prefect.events.worker import EventsWorker
from prefect.futures import wait
from prefect.runtime import flow_run, task_run

from flows.online import watch
from openclaw.config import load_config
from openclaw.records import BASE, Check, Standing, Version
from openclaw.runtime import supervisor as supervising
from openclaw.runtime.environment import reveal
from openclaw.runtime.processes import StageFailed, run_to_end
from openclaw.runtime.stage_process import tell_command
from openclaw.store import Store
from tasks.online import gateway, report_version, scorer, trainer
from tests.support.loop import alive
from tests.support.waiting import eventually

JOB = "tests.runtime.puppet_job"


@flow(persist_result=False)
def waits(arguments: list[str] | None = None, until: str = ""):
    tell_command({"run": flow_run.id})
    eventually(Path(until).exists)
    return {"key": load_config(reveal(arguments)).gateway.api_key.get_secret_value()}


@flow(persist_result=False)
def times_out(arguments: list[str] | None = None):
    """The first attempt hangs until Prefect's timeout. Returns what the second finds left of it."""
    first = []

    def remember(progress):
        first.extend(map(psutil.Process, progress["pids"]))

    @task(timeout_seconds=6, retries=20, cache_policy=NO_CACHE)
    def attempt():
        if not first:  # on a busy machine, the timeout can come before the job has started
            run_to_end(load_config(reveal(arguments)), "job", [JOB, "hangs"], remember)
        return {"attempt": task_run.run_count, "started": len(first), "alive": len(alive(first))}

    return attempt()


@flow(persist_result=False)
def restarts(arguments: list[str] | None = None):
    """The online flow's tasks, on puppets and with one quick retry. Ends when the gateway is given up on."""
    config = load_config(reveal(arguments))
    supervising.is_serving = lambda *_: True
    supervising.STEADY_S = 3
    behaviours = {gateway: "runs", scorer: "crashes", trainer: "refuses"}
    modules = {stage.name: ("tests.runtime.puppet", stage.name, how) for stage, how in behaviours.items()}
    supervisor = supervising.Supervisor(config, Store(config.data_dir), modules)
    supervisor.check()
    stages = [stage.with_options(retries=1, retry_delay_seconds=0.01) for stage in behaviours]
    runs = {stage: stage.submit(supervisor) for stage in stages}
    try:
        watch(runs, supervisor)
    except StageFailed as failure:
        return {"failure": str(failure), "run": flow_run.id}
    finally:
        supervisor.stop()
        wait(list(runs.values()))


@flow(persist_result=False)
def reports_updates(arguments: list[str] | None = None, count: int = 0):
    """Returns how many more objects are alive after `count` updates than before them."""
    # Otherwise it holds up to 700 events, for up to 30 s, until the server confirms them.
    EventsWorker.set_client_override(PrefectEventsClient, checkpoint_every=1)
    refuses = (Check("refusals", False, "it refuses"),)

    def objects_after(updates):
        for n in range(updates):
            verdict = (Standing.REJECTED, refuses) if n == 0 else ()
            report_version(
                Version(f"v{n}", BASE, n, time.time(), "rl", 4, {"loss": 0.5}, *verdict), return_state=True
            )
        EventsWorker.instance().wait_until_empty()
        time.sleep(3)  # the logs are sent in batches
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(10)
    return {"growth": objects_after(count) - before}
