"""The gateway stage: it starts and stops the router, the HTTP server and the background tasks."""

import asyncio
from contextlib import closing, suppress

from openclaw.config import Config
from openclaw.config.section import plain
from openclaw.engine.client import EngineError
from openclaw.engine.http_server import LOOPBACK, bind, serve, url_of
from openclaw.engine.plan import context_window
from openclaw.engine.router.server import Router
from openclaw.gateway.app import create_app
from openclaw.gateway.capture import Recorder
from openclaw.gateway.generation import Services
from openclaw.gateway.notes import Notes
from openclaw.gateway.recall import Recall
from openclaw.model.codec import Codec
from openclaw.observe.export import export_forever
from openclaw.observe.metrics import Metrics
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.locks import Address
from openclaw.store.upkeep import Upkeep
from openclaw.text.client_rules import ClientRules

TIDY_EVERY_S = 1.0
SYNC_EVERY_S = 0.5
UPKEEP_RETRY_S = 30.0


async def run_gateway(config: Config) -> None:
    rules = ClientRules.load(config.session.client_profiles)
    store = Store(config.data_dir, durable=False)
    with store.processes.hold("gateway"):
        codec = await asyncio.to_thread(Codec.load, config.model)
        with suppress(*STORE_ERRORS):  # chat can start on a full disk, and every seal reconciles too
            await asyncio.to_thread(store.shards.reconcile)
        with bind(config.gateway.host, config.gateway.port) as sock, closing(Recorder(store)) as recorder:
            url = url_of(sock).replace("//0.0.0.0:", f"//{LOOPBACK}:").replace("//[::]:", "//[::1]:")
            recorder.window = None if config.engine.url else context_window(config.model)
            try:
                async with Router(config, store) as router, asyncio.TaskGroup() as tasks:
                    tasks.create_task(_tidy_forever(recorder, config.session.idle_s))
                    tasks.create_task(_upkeep_forever(recorder, Upkeep(store, config.retention.turn_days)))
                    tasks.create_task(_sync_forever(recorder))
                    tasks.create_task(export_forever(config, store))
                    tasks.create_task(_follow_window(recorder, router))
                    notes = Notes(config, store, recorder)
                    services = Services(
                        config, codec, router, recorder, rules, Metrics(store), notes, Recall(store)
                    )
                    with store.processes.announce("gateway", Address(url, plain(config.gateway.api_key))):
                        await serve(create_app(services), sock)
            finally:
                await recorder.tidy(config.session.idle_s)


async def _tidy_forever(recorder: Recorder, idle_s: float) -> None:
    """End idle sessions and seal finished turns."""
    while True:
        await recorder.tidy(idle_s)
        await asyncio.sleep(TIDY_EVERY_S)


async def _sync_forever(recorder: Recorder) -> None:
    """No reply waits for the disk. This puts its turn there within a second."""
    while True:
        await recorder.sync()
        await asyncio.sleep(SYNC_EVERY_S)


async def _upkeep_forever(recorder: Recorder, upkeep: Upkeep) -> None:
    """Run retention and compaction on a thread of their own, so that capture never queues behind them."""
    while True:
        try:
            busy = await asyncio.to_thread(upkeep.step)
        except STORE_ERRORS as error:
            recorder.alert(
                "upkeep", f"Forgetting, retention or compaction is held up ({error}). It will go on."
            )
            await asyncio.sleep(UPKEEP_RETRY_S)
        else:
            recorder.alert("upkeep", None)
            await asyncio.sleep(0.05 if busy else TIDY_EVERY_S)


async def _follow_window(recorder: Recorder, router: Router) -> None:
    """Advertise the engine's context window, which may be another after a restart or with a replica down."""
    while True:
        with suppress(EngineError):
            recorder.window = await router.max_context()
        await asyncio.sleep(TIDY_EVERY_S)
