"""Run an ASGI application inside a stage, which owns the signals and the event loop."""

import asyncio
import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from openclaw.errors import UserError

LOOPBACK = "127.0.0.1"
_GRACE_S = 3


def bind(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes a free one."""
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
    config = uvicorn.Config(
        app,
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


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
