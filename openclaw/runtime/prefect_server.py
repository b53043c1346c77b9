"""Find a command's Prefect server: the user's own, or the one that the commands on a `data_dir` share.

`up`, `deploy`, `replay` and `eval` come and go in any order, so the shared server can be the child of none of
them. Its parent is a launcher, which is this module run as a program. Each command holds a shared lock, which
the kernel drops however the command dies, and the launcher exits after the last. The server itself imports
Prefect, and so is in `flows/server.py`.
"""

import fcntl
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO
from urllib.parse import urlsplit

from filelock import FileLock

from openclaw.bundle import ROOT
from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.runtime.environment import HIDDEN_VARIABLE, quiet_environment, without_credentials
from openclaw.runtime.processes import POLL_S, Child, Log, StageFailed, describe_exit, stop
from openclaw.runtime.signals import uninterrupted
from openclaw.runtime.stage_process import GRACE_S, encode_config
from openclaw.store import Store
from openclaw.store.locks import Address

_DEFAULT_PORT = 4200
LAUNCHER = "prefect"
"""The name of the launcher's lock, address and log."""
READY = "prefect-ready"
"""The lock that the server holds while it answers."""
SHARED_VARIABLE = "OPENCLAW_RL_OWN_PREFECT"
"""Set for the clients of the shared server."""

_RESTART_EVERY_S = 15
_UNUSED_SERVICES = ("CLEANUP_RECONCILER", "PAUSE_EXPIRATIONS", "REPOSSESSOR", "TRIGGERS")
_SERVER_SETTINGS = {
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    # One run ahead: a laptop that sleeps for a week wakes to one evaluation, not to several at once.
    "PREFECT_SERVER_SERVICES_SCHEDULER_MIN_RUNS": "1",
    **{f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _UNUSED_SERVICES},
}


@dataclass(frozen=True)
class PrefectServer:
    """How to reach the Prefect server that a command uses."""

    api_url: str
    """Without credentials, so it can be printed."""
    ui_url: str
    environment: dict[str, str] = field(repr=False)
    """For a process of `flows/` that talks to it."""
    key_file: Path | None = None
    """None for the user's own server."""
    descriptors: tuple[int, ...] = ()
    """A process that inherits these keeps the server running, and so can report its own end."""
    restart_if_killed: Callable[[], object] = lambda: None
    """Replaces a launcher that was killed. A command that runs for long calls it now and then."""


@contextmanager
def prefect_server(config: Config) -> Iterator[PrefectServer]:
    """Use the server of `PREFECT_API_URL`, or else join the shared one, and start it if need be.

    Enters as soon as the address is known, so that the server and its client start in parallel.
    """
    if api_url := os.getenv("PREFECT_API_URL"):
        shown = without_credentials(api_url).rstrip("/")
        ui_url = os.getenv("PREFECT_UI_URL") or shown.removesuffix("/api")
        yield PrefectServer(shown, ui_url, {"PREFECT_HOME": str(home_of(config))} | _flows_environment())
        return
    processes = Store(config.data_dir).processes
    try:
        with _users_lock(config) as users:
            with _launch_lock(config):
                is_first = not _is_in_use(config)
                fcntl.flock(users, fcntl.LOCK_SH)
                ui_url = (
                    processes.find(LAUNCHER) or _start_launcher(config, _listen(), is_first=is_first)
                ).url
            environment = _client_environment(config, ui_url) | {SHARED_VARIABLE: "1"}
            restart = _restarter(config, ui_url)
            yield PrefectServer(
                f"{ui_url}/api", ui_url, environment, key_file(config), (users.fileno(),), restart
            )
    finally:
        with uninterrupted():
            while processes.is_held(LAUNCHER) and not _is_in_use(config):
                time.sleep(POLL_S)


def home_of(config: Config) -> Path:
    return config.data_dir / "prefect"


def key_file(config: Config) -> Path:
    return home_of(config) / "key"


def startup_error(config: Config) -> UserError:
    """The error for a shared server that did not start, with the end of its log."""
    log = Log(config.data_dir, LAUNCHER)
    message = (
        f"The Prefect server did not start. {home_of(config)} holds only deployments and the history of "
        f"runs, and can be deleted. Its log is {log.path}."
    )
    return StageFailed(message, log).with_log_tail()


