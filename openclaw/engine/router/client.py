"""Clients of the router for other processes, and the names under which they find each other in the store.

A client speaks for the person whose store it was given. Its model is `BASE` or one of that store's versions.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from openclaw.engine.client import EngineClient, EngineError, EngineUnavailable
from openclaw.store import Store
from openclaw.store.locks import Address

ENGINE = "engine"
"""The name of the launched engine's lock and address in the store."""
SPARE = "spare-engine"
"""The same for the second engine, which full weights need."""
ROUTER = "router"
"""The name of the router's address in the store."""
GPU_LOCK = "training-step"
"""The lock that the trainer holds for as long as the engine must sleep."""
HUNG = "hung_engine"
"""The health note in which the router puts the URL of a launched engine that has hung, to restart it."""
PERSON = "person_id"
"""The field of a request to the router that says whose version its model is. Without it, the owner's."""
_POLL_S = 0.5


def router_client(store: Store) -> EngineClient:
    """A client whose requests may go to any replica."""
    return _client(store, "")


@asynccontextmanager
async def replica_clients(store: Store) -> AsyncIterator[list[EngineClient]]:
    """One client for each live replica, through the router. Waits until there is at least one."""
    async with router_client(store) as router:
        paths = (await router.get("/replicas"))["paths"]
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(_client(store, path)) for path in paths]


async def warm_up(store: Store, version: str) -> None:
    """Have a candidate read its person's conversations in progress. If that fails, they are only slower."""
    body = {"model": version, PERSON: store.person_id, "forget_count": store.sessions.forget_count()}
    async with router_client(store) as router:
        with suppress(EngineError):
            await router.post("/warm_up", body)


async def until_started(store: Store) -> None:
    """Wait for the engines that we launch. As one starts it measures its GPU, which must be left alone."""
    async with router_client(store) as router:
        await router.info()
    while store.processes.is_held(SPARE) and not store.processes.find(SPARE):
        await asyncio.sleep(_POLL_S)


@asynccontextmanager
async def engine_asleep(store: Store) -> AsyncIterator[None]:
    """Put the engine to sleep, so that the caller can use its GPU inside the block.

    The engine stays asleep while `GPU_LOCK` is held, so the router wakes it even if the caller is killed.
    """
    async with router_client(store) as router:
        await until_started(store)
        try:
            with store.processes.hold(GPU_LOCK):
                await router.sleep()
                yield
        finally:
            with suppress(EngineUnavailable):  # the next gateway wakes it
                await router.wake()


def _client(store: Store, path: str) -> EngineClient:
    def find() -> Address | None:
        router = store.processes.find(ROUTER)
        return router and replace(router, url=router.url + path)

    # The router applies the timeouts.
    return EngineClient(find, read_timeout_s=None, fields={PERSON: store.person_id})
