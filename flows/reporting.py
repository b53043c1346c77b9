"""What Prefect's UI shows of the learning: a short task for each update, and two artifacts kept current."""

import contextvars
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

import httpx
from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.exceptions import PrefectException

from flows.client import close_dead_runs
from openclaw.observe.overview import learning_curve, turn_counts
from openclaw.runtime.event_log import VersionFeed
from openclaw.store import STORE_ERRORS, Store
from tasks.online import update

_POLL_S = 2
_POLLS_PER_REFRESH = 5
_OUTAGES = (httpx.HTTPError, PrefectException, *STORE_ERRORS)


@contextmanager
def reporting(store: Store, run_id: str | None) -> Iterator[None]:
    """Report from a thread of its own, where a Prefect server that hangs holds nothing up."""
    predecessor = store.health.note("flow_run")
    store.health.set_note("flow_run", run_id)
    done = threading.Event()
    arguments = (_report, store, VersionFeed(store), None if predecessor == run_id else predecessor, done)
    thread = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(3)


def _report(store: Store, versions: VersionFeed, predecessor: str | None, done: threading.Event) -> None:
    if predecessor:
        with suppress(*_OUTAGES):
            close_dead_runs(UUID(predecessor))  # we hold the lock on `data_dir`, so that run is over
    artifacts = [_Artifact("turns", "Turn counts"), _Artifact("learning-curve", "Learning curve")]
    polls, is_last = 0, False
    while True:
        with suppress(*_OUTAGES):
            fresh = [version for version in versions.since_last_call() if version.origin == "online"]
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
