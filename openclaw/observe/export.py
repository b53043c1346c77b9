"""Follow the ledger for TensorBoard and RL-Insight. No request waits for any of this."""

import asyncio
import importlib
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import aiohttp

from openclaw.config import Config
from openclaw.observe.curves import write_curves
from openclaw.observe.outbox import Outbox
from openclaw.observe.summary import summary_of
from openclaw.store import STORE_ERRORS, Store

if TYPE_CHECKING:
    from openclaw.observe.insight import Report

EVERY_S = 2.0
RETRY_S = 15.0
TIMEOUT_S = 10.0
PUSHES_PER_ROUND = 20
"""Paces a backlog, for the collector's sake and the gateway's."""

_TRACES = "/v1/traces"

log = logging.getLogger(__name__)


class _NotExported(Exception):
    """Its message is the alert."""


async def export_forever(config: Config, store: Store) -> None:
    """Run until cancelled. What fails is an alert, and is tried again. What crashes ends alone."""
    pusher = _Pusher(config, store)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_repeat(store, "tensorboard", lambda: asyncio.to_thread(write_curves, store)))
        tasks.create_task(_repeat(store, "insight", pusher.push))


async def _repeat(store: Store, name: str, work: Callable[[], Awaitable[None]]) -> None:
    last: str | None = None
    while True:
        try:
            await work()
            problem = None
        except _NotExported as error:
            problem = str(error)
        except STORE_ERRORS as error:
            problem = f"The export for {name} cannot use data_dir ({error}). It will catch up."
        except Exception as error:  # it would end the gateway, and again at every start
            log.exception("The export for %s crashed.", name)
            crash = f"The export for {name} crashed ({type(error).__name__}): see the gateway's log."
            await _show(store, name, f"{crash} It stays off until the next start, and chat goes on.")
            return
        if problem and problem != last:
            log.warning(problem)
        last = problem
        await _show(store, name, problem)
        await asyncio.sleep(RETRY_S if problem else EVERY_S)


async def _show(store: Store, name: str, problem: str | None) -> None:
    with suppress(*STORE_ERRORS):
        await asyncio.to_thread(store.health.show, name, problem)


class _Pusher:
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
            raise _NotExported(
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

        session, turns = self._store.sessions.get(session_id), self._store.turns.stored(turn_ids)
        if session is None or not turns:
            return None
        summary = summary_of(self._store, session, turns)
        step = self._store.versions.depth(summary.generations[0].policy_version)
        return report(summary, self._config.experiment, step)


async def _post(url: str, spans: bytes) -> None:
    """To that URL and no other: no proxy, no redirect. No alert repeats it, for it may hold a password."""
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
    raise _NotExported(f"The collector at observe.insight_url {problem}. Sessions wait, and chat goes on.")
