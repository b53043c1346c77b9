"""The servers that an evaluation talks to, and its HTTP client for them."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from openclaw.config import Config
from openclaw.config.hardware import settle
from openclaw.config.machine import Machine
from openclaw.config.section import plain
from openclaw.config.serving import LOOPBACK_HOSTS
from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.runtime.stages import CHAT
from openclaw.runtime.supervisor import isolated_config, serving
from openclaw.store import Store
from openclaw.store.locks import Address
from openclaw.text.unicode import well_formed

RETRY_DELAYS_S = (1.0, 2.0, 4.0, 8.0, 15.0, 30.0)
"""Between the attempts of one request: long enough for a gateway to be restarted."""
_EXTERNAL_TIMEOUT_S = 300
_IN_FLIGHT = 16
_RETRIED = (408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Reply:
    """A completion's text, its length in tokens, and whether the length limit cut it."""

    text: str
    tokens: int = 0
    cut: bool = False


@dataclass(frozen=True)
class Server:
    """A gateway or a simulator to connect to."""

    name: str
    """Its name in error messages."""
    address: Address
    check: Callable[[], None] = lambda: None
    """Raises `UserError` if we started the server and it has ended."""
    external: bool = False
    """Not a gateway of ours, so it may be behind a proxy, and may hang."""


class Refused(UserError):
    """An HTTP error. The message leaves out the body, which may quote a key or a conversation."""

    def __init__(self, name: str, response: httpx.Response) -> None:
        advice = {
            400: "Is the conversation too long for its window?",
            401: "Check its key.",
            403: "Check its key.",
            404: "It does not know that URL or that model.",
        }
        super().__init__(
            f"{name} answered {response.status_code}. {advice.get(response.status_code, 'See its log.')}"
        )
        self.status = response.status_code


class Chat:
    """An open connection to a `Server`, from `connect`."""

    def __init__(self, server: Server, http: httpx.AsyncClient) -> None:
        self.server = server
        self._http = http
        self._slots = asyncio.Semaphore(_IN_FLIGHT)

    async def complete(self, body: Json, path: str = "/v1/chat/completions") -> Reply:
        async with self._slots:
            answer = await self.call("POST", path, body)
        try:
            choice = answer["choices"][0]
            return Reply(
                well_formed(str(choice["message"].get("content") or "")),
                (answer.get("usage") or {}).get("completion_tokens") or 0,
                choice.get("finish_reason") == "length",
            )
        except (LookupError, TypeError, AttributeError):
            raise UserError(f"{self.server.name} did not answer with a chat completion.") from None

    async def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """The server's JSON answer. Retries while the server is unreachable or busy."""
        name, delays = self.server.name, iter(RETRY_DELAYS_S)
        while True:
            self.server.check()
            try:
                response = await self._http.request(method, path, json=body)
            except httpx.TransportError as error:
                failure = UserError(f"{name} does not answer ({type(error).__name__}).")
            else:
                if response.is_success:
                    return _document(name, response)
                failure = Refused(name, response)
                if response.status_code not in _RETRIED:
                    raise failure
            if (delay_s := next(delays, None)) is None:
                raise failure
            await asyncio.sleep(delay_s)


def _document(name: str, response: httpx.Response) -> Json:
    try:
        document: Json = response.json()
    except ValueError:
        raise UserError(f"{name} did not answer with JSON. Check its URL.") from None
    return document


@asynccontextmanager
async def connect(server: Server) -> AsyncIterator[Chat]:
    url, key = server.address.url, server.address.key
    async with httpx.AsyncClient(
        base_url=url,
        headers={b"Authorization": f"Bearer {key}".encode()} if key else {},
        timeout=_EXTERNAL_TIMEOUT_S if server.external else None,
        trust_env=server.external and urlsplit(url).hostname not in LOOPBACK_HOSTS,
    ) as http:
        yield Chat(server, http)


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
    while (address := store.processes.find("gateway")) or store.processes.is_held("supervisor"):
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
        with scratch_gateway(settle(own, Machine.find()), CHAT, under) as server:
            yield Server(_SIMULATOR, Address(f"{server.address.url}/v1"), server.check)
    else:
        yield None


@contextmanager
def _started(config: Config, data_dir: Path, stages: Sequence[str]) -> Iterator[Server]:
    with serving(isolated_config(config, data_dir), stages) as (url, check):
        yield gateway_at(url, config, check)


def _is_healthy(address: Address) -> bool:
    try:
        return httpx.get(f"{address.url}/healthz", timeout=30, trust_env=False).is_success
    except httpx.TransportError:
        return False
