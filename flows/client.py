"""Calls to Prefect's API: waiting for the server, and closing the runs of processes that were killed.

Prefect's client finds the server's address and key in the environment.
"""

import os
import time
from uuid import UUID

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.states import Crashed

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.runtime.environment import without_credentials
from openclaw.runtime.prefect_server import LAUNCHER, READY, SHARED_VARIABLE, startup_error
from openclaw.runtime.processes import POLL_S
from openclaw.store import Store

_UNFINISHED = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
# A task that waits for its retry is scheduled. So is a flow run that waits for its time, which is not dead.
_UNFINISHED_TASKS = TaskRunFilter.model_validate(
    {"state": {"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING", "CANCELLING"]}}}
)
_RECORDING_S = 5


def wait_for_server(config: Config) -> None:
    """Wait until the shared server has started, or check that the user's own server accepts our key."""
    if not os.environ.pop(SHARED_VARIABLE, None):
        _check_own_server()
        return
    processes = Store(config.data_dir).processes
    while not processes.is_held(READY):
        if not processes.is_held(LAUNCHER):
            raise startup_error(config)
        time.sleep(POLL_S)


def close_dead_runs(run_id: UUID | None = None) -> None:
    """Mark as crashed what a killed process left unfinished: of that flow run, or of all."""
    scope = {"id": {"any_": [run_id]}} if run_id else {}
    with get_client(sync_client=True) as client:
        for task_run in client.read_task_runs(
            flow_run_filter=FlowRunFilter.model_validate(scope), task_run_filter=_UNFINISHED_TASKS
        ):
            client.set_task_run_state(task_run.id, Crashed(message="Its process was killed."), force=True)
        for flow_run in client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(scope | _UNFINISHED)
        ):
            client.set_flow_run_state(flow_run.id, Crashed(message="Its process was killed."), force=True)


def wait_until_recorded() -> None:
    """Wait until the server has stored the tasks' final states, which it writes in batches."""
    deadline = time.monotonic() + _RECORDING_S
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline and client.read_task_runs(
            task_run_filter=_UNFINISHED_TASKS, limit=1
        ):
            time.sleep(POLL_S)


def _check_own_server() -> None:
    shown = without_credentials(os.environ["PREFECT_API_URL"]).rstrip("/")
    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)
    except httpx.HTTPStatusError as error:  # its text has the whole URL
        raise UserError(
            f"PREFECT_API_URL is {shown}, which answers {error.response.status_code}. Check the address, "
            "and the key in PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
        ) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UserError(
            f"PREFECT_API_URL is {shown}, which does not answer ({error}). "
            "Start that server, or unset the variable to get one that starts by itself."
        ) from None
