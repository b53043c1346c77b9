"""The tasks of a replay. Each resumes from the replay's work files, so Prefect can retry it after a crash."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import Task, get_run_logger, task
from prefect.artifacts import create_progress_artifact, create_table_artifact, update_progress_artifact
from prefect.client.schemas import State, TaskRun
from prefect.runtime import flow_run

from openclaw.config import Config
from openclaw.records import Json
from openclaw.runtime.processes import StageCrashed, run_to_end
from openclaw.runtime.stage_process import tell_command
from openclaw.training.replay import hosting
from openclaw.training.replay.syllabus import choose_lessons

_RETRIES = 3
_ARTIFACT_EVERY_S = 5.0


def _has_crashed(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> bool:
    return isinstance(state.data, StageCrashed)


@task(task_run_name="select", persist_result=False)
def select(config: Config) -> None:
    """Chooses the turns, or finds an interrupted replay to go on with."""
    selected = hosting.select(config)
    get_run_logger().info(
        "%s with %d turns.", "Going on" if selected["resumed"] else "Starting", selected["turns"]
    )
    tell_command(selected)


@task(task_run_name="rejudge", retries=_RETRIES, retry_condition_fn=_has_crashed, persist_result=False)
def rejudge(config: Config) -> None:
    """Has the judge score the selected turns again."""
    with hosting.judge_engine(config) as engines:
        _run_with_progress(config, "replay-judge", ["openclaw.scoring.rejudge", str(engines)])


@task(task_run_name="draw", persist_result=False)
def draw(config: Config) -> None:
    """Chooses the lessons: those in force, and those in words that have yet to be read."""
    get_run_logger().info("Chose %d lessons.", choose_lessons(config, tell_command))


@task(task_run_name="train", retries=_RETRIES, retry_condition_fn=_has_crashed, persist_result=False)
def train(config: Config) -> Json:
    """Trains on the turns or the lessons, and records a candidate version."""
    with hosting.teacher_engine(config) as engines:
        result = _run_with_progress(
            config, "replay-trainer", ["openclaw.training.replay", str(engines), flow_run.id or ""]
        )
    counts = {"trained": result["turns"]["trained"]} | result["turns"]["left_out"]
    table = [{"outcome": outcome, "turns": turns} for outcome, turns in counts.items()]
    with suppress(httpx.HTTPError):
        create_table_artifact(table, key="replay-turns", description=f"The turns behind {result['version']}.")
    get_run_logger().info("Recorded the candidate %s after %d steps.", result["version"], result["steps"])
    return result


def _run_with_progress(config: Config, name: str, module: Sequence[str]) -> Json:
    """Run a job, and show its progress in the terminal and in Prefect. It goes on if Prefect is down."""
    artifact: UUID | None = None
    due_at = 0.0

    def show(progress: Json) -> None:
        nonlocal artifact, due_at
        tell_command(progress)
        if time.monotonic() >= due_at or progress["done"] == progress["total"]:
            percent = 100 * progress["done"] / progress["total"]
            text = f"{progress['done']} of {progress['total']} {progress['unit']}"
            with suppress(httpx.HTTPError):
                if artifact:
                    update_progress_artifact(artifact, percent, text)
                else:
                    artifact = cast(UUID, create_progress_artifact(percent, description=text))
            due_at = time.monotonic() + _ARTIFACT_EVERY_S

    return run_to_end(config, name, module, show)
