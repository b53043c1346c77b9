"""Serve a version that the user has chosen."""

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.engine.client import EngineError
from openclaw.engine.remote import replica_clients
from openclaw.errors import UserError
from openclaw.promotion.gate import Gate
from openclaw.records import BASE, Standing
from openclaw.store import Store


def needs_gate(store: Store, name: str) -> bool:
    return name != BASE and store.versions.require(name).standing != Standing.ACCEPTED


async def promote(store: Store, codec: Codec, config: Config, name: str) -> None:
    """One that the gate has accepted serves at once. Any other is examined first, by way of the door."""
    if needs_gate(store, name):
        try:
            async with replica_clients(store) as replicas:
                checks = await Gate(config, store, codec).examine(replicas, name)
        except EngineError as error:
            raise UserError(f"The gate could not examine {name}. {error}") from error
        store.versions.record_checks(name, checks)
    store.versions.promote(name)