def _flows_environment() -> dict[str, str]:
    """An environment in which `flows` can be imported. A wheel keeps that folder inside our package."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
    return quiet_environment() | {"PYTHONPATH": path}


def _client_environment(config: Config, ui_url: str) -> dict[str, str]:
    """The environment of the shared server's clients. The user's own `PREFECT_` variables are left out."""
    environment = {
        name: value
        for name, value in _flows_environment().items()
        if not name.startswith("PREFECT_") and name != HIDDEN_VARIABLE
    }
    return environment | {
        "PREFECT_HOME": str(home_of(config)),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_API_URL": f"{ui_url}/api",
        "PREFECT_API_AUTH_STRING": key_file(config).read_text(),
    }


def _write_new_key(path: Path) -> None:
    """Each start gets a new key: a UI left open sends the old one to whoever listens on the port next."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.unlink(missing_ok=True)
    path.touch(mode=0o600)
    path.write_text(f"openclaw:{secrets.token_urlsafe(32)}")  # Prefect's form, `user:password`


def _launch_lock(config: Config) -> FileLock:
    """The lock that serialises starting a launcher, asking whether it is in use, and stopping it."""
    return FileLock(config.data_dir / "run" / "prefect-launch.lock", is_singleton=True)


def _users_lock(config: Config) -> TextIO:
    """The file on which each command that uses the server holds a shared lock."""
    return (config.data_dir / "run" / "prefect-users.lock").open("a")


def _is_in_use(config: Config) -> bool:
    with _launch_lock(config), _users_lock(config) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _listen() -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", _DEFAULT_PORT))
    except OSError:
        return socket.create_server(("127.0.0.1", 0))


def _restarter(config: Config, ui_url: str) -> Callable[[], None]:
    processes = Store(config.data_dir).processes
    not_before = 0.0

    def restart_if_killed() -> None:
        nonlocal not_before
        if time.monotonic() < not_before or processes.find(LAUNCHER):
            return
        with suppress(UserError, OSError), _launch_lock(config):  # chat does not need it
            if not processes.find(LAUNCHER):
                listener = socket.create_server(("127.0.0.1", urlsplit(ui_url).port))  # the same address
                not_before = time.monotonic() + _RESTART_EVERY_S
                _start_launcher(config, listener, is_first=False)

    return restart_if_killed


def _start_launcher(config: Config, listener: socket.socket, *, is_first: bool) -> Address:
    """Start a launcher. Unless `is_first`, it replaces a killed one whose clients are still running."""
    with listener, Log(config.data_dir, LAUNCHER).open_for_attempt() as output:
        if is_first or not key_file(config).exists():
            _write_new_key(key_file(config))
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno()), "first" if is_first else "again"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=_client_environment(config, _url_of(listener)),
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(encode_config(Config(data_dir=config.data_dir)))
    processes = Store(config.data_dir).processes
    while not (address := processes.find(LAUNCHER)):
        if process.poll() is not None:
            raise startup_error(config)
        time.sleep(POLL_S / 4)
    return address


def _url_of(listener: socket.socket) -> str:
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def _start_server(config: Config, listener: socket.socket, first_or_again: str) -> Child:
    home = home_of(config)
    settings = _SERVER_SETTINGS | {
        "PREFECT_SERVER_API_AUTH_STRING": os.environ["PREFECT_API_AUTH_STRING"],
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": _url_of(listener),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),  # site-packages may be read-only
    }
    return Child(
        ["flows.server", str(listener.fileno()), first_or_again],
        config,
        Log(config.data_dir, LAUNCHER),
        os.environ | settings,
        cwd=home,  # Prefect reads .env and prefect.toml in the working directory
        pass_fds=[listener.fileno()],
    )


def _run_launcher(listener: socket.socket, first_or_again: str) -> None:
    """Run the server, and restart it when it dies, until no command uses it.

    The launcher holds the listening socket, so nobody else can take the address during a restart.
    """
    for number in (signal.SIGINT, signal.SIGTERM):  # the flows need the server to report their end
        signal.signal(number, lambda *_: None)
    config = Config.model_validate_json(sys.stdin.buffer.readline())
    processes = Store(config.data_dir).processes
    with ExitStack() as released_last, processes.hold(LAUNCHER), listener, ExitStack() as running:
        running.enter_context(processes.announce(LAUNCHER, Address(_url_of(listener))))
        server, started_at, has_answered = (
            _start_server(config, listener, first_or_again),
            time.monotonic(),
            False,
        )
        running.callback(lambda: stop([server], GRACE_S))
        while True:
            with _launch_lock(config):
                if not _is_in_use(config):
                    released_last.enter_context(_launch_lock(config))
                    return
            has_answered = has_answered or processes.is_held(READY)
            if (status := server.poll()) is not None:
                if not has_answered:
                    raise SystemExit(f"The server {describe_exit(status)}.")
                if time.monotonic() > started_at + _RESTART_EVERY_S:
                    started_at = time.monotonic()
                    with suppress(OSError):
                        server = _start_server(config, listener, "again")
            time.sleep(POLL_S)


if __name__ == "__main__":
    _run_launcher(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])
