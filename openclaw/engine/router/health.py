"""Check a replica twice a second, and keep its alert up to date."""

import asyncio
import time
from contextlib import suppress
from urllib.parse import urlsplit

from openclaw.engine.router.adapters import VersionRefused
from openclaw.engine.router.client import ENGINE, HUNG
from openclaw.engine.router.replica import Hung, Replica
from openclaw.store import STORE_ERRORS, Store

TICK_S = 0.5
_LAUNCH_S = 30
"""The stages start in any order: the engine's has this long to take its lock."""


async def watch(replica: Replica, store: Store, alert: str, *, launched: bool) -> None:
    """Two loops, because tending waits for an engine that hangs, and the alert must not."""
    async with asyncio.TaskGroup() as group:
        group.create_task(_keep_tending(replica))
        group.create_task(_keep_reporting(replica, store, alert, launched))


async def _keep_tending(replica: Replica) -> None:
    while True:
        await replica.tend()
        await asyncio.sleep(TICK_S)


async def _keep_reporting(replica: Replica, store: Store, alert: str, launched: bool) -> None:
    began = time.monotonic()
    seen = not launched
    shown: str | None = ""  # neither an alert nor none, so that one left by an earlier run is cleared
    while True:
        seen = seen or replica.address is not None
        starting = not seen and (time.monotonic() - began < _LAUNCH_S or store.runtime.is_held(ENGINE))
        sentence = None if starting else _sentence(replica, launched)
        with suppress(*STORE_ERRORS):  # chat goes on, and the next round tries again
            if sentence != shown:
                await asyncio.to_thread(store.health.show, alert, sentence)
                shown = sentence
            if launched and replica.address and isinstance(replica.failure, Hung):
                await asyncio.to_thread(store.health.set_note, HUNG, replica.address.url)
        await asyncio.sleep(TICK_S)


def _sentence(replica: Replica, launched: bool) -> str | None:
    stall = Hung("The engine has stopped giving tokens, for longer than its prompts explain.")
    failure = replica.failure or (stall if replica.progress.stalled else None)
    if failure is None:
        return None
    if launched or replica.address is None:
        return f"{failure} Its log is under logs/ in data_dir."
    where = urlsplit(replica.address.url).netloc.rpartition("@")[2]
    if failure.status in (401, 403):
        return f"The engine at {where} refuses our key. Set engine.api_key, or OPENCLAW_RL_ENGINE_API_KEY."
    if isinstance(failure, VersionRefused):
        return (
            f"{failure} The engine at {where} must allow adapters to be loaded while it runs, "
            "and see <data_dir>/versions at engine.versions_path."
        )
    return f"The engine at {where} is out of service: {failure}"
