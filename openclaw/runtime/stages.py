"""Which stages there are, and how to tell that they serve."""

from collections.abc import Iterable, Sequence

import httpx

from openclaw.config import Config
from openclaw.runtime.stage_process import GRACE_S
from openclaw.store import Store

MODULES = {
    "engine": ("openclaw.engine",),
    "spare-engine": ("openclaw.engine", "spare"),
    "judge-engine": ("openclaw.engine", "judge"),
    "teacher-engine": ("openclaw.engine", "teacher"),
    "gateway": ("openclaw.gateway",),
    "scorer": ("openclaw.scoring",),
    "trainer": ("openclaw.training",),
}
"""Each stage's name, and its arguments to `python -m`."""
ENGINES = ("engine", "spare-engine", "judge-engine", "teacher-engine")
LOOP = ("engine", "gateway", "scorer", "trainer")
CHAT = ("engine", "gateway")
"""The stages without which no request can be served."""


def stages_for(config: Config, names: Sequence[str]) -> list[str]:
    """The stages to launch: `names`, less an external engine, plus the engines that they need."""
    wanted = {*names}
    if "engine" in names:
        wanted.add("spare-engine")
    if "scorer" in names:
        wanted.add("judge-engine")
    if "trainer" in names:
        wanted.add("teacher-engine")
    launched = {
        "engine": config.engine.kind != "external",
        "spare-engine": config.engine.kind != "external" and config.train.is_full,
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


def wait_until_gone(store: Store, names: Iterable[str], wait_s: float = 2 * GRACE_S) -> None:
    """Wait until these processes have released their locks, as those of a killed supervisor soon do."""
    for name in names:
        with store.processes.hold(name, wait_s=wait_s):
            pass
