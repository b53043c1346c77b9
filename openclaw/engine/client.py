"""The one HTTP client for vLLM, the built-in engine and the router."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import PurePath
from typing import Self
from urllib.parse import urlsplit

import aiohttp
import orjson

from openclaw.engine import protocol
from openclaw.engine.protocol import (
    Chunk,
    EngineError,
    EngineInfo,
    EngineUnavailable,
    FrameReader,
    TokenScore,
)
from openclaw.records import Drop, Json, Sampling
from openclaw.store.locks import Address

__all__ = ["Chunk", "EngineClient", "EngineError", "EngineInfo", "EngineUnavailable", "TokenScore"]

UNIX = "unix:"
"""The start of an address's URL that goes on with the path of a Unix socket."""

_ONE_TOKEN = Sampling(max_tokens=1, temperature=0.0)
_CONNECT_S = 20
_KEEP_ALIVE_S = 3
"""Under uvicorn's 5 s, so that we never write to a connection that the server is closing."""


class EngineClient:
    """`address` may be a function, which is asked before each request, for a server that can move.

    A request ends with an error after `read_timeout_s` of silence. Proxies in the environment are not used.
    """

    def __init__(
        self, address: Address | Callable[[], Address | None], *, read_timeout_s: float | None = 600
    ) -> None:
        self._find = address if callable(address) else lambda: address
        self._timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_S, sock_read=read_timeout_s)
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}
        """By the path of a Unix socket. None is for TCP."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    def stream(
        self, model: str, prompt_ids: Sequence[int], sampling: Sampling, *, stop_ids: Sequence[int] = ()
    ) -> AsyncGenerator[Chunk, None]:
        """The reply as it is sampled. Only the last chunk has a `finish_reason`. Closing it aborts."""
        return self.stream_body(protocol.completion_body(model, prompt_ids, sampling, stop_ids))

    async def stream_body(self, body: Json) -> AsyncGenerator[Chunk, None]:
        """Frames that arrive together make one chunk, so a reader that falls behind catches up cheaply."""
        async with self._request("POST", "/v1/completions", body | {"stream": True}) as response:
            frames = FrameReader(gather=not body.get("stop"))  # the caller must see which token made a stop
            while not frames.last:
                for chunk in frames.read(await response.content.readany()):
                    yield chunk
            await response.read()  # only a finished response leaves its connection to the next request
        yield frames.last

    async def generate(
        self, model: str, prompt_ids: Sequence[int], sampling: Sampling, *, stop_ids: Sequence[int] = ()
    ) -> Chunk:
        chunks = [chunk async for chunk in self.stream(model, prompt_ids, sampling, stop_ids=stop_ids)]
        return protocol.joined(chunks)

    async def next_logprobs(
        self, model: str, prompt_ids: Sequence[int], token_ids: Sequence[int]
    ) -> list[float]:
        """How likely each of `token_ids` is to come next. One forward pass, which uses the prefix cache."""
        chosen = list(dict.fromkeys(token_ids))
        body = protocol.completion_body(model, prompt_ids, _ONE_TOKEN)
        answer = await self.complete(body | {"logprobs": len(chosen), "logprob_token_ids": chosen})
        return protocol.read_next_logprobs(answer, token_ids)

    async def score(self, model: str, ids: Sequence[int], start: int, top_k: int = 0) -> list[TokenScore]:
        """The log-probability of each of `ids[start:]`, and the `top_k` likeliest tokens in its place."""
        if start < 1:
            raise ValueError("The first token has no log-probability.")
        body = protocol.completion_body(model, ids, _ONE_TOKEN)
        return protocol.read_scores(await self.complete(body | {"prompt_logprobs": top_k}), ids, start, top_k)

    async def complete(self, body: Json) -> Json:
        """A plain completion, unchecked."""
        return protocol.parse(await self._call("POST", "/v1/completions", body))

    async def probe(self, model: str) -> None:
        """HTTP can answer while generation hangs, so only a generated token shows that an engine works."""
        await self.generate(model, [1], _ONE_TOKEN)

    async def check_health(self) -> None:
        await self._call("GET", "/health")

    async def info(self, wanted: str | None = None) -> EngineInfo:
        return protocol.read_info(await self.get("/v1/models"), wanted)

    async def get(self, path: str) -> Json:
        return protocol.parse(await self._call("GET", path))

    async def load_adapter(self, name: str, path: PurePath | str) -> None:
        await self._call("POST", "/v1/load_lora_adapter", {"lora_name": name, "lora_path": str(path)})

    async def unload_adapter(self, name: str) -> None:
        await self._call("POST", "/v1/unload_lora_adapter", {"lora_name": name})

    async def sleep(self) -> None:
        await self._call("POST", "/sleep?level=1")  # level 2 discards the weights

    async def wake(self) -> None:
        await self._call("POST", "/wake_up")

    async def is_sleeping(self) -> bool:
        return bool((await self.get("/is_sleeping")).get("is_sleeping"))

    async def _call(self, method: str, path: str, body: Json | None = None) -> bytes:
        async with self._request(method, path, body) as response:
            return await response.read()

    def _session(self, socket_path: str | None) -> aiohttp.ClientSession:
        if socket_path not in self._sessions:
            kind = partial(aiohttp.UnixConnector, socket_path) if socket_path else aiohttp.TCPConnector
            connector = kind(limit=0, keepalive_timeout=_KEEP_ALIVE_S)
            self._sessions[socket_path] = aiohttp.ClientSession(connector=connector, timeout=self._timeout)
        return self._sessions[socket_path]

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: Json | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if (address := self._find()) is None:
            raise EngineUnavailable("The engine is not running.")
        socket_path = address.url.removeprefix(UNIX) if address.url.startswith(UNIX) else None
        url = ("http://localhost" if socket_path else address.url) + path
        headers = {"Content-Type": "application/json"}
        if address.key:
            if not address.key.isprintable() or urlsplit(address.url).username:
                raise EngineError(
                    "The key has a control character, or the URL holds a second login.", status=401
                )
            headers["Authorization"] = f"Bearer {address.key}"
        data = None if body is None else orjson.dumps(body)
        try:
            async with self._session(socket_path).request(
                method, url, data=data, headers=headers, allow_redirects=False
            ) as response:
                if response.status != 200:
                    raise _refusal(response.status, await response.read())
                yield response
        except TimeoutError as error:
            raise EngineUnavailable("The engine did not answer in time.") from error
        except aiohttp.ClientPayloadError as error:
            raise EngineUnavailable("The engine broke off its answer.", drop=Drop.ABORTED) from error
        except aiohttp.ClientError as error:
            raise EngineUnavailable(f"The engine cannot be reached ({type(error).__name__}).") from error


def _refusal(status: int, data: bytes) -> EngineError:
    try:
        return protocol.read_error(protocol.parse(data), status)
    except EngineError:
        return protocol.read_error({}, status)
