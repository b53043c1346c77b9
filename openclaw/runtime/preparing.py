"""What is checked before the stages start, so that a run which cannot work ends before any large download."""

import errno
import shutil
import socket
from collections.abc import Sequence

from openclaw.config import Config
from openclaw.config.machine import GB, Machine
from openclaw.config.memory import CHECKPOINT_BYTES, Estimate, Shape
from openclaw.config.serving import GatewayConfig
from openclaw.errors import UserError
from openclaw.model import support
from openclaw.model.embedding import Embedder
from openclaw.model.hub import has_weights, model_folder, model_shape
from openclaw.runtime.stage_process import expand_home
from openclaw.runtime.stages import ENGINES, MODULES, crash_alert, failure_alert, wait_until_gone
from openclaw.store import Store
from openclaw.store.people import People
from openclaw.store.versions import FULL_VERSIONS


def prepare(config: Config, store: Store, names: Sequence[str]) -> None:
    """Check the port and the store, clear old alerts and download the models that these stages need.

    The caller holds a lock on `data_dir`. It is safe to call twice.
    """
    wait_until_gone(store, MODULES)
    if "gateway" in names:
        check_port(config.gateway)
    store.bind_model(config.model.name)
    if "gateway" in names and (problem := store.versions.damage(store.versions.current())):
        raise UserError(problem)
    if "gateway" in names:
        if config.train.is_full:
            check_full_weights(config, store)
        store.versions.serve_as(config.train.weights)
    store.shards.reconcile()
    for name in MODULES:
        store.health.clear(crash_alert(name))
        store.health.clear(failure_alert(name))
    models = _models_for(config, names)
    if models[config.model.name] and not has_weights(config.model.name):
        check_model(config, names)
    for model, weights in models.items():
        model_folder(model, weights=weights)
    if {*names} - {*ENGINES}:
        Embedder.load(config.lessons.embedder)


def check_model(config: Config, names: Sequence[str]) -> None:
    """Refuse a model that these stages could not load, or that the GPU could not hold."""
    name, launched = config.model.name, "engine" in names
    support.require_trainable(name)
    if launched and config.engine.kind == "builtin":
        support.require_plain_attention(name)
    if launched and config.model.device == "cuda" and not support.quantization(name):
        weights_gb = Estimate(config, Shape.read(model_shape(name))).engine["weights"]
        cards = Machine.find().using(config.engine.gpus).gpus
        card_gb = min((gpu.memory_gb for gpu in cards), default=weights_gb)
        if weights_gb > (available := card_gb * (len(config.engine.gpus) or 1)) and not config.engine.args:
            raise UserError(
                f"The weights of {name} take {weights_gb:.0f} GB, and the engine has {available:.0f} GB of "
                "GPU memory. Set a smaller model.name, or give it more engine.gpus."
            )


def check_full_weights(config: Config, store: Store | None) -> None:
    """Refuse `train.weights=full` where it cannot work, with the reason."""
    instead = "Set train.weights=lora"
    if store and People(store).several():
        raise UserError(f"Full weights are one person's, and this data_dir has several. {instead}.")
    if method := support.quantization(config.model.name):
        raise UserError(
            f"{config.model.name} is quantised with {method}, so it has no full weights. {instead}."
        )
    if config.model.dtype == "float16":
        raise UserError(f"Full weights would overflow in float16. {instead}, or model.dtype=float32.")
    shape = Shape.read(model_shape(config.model.name))
    for room in Estimate(config, shape).rooms(Machine.find()):
        if not room.suffices:
            raise UserError(
                "Full weights need an optimizer for every weight, and a spare engine for the base and the "
                f"candidates: about {room.needed:.0f} GB of {room.where}, which has {room.available:.0f}. "
                f"{instead}, or a smaller model.name. `openclaw-rl doctor` shows each part."
            )
    version_gb, budget_gb = shape.weights * CHECKPOINT_BYTES / GB, config.retention.full_gb
    needed = f"A version with full weights takes {version_gb:.1f} GB, and {FULL_VERSIONS} must fit"
    if budget_gb and budget_gb < FULL_VERSIONS * version_gb:
        raise UserError(f"{needed} in retention.full_gb, which is {budget_gb:g}. Raise it.")
    if store:
        free_gb = (shutil.disk_usage(store.data_dir).free + store.versions.full_bytes()) / GB
        if free_gb < (budget_gb or FULL_VERSIONS * version_gb):
            raise UserError(
                f"{needed}, or retention.full_gb if that is set. The disk has {free_gb:.0f} GB for them."
            )


def check_port(gateway: GatewayConfig) -> None:
    """Raise `UserError` if the gateway could not listen on its address."""
    try:
        family = socket.AF_INET6 if ":" in gateway.host else socket.AF_INET
        socket.create_server((gateway.host, gateway.port), family=family).close()
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UserError(
                f"Port {gateway.port} is in use. Stop what listens there, or set another gateway.port."
            ) from None
        raise UserError(
            f"Cannot listen on {gateway.host}:{gateway.port}: {str(error).partition(' (while')[0]}. "
            "Set another gateway.host or gateway.port."
        ) from None


def _models_for(config: Config, names: Sequence[str]) -> dict[str, bool]:
    """The models that these stages load, and whether they need the weights or only the tokenizer."""
    models = {config.model.name: "engine" in names or "trainer" in names}
    for name, model in (("judge-engine", config.judge.model), ("teacher-engine", config.teacher.model)):
        if name in names and model:
            models[expand_home(model)] = True
    return models
