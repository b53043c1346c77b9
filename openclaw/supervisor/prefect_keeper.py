"""The process that keeps a `data_dir`'s Prefect server running for as long as anybody uses it.

`up`, `deploy`, `replay` and `eval` come and go in any order, so the server can be the child of none of them.
Each holds a shared lock instead, which the kernel drops however it dies, and the keeper leaves with the last.
"""

import fcntl
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TextIO

from filelock import FileLock

from openclaw.config import Config
from openclaw.store import Store
from openclaw.store.runtime import Address
from openclaw.supervisor.child import POLL_S
from openclaw.supervisor.prefect_server import PrefectServer

NAME = "prefect"
READY = "prefect-ready"


def turnstile(config: Config) -> FileLock:
    """Held to start a keeper, to ask whether it is in use, and while it stops."""
    return FileLock(config.data_dir / "run" / "prefect-turnstile.lock", is_singleton=True)


@contextmanager
def use(config: Config) -> Iterator[int]:
    with _users(config) as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield file.fileno()


def is_in_use(config: Config) -> bool:
    with turnstile(config), _users(config) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _users(config: Config) -> TextIO:
    return (config.data_dir / "run" / "prefect-users.lock").open("a")


def main(port: int, *, is_first: bool) -> None:
    """Without `is_first`, it replaces a keeper that was killed, whose users and their runs live on."""
    for number in (signal.SIGINT, signal.SIGTERM):  # systemd signals everybody, and the flows must report
        signal.signal(number, lambda *_: None)
    config = Config.model_validate_json(sys.stdin.buffer.readline())
    runtime = Store(config.data_dir).runtime
    with ExitStack() as leaving, ExitStack() as running:
        running.enter_context(runtime.hold(NAME))
        # We hold the listening socket, so the address is known at once and stays ours across a restart.
        server = PrefectServer(config, running.enter_context(_listen(port, or_any=is_first)))
        running.enter_context(runtime.announce(NAME, Address(server.ui_url)))
        running.callback(server.stop)
        is_ready = False
        while True:
            with turnstile(config):
                if not is_in_use(config):
                    leaving.enter_context(turnstile(config))
                    return
            if is_ready:
                server.restart_if_dead()
            elif is_ready := server.has_started():
                if is_first:
                    server.close_dead_runs()
                running.enter_context(runtime.hold(READY))
            time.sleep(POLL_S)


def _listen(port: int, *, or_any: bool) -> socket.socket:
    if or_any:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
    return socket.create_server(("127.0.0.1", 0 if or_any else port))


if __name__ == "__main__":
    main(int(sys.argv[1]), is_first=sys.argv[2] == "first")
