"""The Prefect server that a command uses: the user's own, or the one that `data_dir`'s commands share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.stage import encode_config
from openclaw.store import Store
from openclaw.supervisor import prefect_keeper as keeper
from openclaw.supervisor.child import POLL_S
from openclaw.supervisor.environment import quiet_environment
from openclaw.supervisor.logs import Log
from openclaw.supervisor.prefect_server import client_environment, home_of
from openclaw.supervisor.signals import uninterrupted
from openclaw.supervisor.urls import without_credentials

USUAL_PORT = 4200
_REVIVAL_PAUSE_S = 15
_OURS_VARIABLE = "OPENCLAW_RL_OWN_PREFECT"


@dataclass(frozen=True)
class PrefectApi:
    url: str
    """Fit to print."""
    ui_url: str
    environment: dict[str, str]
    """For a process that talks to it. That process calls `wait_until_ready` first."""
    descriptors: tuple[int, ...] = ()
    """A process that inherits these keeps the server running, and so can report its own end."""
    revive: Callable[[], object] = lambda: None
    """For a command that runs for long to call now and then."""


@contextmanager
def prefect_api(config: Config) -> Iterator[PrefectApi]:
    """Enters once the address is known, so that the server and its client can start side by side."""
    if api_url := os.getenv("PREFECT_API_URL"):
        yield _theirs(config, api_url)
        return
    store = Store(config.data_dir)
    try:
        with keeper.use(config) as descriptor:
            ui_url = _find_or_start(config, store, USUAL_PORT, "first")
            environment = client_environment(config, ui_url) | {_OURS_VARIABLE: "1"}
            yield PrefectApi(
                f"{ui_url}/api", ui_url, environment, (descriptor,), _reviver(config, store, ui_url)
            )
    finally:
        with uninterrupted():
            while store.runtime.is_held(keeper.NAME) and not keeper.is_in_use(config):
                time.sleep(POLL_S)


def wait_until_ready(config: Config) -> None:
    """In a process that has `PrefectApi.environment`."""
    if not os.environ.pop(_OURS_VARIABLE, None):
        return
    runtime = Store(config.data_dir).runtime
    while not runtime.is_held(keeper.READY):
        if not runtime.is_held(keeper.NAME):
            raise _did_not_start(config)
        time.sleep(POLL_S)


def _theirs(config: Config, api_url: str) -> PrefectApi:
    shown = without_credentials(api_url).rstrip("/")
    try:
        httpx.get(f"{api_url.rstrip('/')}/health", timeout=30)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UserError(
            f"PREFECT_API_URL is {shown}, which does not answer ({error}). "
            "Start that server, or unset the variable to get one that starts by itself."
        ) from None
    ui_url = os.getenv("PREFECT_UI_URL") or shown.removesuffix("/api")
    return PrefectApi(shown, ui_url, {"PREFECT_HOME": str(home_of(config))} | quiet_environment())


def _reviver(config: Config, store: Store, ui_url: str) -> Callable[[], None]:
    """Replaces a keeper that was killed, at the address that the flows know."""
    not_before = 0.0

    def revive() -> None:
        nonlocal not_before
        if time.monotonic() > not_before and not store.runtime.find(keeper.NAME):
            with suppress(UserError, OSError):  # chat does not need it
                _find_or_start(config, store, urlsplit(ui_url).port or 0, "again")
            not_before = time.monotonic() + _REVIVAL_PAUSE_S

    return revive


def _find_or_start(config: Config, store: Store, port: int, occasion: str) -> str:
    with keeper.turnstile(config):
        if address := store.runtime.find(keeper.NAME):
            return address.url
        with Log(config.data_dir, keeper.NAME).open_for_attempt() as output:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", keeper.__name__, str(port), occasion],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=client_environment(config, None),
                start_new_session=True,
            )
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(encode_config(Config(data_dir=config.data_dir)))
        while not (address := store.runtime.find(keeper.NAME)):
            if process.poll() is not None:
                raise _did_not_start(config)
            time.sleep(POLL_S / 4)
        return address.url


def _did_not_start(config: Config) -> UserError:
    log = Log(config.data_dir, keeper.NAME)
    return UserError(
        f"The Prefect server did not start. {home_of(config)} holds only deployments and the history of "
        f"runs, and can be deleted. Its log is {log.path}.\n{log.tail()}"
    )
