"""The Prefect server that a `data_dir`'s commands share. `openclaw.runtime.prefect_server` starts it.

    python -m flows.server LISTENING_DESCRIPTOR first|again

Whoever can use its API can have the worker run any command. So Prefect asks for the key on its HTTP and
WebSocket routes, and we refuse what a browser sends for another site, with the key or without.
"""

import asyncio
import socket
import sys
from contextlib import suppress

import httpx
import uvicorn
from prefect.server.api.server import create_app
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from flows.client import close_dead_runs, wait_until_recorded
from openclaw.config import Config
from openclaw.runtime.prefect_server import LAUNCHER, READY, home_of
from openclaw.runtime.stage_process import GRACE_S, supervised
from openclaw.store import Store


def same_origin_only(app: ASGIApp) -> ASGIApp:
    """Refuse requests from other sites. CORS alone would hide the answer, but still carry them out."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not _is_from_another_site(Headers(scope=scope)):
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse("Requests from other sites are refused.", 403)(scope, receive, send)

    # A site can point a name of its own at 127.0.0.1, and is then its own origin.
    return TrustedHostMiddleware(guarded, allowed_hosts=["127.0.0.1", "localhost"])


def _is_from_another_site(headers: Headers) -> bool:
    """Another port of this machine is another site. It may link to the UI, but not frame it."""
    if "origin" in headers:
        return headers["origin"] != f"http://{headers['host']}"
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return is_foreign and headers.get("sec-fetch-dest") != "document"


class _Server(uvicorn.Server):
    """Prefect's app under Uvicorn. It holds the lock `READY` while it answers."""

    def __init__(self, config: Config, *, is_first: bool) -> None:
        app = same_origin_only(create_app())
        super().__init__(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
        self._processes = Store(config.data_dir).processes
        self._is_first = is_first
        self._has_started_once = home_of(config) / "started-once"
        if not self._has_started_once.exists():  # a first start that was cut short leaves half a schema
            for path in home_of(config).glob("prefect.db*"):
                path.unlink()

    async def main_loop(self) -> None:
        """Uvicorn calls this once it answers, and stops answering when it returns."""
        self._has_started_once.touch()
        if self._is_first:  # nobody has used this server yet
            with suppress(httpx.HTTPError):
                await asyncio.to_thread(close_dead_runs)
        with self._processes.hold(READY):
            await super().main_loop()
        if self._processes.is_held(LAUNCHER):  # otherwise the runs live on, and a successor needs the port
            with suppress(httpx.HTTPError):
                await asyncio.to_thread(wait_until_recorded)


if __name__ == "__main__":
    with supervised() as config, Store(config.data_dir).processes.hold("prefect-server", wait_s=2 * GRACE_S):
        _Server(config, is_first=sys.argv[2] == "first").run([socket.socket(fileno=int(sys.argv[1]))])
