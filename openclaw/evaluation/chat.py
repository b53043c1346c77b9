"""A client of an OpenAI-compatible server. Evaluation reaches the gateway over HTTP, like any client."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx

from openclaw.config.serving import LOOPBACK_HOSTS
from openclaw.errors import UserError
from openclaw.records import Json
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
