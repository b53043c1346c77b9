"""Answer over HTTP while a generation runs, and end it if the client leaves."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from openclaw.codec.reply import Delta
from openclaw.gateway.errors import ApiError
from openclaw.gateway.exchange import Reply
from openclaw.gateway.generation import Emit
from openclaw.gateway.wire.api import Api, EventWriter
from openclaw.records import Json
from openclaw.store.serial import dumps

Generate = Callable[[Emit], Coroutine[Any, Any, None]]


def json_response(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dumps(body), status, headers, media_type="application/json")


def error_response(api: Api, error: ApiError) -> Response:
    return json_response(api.error_body(error), error.status, error.headers)


class ReplyResponse(Response):
    """The status line waits for the first token, so that an early failure is a proper HTTP error.

    A stream that has waited for `keepalive_s` starts regardless, and any later error goes out as a frame.
    """

    def __init__(
        self, api: Api, reply: Reply, generate: Generate, events: EventWriter | None, keepalive_s: float
    ) -> None:
        super().__init__()
        self._api = api
        self._reply = reply
        self._generate = generate
        self._events = events
        self._keepalive_s = keepalive_s
        self._version_header = {"x-openclaw-version": reply.version}
        self._started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        deltas: asyncio.Queue[Delta | None] = asyncio.Queue()
        generating = asyncio.create_task(self._generate(deltas.put_nowait))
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
            if self._events and self._started:
                await _send_body(send, self._events.failure(error), last=True)
            else:
                await error_response(self._api, error)(scope, receive, send)
            return
        if self._events:
            await self._open(self._events, send)
            await _send_body(send, self._events.closing(), last=True)
        else:
            await json_response(self._api.body(self._reply), 200, self._version_header)(scope, receive, send)

    async def _stream(self, events: EventWriter, deltas: asyncio.Queue[Delta | None], send: Send) -> None:
        while True:
            try:
                async with asyncio.timeout(self._keepalive_s):
                    delta = await deltas.get()
            except TimeoutError:
                await self._open(events, send)
                await _send_body(send, events.keepalive())
                continue
            if delta is None:
                return
            await self._open(events, send)
            await _send_body(send, events.delta(delta))

    async def _open(self, events: EventWriter, send: Send) -> None:
        if not self._started:
            self._started = True
            headers = self._version_header | {
                "content-type": "text/event-stream; charset=utf-8",
                "cache-control": "no-cache",
                "x-accel-buffering": "no",
            }
            raw = [(name.encode(), value.encode()) for name, value in headers.items()]
            await send({"type": "http.response.start", "status": 200, "headers": raw})
            await _send_body(send, events.opening())


async def _send_body(send: Send, frames: bytes, *, last: bool = False) -> None:
    await send({"type": "http.response.body", "body": frames, "more_body": not last})


async def _cancel_on_disconnect(receive: Receive, generating: asyncio.Task[None]) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    generating.cancel()
