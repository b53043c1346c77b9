"""The gateway's life: the door, the HTTP server and the housekeeping, started and stopped together."""

import asyncio
from contextlib import closing, suppress

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.config.section import plain
from openclaw.engine.client import EngineError
from openclaw.engine.door import Door
from openclaw.engine.serving import LOOPBACK, bind, serve, url_of
from openclaw.gateway.app import create_app
from openclaw.gateway.bookkeeper import Bookkeeper
from openclaw.gateway.generation import Services
from openclaw.gateway.profile import Profile
from openclaw.observe.export import export_forever
from openclaw.observe.metrics import Metrics
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.runtime import Address
from openclaw.store.upkeep import Upkeep

TIDY_EVERY_S = 1.0
SYNC_EVERY_S = 0.5
UPKEEP_RETRY_S = 30.0


async def run_gateway(config: Config) -> None:
    profile = Profile.load(config.session.client_profiles)
    store = Store(config.data_dir, durable=False)
    with store.runtime.hold("gateway"):
        codec = await asyncio.to_thread(Codec.load, config.model)
        with suppress(*STORE_ERRORS):  # chat can start on a full disk, and every seal reconciles too
            await asyncio.to_thread(store.shards.reconcile)
        with bind(config.gateway.host, config.gateway.port) as sock, closing(Bookkeeper(store)) as books:
            url = url_of(sock).replace("//0.0.0.0:", f"//{LOOPBACK}:").replace("//[::]:", "//[::1]:")
            try:
                async with Door(config, store) as door, asyncio.TaskGroup() as tasks:
                    tasks.create_task(_keep_house(books, config.session.idle_s))
                    tasks.create_task(_keep_up(books, Upkeep(store, config.retention.turn_days)))
                    tasks.create_task(_keep_synced(books))
                    tasks.create_task(export_forever(config, store))
                    tasks.create_task(_learn_window(books, door))
                    with store.runtime.announce("gateway", Address(url, plain(config.gateway.api_key))):
                        await serve(
                            create_app(Services(config, codec, door, books, profile, Metrics(store))), sock
                        )
            finally:
                await books.tidy(config.session.idle_s)


async def _keep_house(books: Bookkeeper, idle_s: float) -> None:
    while True:
        await books.tidy(idle_s)
        await asyncio.sleep(TIDY_EVERY_S)


async def _keep_synced(books: Bookkeeper) -> None:
    """No reply waits for the disk. This puts its turn there within a second."""
    while True:
        await books.sync()
        await asyncio.sleep(SYNC_EVERY_S)


async def _keep_up(books: Bookkeeper, upkeep: Upkeep) -> None:
    """The slow chores have a thread to themselves, so neither capture nor sealing queues behind them."""
    while True:
        try:
            busy = await asyncio.to_thread(upkeep.step)
        except STORE_ERRORS as error:
            books.alert("upkeep", f"Forgetting, retention or compaction is held up ({error}). It will go on.")
            await asyncio.sleep(UPKEEP_RETRY_S)
        else:
            books.alert("upkeep", None)
            await asyncio.sleep(0.05 if busy else TIDY_EVERY_S)


async def _learn_window(books: Bookkeeper, door: Door) -> None:
    """`openclaw-rl connect` needs it before any request has come."""
    while books.window is None:
        try:
            books.window = await door.max_context()
        except EngineError:
            await asyncio.sleep(TIDY_EVERY_S)
