"""The process in which a command runs a flow. Its arguments are `module:flow` and the parameters as JSON.

It is the parent of our Prefect server, so the server is still there when the flow reports its last state.
"""

import atexit
import json
import os
import pkgutil
import sys
from typing import Any

import httpx

from openclaw.bundle import ROOT
from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.stage import supervised
from openclaw.store import Store
from openclaw.store.runtime import Address
from openclaw.supervisor.prefect_server import PrefectServer
from openclaw.supervisor.supervisor import FLOW_GRACE_S, StageFailed
from openclaw.supervisor.urls import without_credentials


def main(entry_point: str, parameters: str) -> None:
    with supervised(FLOW_GRACE_S) as config:
        runtime = Store(config.data_dir).runtime
        with runtime.hold("flow"):
            if api_url := os.getenv("PREFECT_API_URL"):
                ui_url = _use_their_server(config, api_url)
                flow = _load(entry_point)
            else:
                server = _start_our_server(config)
                flow = _load(entry_point)  # both take seconds, so they overlap
                server.wait_until_ready()
                ui_url = server.ui_url
            with runtime.announce("flow", Address(ui_url)):
                _run(flow, json.loads(parameters))


def _start_our_server(config: Config) -> PrefectServer:
    server = PrefectServer(config)
    atexit.register(server.stop)  # Prefect sends its last events and logs just before these handlers run
    environment = server.client_environment()
    os.environ.clear()
    os.environ.update(environment)
    return server


def _use_their_server(config: Config, api_url: str) -> str:
    """Returns the address of its UI."""
    shown = without_credentials(api_url).rstrip("/")
    try:
        httpx.get(f"{api_url.rstrip('/')}/health", timeout=30)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UserError(
            f"PREFECT_API_URL is {shown}, which does not answer ({error}). "
            "Start that server, or unset the variable to get one that starts by itself."
        ) from None
    os.environ.setdefault("PREFECT_HOME", str(config.data_dir / "prefect"))
    return os.getenv("PREFECT_UI_URL") or shown.removesuffix("/api")


def _load(entry_point: str) -> Any:
    sys.path.insert(0, str(ROOT))
    return pkgutil.resolve_name(entry_point)


def _run(flow: Any, parameters: dict[str, Any]) -> None:
    try:
        state = flow(**parameters, return_state=True)
        if not state.is_cancelled():
            state.result()
    except StageFailed as failure:
        raise failure.with_log_tail() from None


if __name__ == "__main__":
    main(*sys.argv[1:])
