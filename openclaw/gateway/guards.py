"""What a request must pass before any route sees it: the caller, the upload, and the load."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from openclaw.config.serving import GatewayConfig
from openclaw.gateway import admin
from openclaw.gateway.accounts import CALLER
from openclaw.gateway.callers import Callers
from openclaw.gateway.prompt import LARGE_BYTES
from openclaw.gateway.request import ApiError
from openclaw.gateway.responding import error_response
from openclaw.gateway.wire import APIS, api_of
from openclaw.records import Drop

MOST_BODIES = 32
"""Unfinished uploads may hold this many times `gateway.max_body_mb`, and so may large requests in flight."""
_SLOWEST_BYTES_A_S = 32 * 1024
_KEYLESS = ("/healthz", "/v1/models", *admin.PATHS)


class Guards:
    """ASGI middleware. A route behind it gets its caller's account, and a whole body within the limits."""

    def __init__(self, app: ASGIApp, config: GatewayConfig, callers: Callers) -> None:
        self.app = app
        self._config = config
        self._callers = callers
        self._uploads = _Uploads(config)
        self._in_flight = 0
        self._large_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The health check, the status, a pause and a rollback answer under any load.
        counted = scope["method"] == "POST" and not scope["path"].startswith("/api/")
        with ExitStack() as in_flight:
            try:
                body = await self._admit(scope, receive, counted, in_flight)
            except ApiError as refusal:
                is_chat = counted and scope["path"] in APIS
                if is_chat and (account := scope.get(CALLER) or self._callers.sole_account()):
                    account.recorder.drop(Drop.REFUSED)
                await error_response(api_of(scope["path"]), refusal)(scope, receive, send)
                return
            await self.app(scope, _replaying(body, receive), send)

    async def _admit(self, scope: Scope, receive: Receive, counted: bool, in_flight: ExitStack) -> bytes:
        """Put the caller's account in the scope, and return the body. A front end may name its user there."""
        headers, callers = Headers(scope=scope), self._callers
        if scope["path"] in _KEYLESS and _only_reads(scope):
            callers.check_visitor(headers)
            return b""
        holder = callers.key_holder(headers)
        if not holder.front_end:
            scope[CALLER] = await callers.account(holder)
        body = b"" if _only_reads(scope) else await self._uploads.read(Request(scope, receive))
        in_flight.enter_context(self._counting(counted, len(body) if len(body) > LARGE_BYTES else 0))
        if holder.front_end:
            scope[CALLER] = await callers.account(await callers.user_of(holder, headers, body))
        if not _only_reads(scope):
            callers.confirm(headers, scope[CALLER])  # an upload can take minutes
        return body

    @contextmanager
    def _counting(self, counted: bool, large_bytes: int) -> Iterator[None]:
        self._check_load(counted, large_bytes)
        self._in_flight += counted
        self._large_bytes += large_bytes
        try:
            yield
        finally:
            self._in_flight -= counted
            self._large_bytes -= large_bytes

    def _check_load(self, counted: bool, large_bytes: int) -> None:
        if counted and self._in_flight >= self._config.max_requests:
            message = f"{self._config.max_requests} requests are in flight already (gateway.max_requests)."
            raise ApiError(429, message, code="rate_limit_exceeded")
        most_mb = MOST_BODIES * self._config.max_body_mb
        if self._large_bytes + large_bytes > most_mb * 2**20:
            message = f"Requests of over 1 MiB may hold {most_mb:g} MiB in all, and those in flight do."
            raise ApiError(429, message, code="rate_limit_exceeded")


@dataclass(eq=False)
class _Upload:
    began: float
    timeout: asyncio.Timeout
    data: bytearray = field(default_factory=bytearray)


class _Uploads:
    """Reads bodies. If they take too much memory together, those that stall make room for those that come."""

    def __init__(self, config: GatewayConfig) -> None:
        self._config = config
        self._most_bytes = config.max_body_mb * 2**20
        self._unfinished: set[_Upload] = set()
        self._bytes = 0

    async def read(self, request: Request) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        began = asyncio.get_running_loop().time()
        upload = _Upload(began, asyncio.timeout_at(began + self._config.upload_s))
        self._unfinished.add(upload)
        try:
            async with upload.timeout:
                async for piece in request.stream():
                    self._add(upload, piece)
            return bytes(upload.data)
        except ClientDisconnect as error:
            raise ApiError(400, "The request body was cut short.") from error
        except TimeoutError:
            raise self._too_slow(upload) from None
        finally:
            self._drop(upload)

    def _add(self, upload: _Upload, piece: bytes) -> None:
        if upload not in self._unfinished:
            raise TimeoutError
        self._check_size(len(upload.data) + len(piece))
        upload.data += piece
        self._bytes += len(piece)
        allowed_s = self._config.upload_s + len(upload.data) / _SLOWEST_BYTES_A_S
        upload.timeout.reschedule(upload.began + allowed_s)
        while self._bytes > MOST_BODIES * self._most_bytes:
            now = asyncio.get_running_loop().time()
            others = self._unfinished - {upload}
            costliest = max(
                others, key=lambda other: (len(other.data) * (now - other.began), len(other.data))
            )
            self._drop(costliest)
            if not costliest.timeout.expired():
                costliest.timeout.reschedule(now)

    def _drop(self, upload: _Upload) -> None:
        self._unfinished.discard(upload)
        self._bytes -= len(upload.data)
        upload.data.clear()

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            message = f"The request body is over {self._config.max_body_mb:g} MiB (gateway.max_body_mb)."
            raise ApiError(413, message, code="request_too_large")

    def _too_slow(self, upload: _Upload) -> ApiError:
        limit = (
            f"it has {self._config.upload_s:g} s (gateway.upload_s), and a second more for each 32 KiB"
            if upload in self._unfinished
            else f"unfinished uploads may hold {MOST_BODIES * self._config.max_body_mb:g} MiB in all"
        )
        return ApiError(408, f"The request body came too slowly: {limit}.", code="request_timeout")


def _replaying(body: bytes, receive: Receive) -> Receive:
    pending = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return pending.pop() if pending else await receive()

    return replay


def _only_reads(scope: Scope) -> bool:
    return scope["method"] in ("GET", "HEAD")
