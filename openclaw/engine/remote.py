"""The door, as the scorer and the trainer reach it. A model is a version's name, or `BASE`.

Everything here raises `EngineUnavailable` while the gateway is down, and the caller tries again.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from openclaw.engine import names
from openclaw.engine.client import EngineClient, EngineUnavailable
from openclaw.store import Store
from openclaw.store.runtime import Address


def door_client(store: Store) -> EngineClient:
    return _client(store, "")


@asynccontextmanager
async def replica_clients(store: Store) -> AsyncIterator[list[EngineClient]]:
    """One client for each live replica, and at least one."""
    async with door_client(store) as door:
        paths = (await door.get("/replicas"))["paths"]
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(_client(store, path)) for path in paths]


@asynccontextmanager
async def engine_asleep(store: Store) -> AsyncIterator[None]:
    """Have the engine's card for the length of the block.

    The lock is what keeps the engine asleep: the door wakes it once that is gone, however its holder ended.
    """
    async with door_client(store) as door:
        await door.info()  # an engine that is starting needs the card, so wait for it first
        try:
            with store.runtime.hold(names.CARD):
                await door.sleep()
                yield
        finally:
            with suppress(EngineUnavailable):  # the next gateway wakes it
                await door.wake()


def _client(store: Store, path: str) -> EngineClient:
    def find() -> Address | None:
        door = store.runtime.find(names.DOOR)
        return door and replace(door, url=door.url + path)

    return EngineClient(find, read_timeout_s=None)  # the door bounds both the hold and the silence
