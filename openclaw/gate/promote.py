"""Serve a version that the user has chosen."""

import json

from openclaw.config import Config
from openclaw.engine.client import EngineError
from openclaw.engine.router.client import replica_clients
from openclaw.errors import UserError
from openclaw.gate.checks import Gate
from openclaw.model.codec import Codec
from openclaw.store import Store


async def promote(store: Store, codec: Codec, config: Config, name: str) -> None:
    """Make `name` the serving version. Unless the gate has accepted it before, it is examined first."""
    if store.versions.needs_gate(name):
        store.versions.require_nothing_withdrawn(name)
        _check_shape(store, config, name)
        try:
            async with replica_clients(store) as replicas:
                checks = await Gate(config, store, codec).examine(replicas, name)
        except EngineError as error:
            raise UserError(f"The gate could not examine {name}. {error}") from error
        store.versions.record_checks(name, checks)
    store.versions.promote(name)


def _check_shape(store: Store, config: Config, name: str) -> None:
    """Refuse a version that the trainer could not continue: another LoRA shape, or no optimizer state."""
    folder, lora = store.versions.folder(name), config.train.lora
    try:
        saved = json.loads((folder / "adapter_config.json").read_text())
        (folder / "optimizer.safetensors").stat()
        rank, alpha = saved["r"], saved["lora_alpha"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{folder} is not a whole version ({error}).") from error
    if (rank, alpha) != (lora.rank, lora.alpha):
        raise UserError(
            f"{name} has another shape than the loop's adapter. Give both the loop and this command "
            f"train.lora.rank={rank} train.lora.alpha={alpha}, once the loop serves `base`."
        )
