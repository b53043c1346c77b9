"""The HTTP client for any engine: vLLM, the built-in server, or the router in front of them."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from copy import copy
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
"""The URL scheme of a Unix socket, as in `unix:/path/to/socket`."""

_ONE_TOKEN = Sampling(max_tokens=1, temperature=0.0)
_CONNECT_S = 20
_KEEP_ALIVE_S = 3
"""Under uvicorn's 5 s, so that we never write to a connection that the server is closing."""


class EngineClient:
    """Generates, scores and manages adapters on one engine. Every failure is an `EngineError`.

    For a server that may restart on another port, `address` can be a function, which is called before each
    request. A request fails after `read_timeout_s` without data. Proxy variables in the environment are
    ignored. `fields` are added to every request for a completion.
    """

    def __init__(
        self,
        address: Address | Callable[[], Address | None],
        *,
        read_timeout_s: float | None = 600,
        fields: Json | None = None,
    ) -> None:
        self._fields = fields or {}
        self._find = address if callable(address) else lambda: address
        self._timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_S, sock_read=read_timeout_s)
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}
        """One session for each Unix socket path, and one under None for TCP."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    def salted(self, person_id: str) -> Self:
        """A client on the same connections whose cached prefixes are found again only for that person."""
        client = copy(self)
        client._fields = self._fields | ({"cache_salt": person_id} if person_id else {})
        return client

    def stream(
        self,
        model: str,
        prompt_ids: Sequence[int],
        sampling: Sampling,
        *,
        stop_ids: Sequence[int] = (),
        grammar: str | None = None,
    ) -> AsyncGenerator[Chunk, None]:
        """Stream a reply. Only the last chunk has a `finish_reason`. Closing the stream aborts it."""
        return self.stream_body(protocol.completion_body(model, prompt_ids, sampling, stop_ids, grammar))

    async def stream_body(self, body: Json) -> AsyncGenerator[Chunk, None]:
        """Stream the reply to a prepared request body.

        Frames that arrive together are joined into one chunk, so a slow reader catches up cheaply.
        """
        async with self._request(
            "POST", "/v1/completions", body | self._fields | {"stream": True}
        ) as response:
            frames = FrameReader(gather=not body.get("stop"))  # the caller must see which token made a stop
            while not frames.last:
                for chunk in frames.read(await response.content.readany()):
                    yield chunk
            await response.read()  # only a finished response leaves its connection to the next request
        yield frames.last

    async def generate(
        self, model: str, prompt_ids: Sequence[int], sampling: Sampling, *, stop_ids: Sequence[int] = ()
    ) -> Chunk:
        """Generate a whole reply, as one chunk."""
        chunks = [chunk async for chunk in self.stream(model, prompt_ids, sampling, stop_ids=stop_ids)]
        return protocol.joined(chunks)

    async def generate_top(
        self,
        model: str,
        prompt_ids: Sequence[int],
        sampling: Sampling,
        top_k: int,
        *,
        stop_ids: Sequence[int],
    ) -> list[tuple[int, dict[int, float]]]:
        """Generate a whole reply: each token, with the log-probabilities of the likeliest at its position."""
        body = protocol.completion_body(model, prompt_ids, sampling, stop_ids)
        return protocol.read_top(await self.complete(body | {"logprobs": top_k}))

    async def next_logprobs(
        self, model: str, prompt_ids: Sequence[int], token_ids: Sequence[int]
    ) -> list[float]:
        """The log-probability of each of `token_ids` as the next token, from one forward pass."""
        chosen = list(dict.fromkeys(token_ids))
        body = protocol.completion_body(model, prompt_ids, _ONE_TOKEN)
        answer = await self.complete(body | {"logprobs": len(chosen), "logprob_token_ids": chosen})
        return protocol.read_next_logprobs(answer, token_ids)

    async def score(self, model: str, ids: Sequence[int], start: int, top_k: int = 0) -> list[TokenScore]:
        """The log-probability of each of `ids[start:]`, with the `top_k` likeliest tokens at its position."""
        if start < 1:
            raise ValueError("The first token has no log-probability.")
        body = protocol.completion_body(model, ids, _ONE_TOKEN)
        return protocol.read_scores(await self.complete(body | {"prompt_logprobs": top_k}), ids, start, top_k)

    async def complete(self, body: Json) -> Json:
        """Send a request body without streaming, and return the JSON answer unvalidated."""
        return protocol.parse(await self._call("POST", "/v1/completions", body | self._fields))

    async def probe(self, model: str) -> None:
        """Generate one token. `/health` can still answer while generation hangs, so it proves less."""
        await self.generate(model, [1], _ONE_TOKEN)

    async def check_health(self) -> None:
        await self._call("GET", "/health")

    async def info(self, wanted: str | None = None) -> EngineInfo:
        """The base model's name and context window. `wanted` chooses among several models."""
        return protocol.read_info(await self.get("/v1/models"), wanted)

    async def get(self, path: str) -> Json:
        return protocol.parse(await self._call("GET", path))

    async def post(self, path: str, body: Json) -> None:
        await self._call("POST", path, body)

    async def load_adapter(self, name: str, path: PurePath | str) -> None:
        await self._call("POST", "/v1/load_lora_adapter", {"lora_name": name, "lora_path": str(path)})

    async def unload_adapter(self, name: str) -> None:
        await self._call("POST", "/v1/unload_lora_adapter", {"lora_name": name})

    async def reload_weights(self, path: PurePath | str) -> None:
        """Replace all the engine's weights with a checkpoint's. If this fails, some may be either's."""
        await self._call("POST", "/pause?mode=wait")
        try:
            call = {"method": "reload_weights", "kwargs": {"weights_path": str(path)}}
            await self._call("POST", "/collective_rpc", call)
            if not protocol.parse(await self._call("POST", "/reset_prefix_cache")).get("success"):
                raise EngineError("The engine has kept the prefixes that it cached with its old weights.")
        finally:
            await self.resume()

    async def resume(self) -> None:
        await self._call("POST", "/resume")

    async def label_weights(self, label: str) -> None:
        """The engine keeps the label until it restarts, and does nothing else with it."""
        await self._call("POST", "/update_weight_version", {"new_version": label})

    async def weights_label(self) -> str:
        return str((await self.get("/weight_info")).get("weight_version"))

    async def sleep(self) -> None:
        """Have the engine move its weights to main memory and free its GPU."""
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
                    raise _http_error(response.status, await response.read())
                yield response
        except TimeoutError as error:
            raise EngineUnavailable("The engine did not answer in time.") from error
        except aiohttp.ClientPayloadError as error:
            raise EngineUnavailable("The engine broke off its answer.", drop=Drop.ABORTED) from error
        except aiohttp.ClientError as error:
            raise EngineUnavailable(f"The engine cannot be reached ({type(error).__name__}).") from error


def _http_error(status: int, data: bytes) -> EngineError:
    try:
        return protocol.read_error(protocol.parse(data), status)
    except EngineError:
        return protocol.read_error({}, status)
