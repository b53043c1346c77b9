"""The gateway stage: it starts and stops the router, the HTTP server and the background tasks."""

import asyncio
from contextlib import closing, suppress

from openclaw.config import Config
from openclaw.config.section import plain
from openclaw.engine.client import EngineError
from openclaw.engine.http_server import LOOPBACK, bind, serve, url_of
from openclaw.engine.plan import context_window
from openclaw.engine.router.server import Router
from openclaw.gateway.accounts import Accounts
from openclaw.gateway.app import create_app
from openclaw.gateway.callers import Callers
from openclaw.gateway.chores import sync_forever, tidy_forever, upkeep_forever
from openclaw.gateway.generation import Services
from openclaw.model.codec import Codec
from openclaw.observe.export import export_forever
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.locks import Address
from openclaw.store.people import People
from openclaw.text.client_rules import ClientRules

_WINDOW_EVERY_S = 1.0


async def run_gateway(config: Config) -> None:
    rules = ClientRules.load(config.session.client_profiles)
    store = Store(config.data_dir, durable=False)
    with store.processes.hold("gateway"):
        codec = await asyncio.to_thread(Codec.load, config.model)
        with suppress(*STORE_ERRORS):  # chat can start on a full disk, and every seal reconciles too
            await asyncio.to_thread(store.shards.reconcile)
        people = People(store)
        with (
            bind(config.gateway.host, config.gateway.port) as sock,
            closing(Accounts(config, people, codec)) as accounts,
        ):
            url = url_of(sock).replace("//0.0.0.0:", f"//{LOOPBACK}:").replace("//[::]:", "//[::1]:")
            window = None if config.engine.url else context_window(config.model)
            try:
                async with Router(config, store) as router, asyncio.TaskGroup() as tasks:
                    services = Services(config, router, rules, window)
                    tasks.create_task(tidy_forever(config, people, accounts))
                    tasks.create_task(upkeep_forever(config, people, accounts))
                    tasks.create_task(sync_forever(accounts))
                    tasks.create_task(export_forever(config, store))
                    tasks.create_task(_follow_window(services))
                    tasks.create_task(_record_window(services, store))
                    with store.processes.announce("gateway", Address(url, plain(config.gateway.api_key))):
                        await serve(create_app(services, Callers(config.gateway, people, accounts)), sock)
            finally:
                await asyncio.gather(
                    *(each.recorder.tidy(config.session.idle_s) for each in accounts.in_use())
                )


async def _follow_window(services: Services) -> None:
    """Advertise the engine's context window, which may be another after a restart or with a replica down."""
    while True:
        with suppress(EngineError):
            services.window = await services.router.max_context()
        await asyncio.sleep(_WINDOW_EVERY_S)


async def _record_window(services: Services, store: Store) -> None:
    """For `connect`."""
    recorded: int | None = 0  # equal to no window, so that an earlier run's is replaced
    while True:
        if (window := services.window) != recorded:
            with suppress(*STORE_ERRORS):
                await asyncio.to_thread(store.health.set_note, "max_context", window)
                recorded = window
        await asyncio.sleep(_WINDOW_EVERY_S)
