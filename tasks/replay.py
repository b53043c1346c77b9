"""The steps of a replay. Each goes on from the work files, so a crash is a retry."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import Task, get_run_logger, task
from prefect.artifacts import create_progress_artifact, create_table_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State, TaskRun
from prefect.runtime import flow_run

from openclaw.config import Config
from openclaw.records import Json
from openclaw.runtime.processes import StageCrashed, run_job
from openclaw.runtime.stage_process import tell_command
from openclaw.training.replay import hosting

_RETRIES = 3
_ARTIFACT_EVERY_S = 5.0


def _has_crashed(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> bool:
    return isinstance(state.data, StageCrashed)


@task(task_run_name="select", cache_policy=NO_CACHE, persist_result=False)
def select(config: Config) -> None:
    """Chooses the turns, or finds an interrupted replay to go on with."""
    selected = hosting.select(config)
    get_run_logger().info(
        "%s with %d turns.", "Going on" if selected["resumed"] else "Starting", selected["turns"]
    )
    tell_command(selected)


@task(
    task_run_name="rejudge",
    retries=_RETRIES,
    retry_condition_fn=_has_crashed,
    cache_policy=NO_CACHE,
    persist_result=False,
)
def rejudge(config: Config) -> None:
    """Asks the judge again."""
    with hosting.judge_engine(config) as engines:
        _watch(config, "replay-judge", ["openclaw.scoring.rejudge", str(engines)])


@task(
    task_run_name="train",
    retries=_RETRIES,
    retry_condition_fn=_has_crashed,
    cache_policy=NO_CACHE,
    persist_result=False,
)
def train(config: Config) -> Json:
    """Trains on the turns, and records a candidate version."""
    with hosting.teacher_engine(config) as engines:
        result = _watch(
            config, "replay-trainer", ["openclaw.training.replay", str(engines), flow_run.id or ""]
        )
    counts = {"trained": result["turns"]["trained"]} | result["turns"]["left_out"]
    table = [{"outcome": outcome, "turns": turns} for outcome, turns in counts.items()]
    with suppress(httpx.HTTPError):
        create_table_artifact(table, key="replay-turns", description=f"The turns behind {result['version']}.")
    get_run_logger().info("Recorded the candidate %s after %d steps.", result["version"], result["steps"])
    return result


def _watch(config: Config, name: str, module: Sequence[str]) -> Json:
    """Run a job, and show its progress in the terminal and in Prefect. It outlasts an outage of Prefect."""
    artifact: UUID | None = None
    due_at = 0.0

    def show(progress: Json) -> None:
        nonlocal artifact, due_at
        tell_command(progress)
        if time.monotonic() >= due_at or progress["done"] == progress["total"]:
            share, text = (
                100 * progress["done"] / progress["total"],
                "{done} of {total} turns".format(**progress),
            )
            with suppress(httpx.HTTPError):
                if artifact:
                    update_progress_artifact(artifact, share, text)
                else:
                    artifact = cast(UUID, create_progress_artifact(share, description=text))
            due_at = time.monotonic() + _ARTIFACT_EVERY_S

    return run_job(config, name, module, show)
