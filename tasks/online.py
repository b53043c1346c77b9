"""The tasks of the online loop: a long-lived one for each stage, and a short one for each update.

A stage's task is `Running` while its process lives. When that crashes, Prefect logs why, waits and retries,
until the retries are used up. Prefect counts them over a task run's whole life, and only consecutive
crashes should count. So a retry that has stayed up completes as `Recovered`, and a new task run takes over.
"""

from typing import Any

from prefect import Task, get_run_logger, task
from prefect.client.schemas import State, TaskRun
from prefect.states import Completed

from openclaw.records import Version
from openclaw.runtime.supervisor import RETRY_DELAYS_S, Supervisor, should_retry

StageTask = Task[[Supervisor], State[None]]


def _retry_condition(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> bool:
    return should_retry(state.data, task_run.run_count)


def _stage(name: str, description: str) -> StageTask:
    @task(
        name=name,
        task_run_name=name,
        description=description,
        retries=len(RETRY_DELAYS_S),
        retry_delay_seconds=RETRY_DELAYS_S,
        retry_condition_fn=_retry_condition,
        persist_result=False,
    )
    def run(supervisor: Supervisor) -> State[None]:
        if supervisor.attempt(name):
            return Completed(name="Recovered", message="It has stayed up, and runs on in a new task run.")
        return Completed(message="Stopped with the flow.")

    return run


engine = _stage("engine", "Serves the model and its adapters.")
spare_engine = _stage("spare-engine", "With full weights, serves the base model and the candidates.")
gateway = _stage("gateway", "Serves clients, and captures their turns.")
scorer = _stage("scorer", "Gives each turn a verdict from what came next.")
judge_engine = _stage("judge-engine", "Serves the judge's model.")
trainer = _stage("trainer", "Trains on the judged turns, and publishes versions.")
teacher_engine = _stage("teacher-engine", "Serves the teacher's model.")


@task(task_run_name="{version.standing} {version.name}", persist_result=False)
def report_version(version: Version) -> None:
    """Records a step that the trainer has committed. Running it again trains nothing."""
    # It returns None: Prefect holds on to a record of any other result until the flow ends.
    log = get_run_logger()
    figures = ", ".join(f"{name} {value:.3g}" for name, value in version.metrics.items())
    log.info("%s on %d turns, from %s: %s", version.method, version.turns, version.parent, figures)
    if version.objection:
        log.warning("The gate rejected it: %s.", version.objection)
