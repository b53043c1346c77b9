"""What Prefect's UI shows of the learning: a short task for each new version, and two artifacts."""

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
from tasks.online import (
    report_version,
)

_REPORT_EVERY_S = 2
_REPORTS_PER_REFRESH = 5
_OUTAGES = (httpx.HTTPError, PrefectException, *STORE_ERRORS)


@contextmanager
def reporting(store: Store, run_id: str | None) -> Iterator[None]:
    """Report from a thread of its own, so that a Prefect server that hangs delays no restart."""
    previous_run = store.health.note("flow_run")
    store.health.set_note("flow_run", run_id)
    done = threading.Event()
    arguments = (_report, store, VersionFeed(store), None if previous_run == run_id else previous_run, done)
    thread = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(3)


def _report(store: Store, versions: VersionFeed, previous_run: str | None, done: threading.Event) -> None:
    if previous_run:
        with suppress(*_OUTAGES):
            close_dead_runs(UUID(previous_run))  # we hold the lock on `data_dir`, so that run is over
    turns, curve = _Artifact("turns", "Turn counts"), _Artifact("learning-curve", "Learning curve")
    polls, is_last = 0, False
    while True:
        with suppress(*_OUTAGES):
            fresh = [version for version in versions.since_last_call() if version.origin == "online"]
            for version in fresh:
                report_version(version, return_state=True)
            if fresh or is_last or polls % _REPORTS_PER_REFRESH == 0:
                turns.show(turn_counts(store))
                curve.show(learning_curve(store))
        if is_last:
            return
        polls, is_last = polls + 1, done.wait(_REPORT_EVERY_S)


class _Artifact:
    """A Markdown artifact that is updated in place, since a run of months would leave thousands."""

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
