"""The gateway's background exports: training curves to TensorBoard, and ended sessions to RL-Insight.

Both follow the ledger and keep their position in it, so no request waits and a restart loses nothing.
"""

import asyncio
import importlib
import logging
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO

import aiohttp

from openclaw.config import Config
from openclaw.observe.summary import SessionSummary, UnknownSession
from openclaw.records import Standing, Version
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.activity import Activity
from openclaw.store.browse import versions_made_by
from openclaw.store.outbox import Outbox
from openclaw.store.people import People

if TYPE_CHECKING:
    from openclaw.observe.insight import Report

EVERY_S = 2.0
RETRY_S = 15.0
TIMEOUT_S = 10.0
PUSHES_PER_ROUND = 20
"""Limits how fast a backlog is sent, so that it overloads neither the collector nor the gateway."""

_TRACES = "/v1/traces"
_VERSIONS_AT_ONCE = 200

log = logging.getLogger(__name__)


class _ExportFailed(Exception):
    """An export failed in a way that may pass. The message becomes the alert."""


async def export_forever(config: Config, store: Store) -> None:
    """Run until cancelled. A failure raises an alert and is retried, and a crash stops only that export.

    Each person's curves go into their own folder. Only the owner's sessions are ever sent anywhere.
    """
    pusher, activity = _Pusher(config, store), Activity(People(store))
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(
            _repeat(store, "tensorboard", lambda: asyncio.to_thread(_write_all_curves, activity))
        )
        tasks.create_task(_repeat(store, "insight", pusher.push))


async def _repeat(store: Store, name: str, work: Callable[[], Awaitable[None]]) -> None:
    """Run one export's `work` over and over, and keep the alert `name` up to date."""
    last: str | None = None
    while True:
        try:
            await work()
            problem = None
        except _ExportFailed as error:
            problem = str(error)
        except STORE_ERRORS as error:
            problem = f"The export for {name} cannot use data_dir ({error}). It will catch up."
        except Exception as error:  # otherwise it would end the gateway, at every start
            log.exception("The export for %s crashed.", name)
            crash = f"The export for {name} crashed ({type(error).__name__}): see the gateway's log."
            await _set_alert(store, name, f"{crash} It stays off until the next start, and chat goes on.")
            return
        if problem and problem != last:
            log.warning(problem)
        last = problem
        await _set_alert(store, name, problem)
        await asyncio.sleep(RETRY_S if problem else EVERY_S)


async def _set_alert(store: Store, name: str, problem: str | None) -> None:
    with suppress(*STORE_ERRORS):
        await asyncio.to_thread(store.health.show, name, problem)


class _Pusher:
    """Sends the sessions that are due to RL-Insight's collector, a few in each round."""

    def __init__(self, config: Config, store: Store) -> None:
        self._config = config.observe
        self._store = store
        self._outbox = Outbox(store)
        self._started = time.time()

    async def push(self) -> None:
        if (url := self._config.insight_url) is None:
            await asyncio.to_thread(self._outbox.close)
            return
        await asyncio.to_thread(self._outbox.open, self._started)
        try:
            await asyncio.to_thread(importlib.import_module, "openclaw.observe.insight")
        except ImportError as error:
            raise _ExportFailed(
                f"observe.insight_url is set, but rl-insight cannot be imported ({error}). "
                "Run `pip install 'openclaw-rl[insight]'` and start again. Sessions wait until then."
            ) from error
        for session_id in await asyncio.to_thread(self._outbox.due, PUSHES_PER_ROUND):
            turn_ids = await asyncio.to_thread(self._outbox.next_part, session_id)
            if report := await asyncio.to_thread(self._report, session_id, turn_ids):
                await _post(url.removesuffix(_TRACES) + _TRACES, report.spans)
            await asyncio.to_thread(self._outbox.mark_pushed, turn_ids, report.series if report else ())

    def _report(self, session_id: str, turn_ids: list[str]) -> "Report | None":
        """None if the turns have been forgotten meanwhile, or their shard is corrupt."""
        from openclaw.observe.insight import report

        try:
            summary = SessionSummary(self._store, session_id).part(turn_ids)
        except UnknownSession:
            return None
        if not summary.generations:
            return None
        step = self._store.versions.depth(summary.generations[0].policy_version)
        return report(summary, self._config.experiment, step)


async def _post(url: str, spans: bytes) -> None:
    """Post spans with no proxy and no redirect. Errors leave out the URL, which may hold a password."""
    headers = {"Content-Type": "application/x-protobuf"}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_S)) as http,
            http.post(url, data=spans, headers=headers, allow_redirects=False) as response,
        ):
            if 200 <= response.status < 300:
                return
            problem = f"answers {response.status}"
            if response.status in (404, 405):
                problem += ": it should be the OTLP/HTTP port, usually 4318"
    except TimeoutError:
        problem = f"did not answer in {TIMEOUT_S:g} s"
    except (aiohttp.ClientError, ValueError) as error:  # the second: a password that HTTP cannot carry
        problem = f"cannot be reached ({type(error).__name__})"
    raise _ExportFailed(f"The collector at observe.insight_url {problem}. Sessions wait, and chat goes on.")


def _write_all_curves(activity: Activity) -> None:
    """One store's failure is raised only after the others have had their turn."""
    failure = None
    for store in activity.due():
        try:
            write_curves(store)
        except STORE_ERRORS as error:
            if not store.is_removed():
                activity.again(store)
                failure = error
    if failure:
        raise failure


def write_curves(store: Store) -> None:
    """Append each new version's metrics, once. Live training and replays are a TensorBoard run each."""
    for origin in ("online", "replay"):
        _write_run(store, origin)


def _write_run(store: Store, origin: str) -> None:
    """Append to one event file. The ledger holds its valid length, and anything past that is dropped."""
    path = store.data_dir / "tensorboard" / origin / "events.out.tfevents.openclaw"
    note = f"curves_{origin}"
    step, size = store.health.note(note) or (0, 0)
    if not path.is_file() or path.stat().st_size < size:
        step, size = 0, 0
    if not (versions := versions_made_by(store, origin, step, _VERSIONS_AT_ONCE)):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.truncate(size)
        _append(file, versions, first_step=step + 1)
        file.flush()
        os.fsync(file.fileno())
    store.health.set_note(note, (step + len(versions), path.stat().st_size))


def _append(file: BinaryIO, versions: Sequence[Version], first_step: int) -> None:
    """Write one event for each version.

    The step counts versions rather than depth: depth falls at a rollback, and TensorBoard discards the
    points after a step that goes back.
    """
    # Imported at the first version, so that the gateway does not wait for it to start.
    from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
    from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

    writer = RecordWriter(file)
    if first_step == 1:
        writer.write(
            Event(wall_time=versions[0].created_at, file_version="brain.Event:2").SerializeToString()
        )
    for step, version in enumerate(versions, first_step):
        scalars = {f"train/{name}": value for name, value in version.metrics.items()} | {
            "version/depth": version.depth,
            "version/turns": version.turns,
            "version/rejected": version.standing == Standing.REJECTED,
        }
        event = Event(wall_time=version.created_at, step=step)
        for tag, value in scalars.items():
            if value is not None:  # the ledger's JSON has null for what was not finite
                event.summary.value.add(tag=tag, simple_value=float(value))
        writer.write(event.SerializeToString())
