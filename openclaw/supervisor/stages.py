"""Which stages there are, and how to tell that they serve."""

from collections.abc import Sequence

import httpx

from openclaw.config import Config
from openclaw.store import Store
from openclaw.supervisor.urls import local_url

MODULES = {
    "engine": ("openclaw.engine",),
    "judge-engine": ("openclaw.engine", "judge"),
    "teacher-engine": ("openclaw.engine", "teacher"),
    "gateway": ("openclaw.gateway",),
    "scorer": ("openclaw.scoring",),
    "trainer": ("openclaw.training",),
}
ENGINES = ("engine", "judge-engine", "teacher-engine")
LOOP = ("engine", "gateway", "scorer", "trainer")
CHAT = ("engine", "gateway")
"""What a client needs. It can do without the others."""


def stages_for(config: Config, names: Sequence[str]) -> list[str]:
    """`names` without an engine that is external, and with the further engines that they ask."""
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


def is_serving(config: Config, store: Store) -> bool:
    """Whether this `data_dir`'s gateway would serve a request."""
    if store.runtime.find("gateway") is None:
        return False
    url = f"{local_url(config.gateway.host, config.gateway.port)}/healthz"
    try:  # plain HTTP, so there are no certificates to load at each call
        return httpx.get(url, timeout=5, trust_env=False, verify=False).is_success
    except httpx.HTTPError:
        return False
