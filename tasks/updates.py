"""What Prefect's UI shows of the learning: a short task for each update, and two artifacts kept current."""

import contextvars
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

import httpx
from prefect import get_client, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.exceptions import PrefectException
from prefect.states import Crashed

from openclaw.observe.artifacts import learning_curve, turn_counts
from openclaw.records import Version
from openclaw.store import STORE_ERRORS, Store
from openclaw.supervisor.updates import Updates

_POLL_S = 2
_POLLS_PER_REFRESH = 5
_OUTAGES = (httpx.HTTPError, PrefectException, *STORE_ERRORS)


@task(task_run_name="{version.standing} {version.name}", cache_policy=NO_CACHE, persist_result=False)
def update(version: Version) -> None:
    """Records a step that the trainer has committed. Running it again trains nothing."""
    # It returns None: Prefect holds on to a record of any other result until the flow ends.
    log = get_run_logger()
    figures = ", ".join(f"{name} {value:.3g}" for name, value in version.metrics.items())
    log.info("%s on %d turns, from %s: %s", version.method, version.turns, version.parent, figures)
    if version.objection:
        log.warning("The gate rejected it: %s.", version.objection)


@contextmanager
def reporting(store: Store, run_id: str | None) -> Iterator[None]:
    """Report from a thread of its own, where a Prefect server that hangs holds nothing up."""
    predecessor = store.health.note("flow_run")
    store.health.set_note("flow_run", run_id)
    done = threading.Event()
    arguments = (_report, store, Updates(store), None if predecessor == run_id else predecessor, done)
    thread = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(3)


def _report(store: Store, updates: Updates, predecessor: str | None, done: threading.Event) -> None:
    if predecessor:
        with suppress(*_OUTAGES):
            _close(UUID(predecessor))
    artifacts = [_Artifact("turns", "Turn counts"), _Artifact("learning-curve", "Learning curve")]
    polls, is_last = 0, False
    while True:
        with suppress(*_OUTAGES):
            fresh = [version for version in updates.since_last_call() if version.origin == "online"]
            for version in fresh:
                update(version, return_state=True)
            if fresh or is_last or polls % _POLLS_PER_REFRESH == 0:
                for artifact, markdown in zip(
                    artifacts, (turn_counts(store), learning_curve(store)), strict=True
                ):
                    artifact.show(markdown)
        if is_last:
            return
        polls, is_last = polls + 1, done.wait(_POLL_S)


def _close(run_id: UUID) -> None:
    """We hold the lock on `data_dir`, so whatever of that run is not over was killed."""
    killed: State[None] = Crashed(message="Its process was killed.")
    with get_client(sync_client=True) as client:
        for run in client.read_task_runs(
            flow_run_filter=FlowRunFilter.model_validate({"id": {"any_": [run_id]}}),
            task_run_filter=TaskRunFilter.model_validate({"state": {"type": {"any_": ["RUNNING"]}}}),
        ):
            client.set_task_run_state(run.id, killed, force=True)
        if (state := client.read_flow_run(run_id).state) and not state.is_final():
            client.set_flow_run_state(run_id, killed, force=True)


class _Artifact:
    """Rewritten in place: a run of months would otherwise leave thousands."""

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
