"""Who may call, and how many at once."""

import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from openclaw.config.gateway import LOOPBACK_HOSTS, GatewayConfig
from openclaw.gateway import dashboard
from openclaw.gateway.bookkeeper import Bookkeeper
from openclaw.gateway.errors import ApiError
from openclaw.gateway.responding import error_response
from openclaw.gateway.wire.apis import APIS, api_of
from openclaw.records import Drop

_KEYLESS = ("/healthz", "/v1/models", *dashboard.PATHS)


class Guards:
    def __init__(self, app: ASGIApp, config: GatewayConfig, books: Bookkeeper) -> None:
        self._app = app
        self._key = config.api_key.get_secret_value().encode() if config.api_key else None
        self._max_requests = config.max_requests
        self._books = books
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The health check, the status, a pause and a rollback answer under any load.
        counted = scope["method"] == "POST" and not scope["path"].startswith("/api/")
        if refusal := self._intruder(scope) or (self._overload() if counted else None):
            if counted and scope["path"] in APIS:
                self._books.drop(Drop.REFUSED)
            await error_response(api_of(scope["path"]), refusal)(scope, receive, send)
            return
        self._in_flight += counted
        try:
            await self._app(scope, receive, send)
        finally:
            self._in_flight -= counted

    def _intruder(self, scope: Scope) -> ApiError | None:
        headers = Headers(scope=scope)
        if self._key is None:
            if _is_local(headers):
                return None
            return ApiError(
                403,
                "Without a key the gateway refuses a foreign Host or Origin, so that a web page cannot train "
                "your model. Set gateway.api_key to allow it.",
                code="foreign_origin",
            )
        if scope["path"] in _KEYLESS or _has_key(headers, self._key):
            return None
        return ApiError(
            401, "Send the gateway's key as `Authorization: Bearer` or `x-api-key`.", code="invalid_api_key"
        )

    def _overload(self) -> ApiError | None:
        if self._in_flight < self._max_requests:
            return None
        message = f"{self._max_requests} requests are in flight already (gateway.max_requests)."
        return ApiError(429, message, code="rate_limit_exceeded")


def _has_key(headers: Headers, key: bytes) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = (token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
    return any(hmac.compare_digest(each.encode("latin-1"), key) for each in offered)


def _is_local(headers: Headers) -> bool:
    """A foreign Host is DNS rebinding. A page on another port of this machine is a foreign Origin too."""
    try:
        host = urlsplit(f"//{headers.get('host', '')}")
        origin = urlsplit(headers["origin"]) if "origin" in headers else host
        return (
            host.hostname in LOOPBACK_HOSTS and origin.hostname in LOOPBACK_HOSTS and origin.port == host.port
        )
    except ValueError:
        return False
