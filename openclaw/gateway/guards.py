"""What a request must pass before any route sees it: the key or origin, the upload, and the load."""

import asyncio
import hmac
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from openclaw.config.serving import LOOPBACK_HOSTS, GatewayConfig
from openclaw.gateway import admin
from openclaw.gateway.capture import Recorder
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
    """ASGI middleware. A route behind it gets a body that is whole, and within the limits."""

    def __init__(self, app: ASGIApp, config: GatewayConfig, recorder: Recorder) -> None:
        self._app = app
        self._key = config.api_key.get_secret_value().encode() if config.api_key else None
        self._config = config
        self._recorder = recorder
        self._uploads = _Uploads(config)
        self._in_flight = 0
        self._large_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The health check, the status, a pause and a rollback answer under any load.
        counted = scope["method"] == "POST" and not scope["path"].startswith("/api/")
        try:
            self._check_caller(scope)
            body = b"" if _only_reads(scope) else await self._uploads.read(Request(scope, receive))
            large_bytes = len(body) if len(body) > LARGE_BYTES else 0
            self._check_load(counted, large_bytes)
        except ApiError as refusal:
            if counted and scope["path"] in APIS:
                self._recorder.drop(Drop.REFUSED)
            await error_response(api_of(scope["path"]), refusal)(scope, receive, send)
            return
        self._in_flight += counted
        self._large_bytes += large_bytes
        try:
            await self._app(scope, _replaying(body, receive), send)
        finally:
            self._in_flight -= counted
            self._large_bytes -= large_bytes

    def _check_caller(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if self._key is None:
            if not _is_local(headers):
                raise ApiError(
                    403,
                    "Without a key the gateway refuses a foreign Host or Origin, so that a web page cannot "
                    "train your model. Set gateway.api_key to allow it.",
                    code="foreign_origin",
                )
        elif not ((scope["path"] in _KEYLESS and _only_reads(scope)) or _has_key(headers, self._key)):
            message = "Send the gateway's key as `Authorization: Bearer` or `x-api-key`."
            raise ApiError(401, message, code="invalid_api_key")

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


def _has_key(headers: Headers, key: bytes) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = (token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
    return any(hmac.compare_digest(each.encode("latin-1"), key) for each in offered)


def _is_local(headers: Headers) -> bool:
    """A foreign Host is DNS rebinding. A page on another port of this machine is a foreign Origin too."""
    if (
        headers.get("sec-fetch-site") in ("cross-site", "same-site")
        and headers.get("sec-fetch-dest") != "document"
    ):
        return False  # an image or a script in another site's page, which sends no Origin
    try:
        host = urlsplit(f"//{headers.get('host', '')}")
        origin = urlsplit(headers["origin"]) if "origin" in headers else host
        return (
            host.hostname in LOOPBACK_HOSTS and origin.hostname in LOOPBACK_HOSTS and origin.port == host.port
        )
    except ValueError:
        return False
