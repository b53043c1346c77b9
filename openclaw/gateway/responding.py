"""Answer over HTTP while a generation runs, and end it if the client leaves."""

import asyncio
import time
from typing import Literal

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from openclaw.gateway.generation import Generation
from openclaw.gateway.request import ApiError, ContextOverflowError
from openclaw.gateway.wire.base import Api, EventWriter
from openclaw.model.codec.reply import Delta
from openclaw.records import Json
from openclaw.store.serial import dumps

_Item = Delta | Literal["silence"] | None
"""What a stream has to send next. None is the end of the generation."""


def json_response(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dumps(body), status, headers, media_type="application/json")


def error_response(api: Api, error: ApiError) -> Response:
    return json_response(api.error_body(error), error.status, error.headers)


class ReplyResponse(Response):
    """The HTTP response of one generation, streamed or whole.

    The status line waits for the first token, so that an early failure is a proper HTTP error. A stream
    that has waited for `keepalive_s` starts regardless, and any later error goes out as a frame.
    """

    def __init__(self, api: Api, generation: Generation, keepalive_s: float) -> None:
        super().__init__()
        self._api = api
        self._generation = generation
        self._reply = reply = generation.reply
        self._events = api.events(reply) if reply.request.stream else None
        self._keepalive_s = keepalive_s
        self._version_header = {"x-openclaw-version": reply.version}
        self._started = False
        self._last_sent = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        deltas: asyncio.Queue[_Item] = asyncio.Queue()
        generating = asyncio.create_task(self._generation.run(deltas.put_nowait))
        generating.add_done_callback(lambda _: deltas.put_nowait(None))
        watching = asyncio.create_task(_cancel_on_disconnect(receive, generating))
        try:
            if self._events:
                await self._stream(self._events, deltas, send)
            await asyncio.wait([generating])
        finally:
            watching.cancel()
            generating.cancel()
        if generating.cancelled():
            return
        try:
            generating.result()
        except ApiError as error:
            error.without_frames()
            if self._events and (self._started or _heard_only_in_stream(error, scope)):
                opening = await self._open(self._events, send)
                await _send_body(send, opening + self._events.failure(error), last=True)
            else:
                await error_response(self._api, error)(scope, receive, send)
            return
        if self._events:
            opening = await self._open(self._events, send)
            await _send_body(send, opening + self._events.closing(), last=True)
        else:
            await json_response(self._api.body(self._reply), 200, self._version_header)(scope, receive, send)
        self._generation.anticipate()

    async def _stream(self, events: EventWriter, deltas: asyncio.Queue[_Item], send: Send) -> None:
        watching = asyncio.create_task(self._mark_silences(deltas))
        try:
            while (delta := await deltas.get()) is not None:
                opening = await self._open(events, send)
                frames = events.keepalive() if delta == "silence" else events.delta(delta)
                await _send_body(send, opening + frames)
                self._last_sent = time.monotonic()
        finally:
            watching.cancel()

    async def _mark_silences(self, deltas: asyncio.Queue[_Item]) -> None:
        """One timer for the stream, which is far cheaper than a timeout for each token."""
        while True:
            silent_s = time.monotonic() - self._last_sent
            if silent_s >= self._keepalive_s and deltas.empty():
                deltas.put_nowait("silence")
            await asyncio.sleep(self._keepalive_s - silent_s % self._keepalive_s)

    async def _open(self, events: EventWriter, send: Send) -> bytes:
        """The first time, send the status line, and return the events that open the stream."""
        if self._started:
            return b""
        self._started = True
        headers = self._version_header | {
            "content-type": "text/event-stream; charset=utf-8",
            "cache-control": "no-cache",
            "x-accel-buffering": "no",
        }
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": raw})
        return events.opening()


def _heard_only_in_stream(error: ApiError, scope: Scope) -> bool:
    """Codex compacts after an overflow that comes as `response.failed`, and not after a 400."""
    headers = Headers(scope=scope)
    from_codex = "x-codex-turn-metadata" in headers or headers.get("originator", "").startswith("codex")
    return from_codex and isinstance(error, ContextOverflowError)


async def _send_body(send: Send, frames: bytes, *, last: bool = False) -> None:
    await send({"type": "http.response.body", "body": frames, "more_body": not last})


async def _cancel_on_disconnect(receive: Receive, generating: asyncio.Task[None]) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    generating.cancel()
