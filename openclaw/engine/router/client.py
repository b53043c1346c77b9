"""The router as other processes reach it, and the names of the locks and addresses through which they meet.

To these clients a model is a version's name, or `BASE`.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from openclaw.engine.client import EngineClient, EngineUnavailable
from openclaw.store import Store
from openclaw.store.locks import Address

ENGINE = "engine"
"""The lock and the address of the launched engine."""
ROUTER = "router"
"""The address of the router."""
GPU_LOCK = "training-step"
"""The lock that the trainer holds for as long as the engine must sleep."""
HUNG = "hung_engine"
"""A note with the URL of the launched engine, once the router has found that it no longer generates."""


def router_client(store: Store) -> EngineClient:
    return _client(store, "")


@asynccontextmanager
async def replica_clients(store: Store) -> AsyncIterator[list[EngineClient]]:
    """One client for each live replica, and at least one."""
    async with router_client(store) as router:
        paths = (await router.get("/replicas"))["paths"]
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(_client(store, path)) for path in paths]


@asynccontextmanager
async def engine_asleep(store: Store) -> AsyncIterator[None]:
    """Have the engine's card for the length of the block.

    The lock is what keeps the engine asleep: the router wakes it once that is gone, however its holder ended.
    """
    async with router_client(store) as router:
        await router.info()  # an engine that is starting needs the card, so wait for it first
        try:
            with store.runtime.hold(GPU_LOCK):
                await router.sleep()
                yield
        finally:
            with suppress(EngineUnavailable):  # the next gateway wakes it
                await router.wake()


def _client(store: Store, path: str) -> EngineClient:
    def find() -> Address | None:
        router = store.runtime.find(ROUTER)
        return router and replace(router, url=router.url + path)

    return EngineClient(find, read_timeout_s=None)  # the router bounds both the hold and the silence
