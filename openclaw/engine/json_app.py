"""The HTTP side of the built-in server and of the door: JSON in, JSON or a stream of it out."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing

import orjson
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from openclaw.engine.protocol import EngineError, error_body
from openclaw.records import Json

Frames = AsyncGenerator[Json, None]
Handler = Callable[[Json], Awaitable[Json | Frames]]


def json_app(routes: Mapping[str, Handler], key: str | None) -> ASGIApp:
    """`routes` is keyed like "GET /health". A handler is cancelled when its caller hangs up."""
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
            await _refuse(send, error)
            return
        async with asyncio.TaskGroup() as group:
            answering = group.create_task(_answer(handler, body, send))
            hang_up = group.create_task(_hang_up(receive))
            await asyncio.wait([answering, hang_up], return_when=asyncio.FIRST_COMPLETED)
            answering.cancel()
            hang_up.cancel()

    return app


async def _hang_up(receive: Receive) -> None:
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
        await _refuse(send, error)


async def _send_frames(send: Send, frames: Frames) -> None:
    async def emit(frame: Json) -> None:
        data = b"data: " + orjson.dumps(frame) + b"\n\n"
        await send({"type": "http.response.body", "body": data, "more_body": True})

    first = await anext(frames)  # until here, a failure can still have a status of its own
    await _start(send, 200, b"text/event-stream")
    await emit(first)
    try:
        async for frame in frames:
            await emit(frame)
    except EngineError as error:
        await emit(error_body(error))
    await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})


async def _refuse(send: Send, error: EngineError) -> None:
    body = error_body(error)
    await _send_json(send, body["error"]["code"], body)


async def _send_json(send: Send, status: int, body: Json) -> None:
    await _start(send, status, b"application/json")
    await send({"type": "http.response.body", "body": orjson.dumps(body)})


async def _start(send: Send, status: int, content_type: bytes) -> None:
    await send(
        {"type": "http.response.start", "status": status, "headers": [(b"content-type", content_type)]}
    )
