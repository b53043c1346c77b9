"""Which stages there are, what to check before they start, and how to tell that they serve."""

import errno
import socket
from collections.abc import Iterable, Sequence

import httpx

from openclaw.config import Config
from openclaw.config.serving import GatewayConfig
from openclaw.errors import UserError
from openclaw.model.embedding import Embedder
from openclaw.model.hub import model_folder
from openclaw.runtime.stage_process import GRACE_S, expand_home
from openclaw.store import Store

MODULES = {
    "engine": ("openclaw.engine",),
    "judge-engine": ("openclaw.engine", "judge"),
    "teacher-engine": ("openclaw.engine", "teacher"),
    "gateway": ("openclaw.gateway",),
    "scorer": ("openclaw.scoring",),
    "trainer": ("openclaw.training",),
}
"""Each stage's name, and its arguments to `python -m`."""
ENGINES = ("engine", "judge-engine", "teacher-engine")
LOOP = ("engine", "gateway", "scorer", "trainer")
CHAT = ("engine", "gateway")
"""The stages without which no request can be served."""


def stages_for(config: Config, names: Sequence[str]) -> list[str]:
    """The stages to launch: `names`, less an external engine, plus the judge's and teacher's engines."""
    wanted = {*names}
    if "scorer" in names:
        wanted.add("judge-engine")
    if "trainer" in names:
        wanted.add("teacher-engine")
    launched = {
        "engine": config.engine.kind != "external",
        "judge-engine": config.judge.launch,
        "teacher-engine": config.teacher.launch,
    }
    return [name for name in MODULES if name in wanted and launched.get(name, True)]


def crash_alert(name: str) -> str:
    """The name of the alert that a stage was restarted a short while ago."""
    return f"{name}_restarted"


def failure_alert(name: str) -> str:
    """The name of the alert that a stage has ended for good, and that chat goes on without it."""
    return f"{name}_ended"


def local_url(host: str, port: int) -> str:
    """The URL at which a client on this machine reaches a server that listens on `host` and `port`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_serving(config: Config, store: Store) -> bool:
    """Whether this `data_dir`'s gateway would serve a request."""
    if store.processes.find("gateway") is None:
        return False
    url = f"{local_url(config.gateway.host, config.gateway.port)}/healthz"
    try:  # plain HTTP, so there are no certificates to load at each call
        return httpx.get(url, timeout=5, trust_env=False, verify=False).is_success
    except httpx.HTTPError:
        return False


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
    store.shards.reconcile()
    for name in MODULES:
        store.health.clear(crash_alert(name))
        store.health.clear(failure_alert(name))
    for model, weights in _models_for(config, names).items():
        model_folder(model, weights=weights)
    if {*names} - {*ENGINES}:
        Embedder.load(config.lessons.embedder)


def wait_until_gone(store: Store, names: Iterable[str], wait_s: float = 2 * GRACE_S) -> None:
    """Wait until these processes have released their locks, as those of a killed supervisor soon do."""
    for name in names:
        with store.processes.hold(name, wait_s=wait_s):
            pass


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
