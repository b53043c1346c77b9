"""The servers that an evaluation talks to: the user's own gateway, or ones that it starts and stops."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from openclaw.config import Config
from openclaw.config.hardware import find_gpus, settle
from openclaw.config.section import plain
from openclaw.errors import UserError
from openclaw.evaluation.chat import Server
from openclaw.runtime.stages import CHAT
from openclaw.runtime.supervisor import apart, serving
from openclaw.store import Store
from openclaw.store.locks import Address

_GATEWAY = "The gateway"
_SIMULATOR = "The simulator"


def gateway_at(url: str, config: Config, check: Callable[[], None]) -> Server:
    """The gateway at `url`, with its key. `check` raises if its process has ended."""
    return Server(_GATEWAY, Address(url, plain(config.gateway.api_key)), check)


@contextmanager
def live_gateway(config: Config) -> Iterator[Server]:
    """The gateway that runs on `data_dir`. If none does, one is started with its engine."""
    store = Store(config.data_dir)
    deadline = time.monotonic() + config.engine.startup_s
    while (address := store.runtime.find("gateway")) or store.runtime.is_held("supervisor"):
        if address and _is_healthy(address):
            yield Server(_GATEWAY, address)
            return
        if time.monotonic() > deadline:
            raise UserError(f"The loop on {config.data_dir} does not serve. See `openclaw-rl status`.")
        time.sleep(1)
    with _started(config, config.data_dir, CHAT) as server:
        yield server


@contextmanager
def scratch_gateway(config: Config, stages: Sequence[str], under: Path) -> Iterator[Server]:
    """Run `stages` on a temporary `data_dir`, with no adapter. After a failure its logs are kept."""
    under.mkdir(parents=True, exist_ok=True)
    data_dir = Path(tempfile.mkdtemp(dir=under))
    Store(data_dir).health.set_note("purpose", "eval")
    try:
        with _started(config, data_dir, stages) as server:
            yield server
    finally:
        shutil.rmtree(data_dir / "versions", ignore_errors=True)
    shutil.rmtree(data_dir, ignore_errors=True)


@contextmanager
def simulator_server(config: Config, under: Path) -> Iterator[Server | None]:
    """The simulator's server, launched if need be, or None if the person is scripted."""
    settings = config.eval
    if settings.simulator_url:
        url, key = settings.simulator_url.removesuffix("/chat/completions"), settings.simulator_api_key
        is_bare_host = not urlsplit(settings.simulator_url).path
        address = Address(f"{url}/v1" if is_bare_host else url, plain(key))
        yield Server(_SIMULATOR, address, external=True)
    elif settings.simulator_model:
        engine = config.engine.model_dump(include={"python", "gpu_memory", "startup_s"})
        engine |= {
            "kind": "auto" if config.engine.url else config.engine.kind,
            "gpus": settings.simulator_gpus,
        }
        model = {"name": settings.simulator_model, "device": config.model.device}
        own = Config.model_validate({"model": model, "engine": engine | {"sleep": False}})
        with scratch_gateway(settle(own, find_gpus()), CHAT, under) as server:
            yield Server(_SIMULATOR, Address(f"{server.address.url}/v1"), server.check)
    else:
        yield None


@contextmanager
def _started(config: Config, data_dir: Path, stages: Sequence[str]) -> Iterator[Server]:
    with serving(apart(config, data_dir), stages) as (url, check):
        yield gateway_at(url, config, check)


def _is_healthy(address: Address) -> bool:
    try:
        return httpx.get(f"{address.url}/healthz", timeout=30, trust_env=False).is_success
    except httpx.TransportError:
        return False
