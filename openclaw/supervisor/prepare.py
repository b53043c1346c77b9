"""What can be found wrong before any process starts."""

import errno
import socket
from collections.abc import Iterable, Sequence

from openclaw.config import Config
from openclaw.config.gateway import GatewayConfig
from openclaw.errors import UserError
from openclaw.hub import model_folder
from openclaw.stage import GRACE_S, expand_home
from openclaw.store import Store
from openclaw.supervisor.stages import MODULES, crash_alert, failure_alert


def prepare(config: Config, store: Store, names: Sequence[str]) -> None:
    """Get ready to run these stages. The caller holds a lock on `data_dir`. A second call costs nothing."""
    wait_until_gone(store, MODULES)
    if "gateway" in names:
        check_port(config.gateway)
    store.bind_model(config.model.name)
    store.shards.reconcile()
    for name in MODULES:
        store.health.clear(crash_alert(name))
        store.health.clear(failure_alert(name))
    for model, weights in models_for(config, names).items():
        model_folder(model, weights=weights)


def wait_until_gone(store: Store, names: Iterable[str], wait_s: float = 2 * GRACE_S) -> None:
    """The processes of a supervisor that was killed take a moment to follow it."""
    for name in names:
        with store.runtime.hold(name, wait_s=wait_s):
            pass


def check_port(gateway: GatewayConfig) -> None:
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


def models_for(config: Config, names: Sequence[str]) -> dict[str, bool]:
    """The models that these stages load, and whether they need the weights or only the tokenizer."""
    models = {config.model.name: "engine" in names or "trainer" in names}
    for name, model in (("judge-engine", config.judge.model), ("teacher-engine", config.teacher.model)):
        if name in names and model:
            models[expand_home(model)] = True
    return models
