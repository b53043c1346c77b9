"""HTTP serving for the stages: listening sockets, Uvicorn with connection limits, and a small JSON app."""

import asyncio
import errno
import resource
import secrets
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any, cast

import orjson
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from openclaw.engine.protocol import EngineError, error_body
from openclaw.errors import UserError
from openclaw.records import Json

LOOPBACK = "127.0.0.1"
HEADERS_S = 20.0
MAX_HEADER_BYTES = 2**16
UNREAD_S = 60.0
"""How long a client may leave a stream unread before it is disconnected."""
OPEN_FILES = 10240
"""The most that macOS allows. The usual default of 256 or 1,024 is less than the gateway's requests need."""
_GRACE_S = 3


def bind(host: str, port: int) -> socket.socket:
    """Open a listening socket. Port 0 picks a free port."""
    try:
        family, kind, proto, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(
                f"Port {port} on {host} is in use. Stop what listens there, or set another port."
            ) from error
        raise UserError(f"Cannot listen on {host}:{port}: {error.strerror}.") from error
    # asyncio turns Nagle's algorithm off only on sockets that name their protocol. Left on, it adds 40 ms.
    return socket.socket(family, kind, proto, listener.detach())


def url_of(sock: socket.socket) -> str:
    host, port = sock.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def serve(app: ASGIApp, sock: socket.socket) -> None:
    """Serve until cancelled, then give requests in flight a moment to end. Closes `sock`."""
    connection = partial(_Connection, idle={}, max_idle=_allow_open_files() // 4)
    config = uvicorn.Config(
        app,
        http=cast(type[asyncio.Protocol], connection),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_GRACE_S,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([sock]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        try:
            await serving
        finally:
            sock.close()


def _allow_open_files() -> int:
    """Raise this process's limit if it is low, and return how many files it may count on."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return files


class _Connection(HttpToolsProtocol):
    """Uvicorn's connection, plus limits on header size, header time and unread responses.

    `idle` is shared by the server's connections, and holds those that are waiting for their client, least
    recently active first. Beyond `max_idle` the first is closed, so idle clients cannot use up the file
    descriptors.
    """

    def __init__(self, *, idle: dict["_Connection", None], max_idle: int, **options: Any) -> None:
        super().__init__(**options)
        self._idle = idle
        self._max_idle = max_idle
        self._header_bytes = 0
        self._headers_due: asyncio.TimerHandle | None = None
        self._reading_due: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_headers()
        self._idle[self] = None
        if len(self._idle) > self._max_idle:
            longest = next(iter(self._idle))
            del self._idle[longest]
            longest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._idle.pop(self, None)
        for timer in filter(None, [self._headers_due, self._reading_due]):
            timer.cancel()

    def data_received(self, data: bytes) -> None:
        if self in self._idle:
            self._idle[self] = self._idle.pop(self)
        while data and not self.transport.is_closing():
            room = MAX_HEADER_BYTES - self._header_bytes
            piece, data = data[:room], data[room:]
            self._header_bytes += len(piece)  # reset by the parser's callbacks once the headers end
            super().data_received(piece)
            if self._header_bytes == MAX_HEADER_BYTES:
                self._refuse(431, f"The headers are over {MAX_HEADER_BYTES} bytes, which is the limit.")
        if not self._is_answering():
            self._expect_headers()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        if self._headers_due:
            self._headers_due.cancel()
            self._headers_due = None
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._is_answering():
            self._idle.pop(self, None)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self in self.connections and not self._is_answering():
            self._idle[self] = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._reading_due = self.loop.call_later(UNREAD_S, self._end_unread_stream)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._reading_due:
            self._reading_due.cancel()

    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _expect_headers(self) -> None:
        if self._headers_due is None:
            message = f"The headers did not arrive within {HEADERS_S:g} s, which is the limit."
            self._headers_due = self.loop.call_later(HEADERS_S, self._refuse, 408, message)

    def _end_unread_stream(self) -> None:
        if self._is_answering():
            self.transport.abort()

    def _refuse(self, status: int, message: str) -> None:
        if not (self._is_answering() or self.transport.is_closing()):
            head = f"content-type: text/plain\r\ncontent-length: {len(message)}\r\nconnection: close\r\n"
            self.transport.write(STATUS_LINE[status] + f"{head}\r\n{message}".encode())
        self.transport.close()


class _Server(uvicorn.Server):
    """A Uvicorn server that leaves signal handling to the stage."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


Frames = AsyncGenerator[Json, None]
Handler = Callable[[Json], Awaitable[Json | Frames]]


def json_app(routes: Mapping[str, Handler], key: str | None) -> ASGIApp:
    """An ASGI app for `routes`, which are keyed like "GET /health". `key` is the bearer token, if any.

    A handler returns a JSON object, or frames to send as server-sent events. It is cancelled if its client
    disconnects.
    """
    expected = f"Bearer {key}".encode()

    async def dispatch(request: Request) -> tuple[Handler, Json]:
        route = f"{request.method} {request.scope['path']}"
        given = request.headers.get("authorization", "").encode("latin-1")
        if key and not secrets.compare_digest(given, expected):
            raise EngineError("The key is missing or wrong.", status=401)
        if route not in routes:
            raise EngineError("There is no such route.", status=404)
        try:
            body = orjson.loads(await request.body() or b"{}")
        except orjson.JSONDecodeError:
            body = None
        if not isinstance(body, dict):
            raise EngineError("The body is not a JSON object.", status=400)
        return routes[route], body

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            handler, body = await dispatch(Request(scope, receive))
        except ClientDisconnect:
            return
        except EngineError as error:
            await _send_error(send, error)
            return
        async with asyncio.TaskGroup() as group:
            answering = group.create_task(_answer(handler, body, send))
            disconnected = group.create_task(_wait_for_disconnect(receive))
            await asyncio.wait([answering, disconnected], return_when=asyncio.FIRST_COMPLETED)
            answering.cancel()
            disconnected.cancel()

    return app


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _answer(handler: Handler, body: Json, send: Send) -> None:
    try:
        answer = await handler(body)
        if isinstance(answer, dict):
            await _send_json(send, 200, answer)
        else:
            async with aclosing(answer):
                await _send_frames(send, answer)
    except EngineError as error:
        await _send_error(send, error)


async def _send_frames(send: Send, frames: Frames) -> None:
    async def emit(frame: Json) -> None:
        data = b"data: " + orjson.dumps(frame) + b"\n\n"
        await send({"type": "http.response.body", "body": data, "more_body": True})

    first = await anext(frames)  # before the headers, so that an early failure gets its HTTP status
    await _start(send, 200, b"text/event-stream")
    await emit(first)
    try:
        async for frame in frames:
            await emit(frame)
    except EngineError as error:
        await emit(error_body(error))
    await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})


async def _send_error(send: Send, error: EngineError) -> None:
    body = error_body(error)
    await _send_json(send, body["error"]["code"], body)


async def _send_json(send: Send, status: int, body: Json) -> None:
    await _start(send, status, b"application/json")
    await send({"type": "http.response.body", "body": orjson.dumps(body)})


async def _start(send: Send, status: int, content_type: bytes) -> None:
    await send(
        {"type": "http.response.start", "status": status, "headers": [(b"content-type", content_type)]}
    )
