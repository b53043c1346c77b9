"""One long-lived task for each stage. It completes when the flow stops, and a crash is a retry."""

from typing import Any

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State, TaskRun

from openclaw.supervisor.supervisor import StageCrashed, Supervisor

# Prefect counts retries over a task's whole life, which is months. The supervisor counts crashes in a row,
# waits between attempts, and says when to give up.
_RETRIES = 1_000_000


def has_crashed(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> bool:
    return isinstance(state.data, StageCrashed)


def _stage(name: str, description: str) -> Task[[Supervisor], None]:
    @task(
        name=name,
        task_run_name=name,
        description=description,
        retries=_RETRIES,
        retry_delay_seconds=0,
        retry_condition_fn=has_crashed,
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    def run(supervisor: Supervisor) -> None:
        supervisor.attempt(name)

    return run


_DESCRIPTIONS = {
    "engine": "Serves the model and its adapters.",
    "gateway": "Serves clients, and captures their turns.",
    "scorer": "Gives each turn a verdict from what came next.",
    "trainer": "Trains on the judged turns, and publishes versions.",
    "judge-engine": "Serves the judge's model.",
    "teacher-engine": "Serves the teacher's model.",
}
STAGES = {name: _stage(name, description) for name, description in _DESCRIPTIONS.items()}
