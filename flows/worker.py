"""The process behind `openclaw-rl deploy`.

    python -m flows.worker API_URL [ARGUMENT]...

It creates the work pool, registers `prefect.yaml`, and then runs Prefect's process worker for that pool.
"""

import asyncio
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import psutil
import yaml
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter
from prefect.states import Cancelled
from prefect.workers.process import ProcessWorker

from flows.client import wait_for_server
from openclaw.bundle import DEPLOYMENTS, ROOT
from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.runtime.processes import POLL_S
from openclaw.runtime.stage_process import supervised
from openclaw.runtime.supervisor import FLOW_GRACE_S
from openclaw.store import Store
from openclaw.store.locks import Address

POOL = "openclaw-rl"

_PYTHON = [sys.executable, "-P", "-m"]
_POLL_S = 3
_POLLS_PER_HEARTBEAT = 10


def run(config: Config, api_url: str, arguments: list[str]) -> None:
    """Register the deployments, with `arguments` as their default, and work until a signal arrives."""
    os.chdir(ROOT)  # Prefect imports from the working directory, and the user's may hold a `tasks.py`
    processes = Store(config.data_dir).processes
    with processes.hold("worker"):
        wait_for_server(config)
        try:
            with get_client(sync_client=True) as client:
                _make_pool(client)
                _register(arguments)
                _skip_missed_runs(client)
        except httpx.HTTPError as error:
            raise UserError(f"Prefect at {api_url} refuses the deployments: {error}") from None
        with processes.announce("worker", Address(api_url)):
            asyncio.run(_work())


def _make_pool(client: SyncPrefectClient) -> None:
    template = ProcessWorker.get_default_base_job_template()
    # With a command of its own, a run uses our Python and stays in our session, so it cannot outlive us.
    template["variables"]["properties"]["command"]["default"] = shlex.join([*_PYTHON, "prefect.engine"])
    client.create_work_pool(
        WorkPoolCreate(name=POOL, type="process", base_job_template=template), overwrite=True
    )


def _register(arguments: list[str]) -> None:
    project = yaml.safe_load(DEPLOYMENTS.read_text(encoding="utf-8"))
    for deployment in project["deployments"]:
        deployment["parameters"] = {"arguments": arguments}
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(project, file)
        file.flush()
        command = [*_PYTHON, "prefect", "--no-prompt", "deploy", "--all", "--prefect-file", file.name]
        subprocess.run(command, stdin=subprocess.DEVNULL, check=True)


def _skip_missed_runs(client: SyncPrefectClient) -> None:
    """Cancel overdue scheduled runs. After a week with no worker, seven would otherwise start at once."""
    overdue = {
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "expected_start_time": {"before_": datetime.now(UTC)},
    }
    for missed in client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(overdue),
        work_pool_filter=WorkPoolFilter.model_validate({"name": {"any_": [POOL]}}),
    ):
        if missed.auto_scheduled:
            client.set_flow_run_state(missed.id, Cancelled(message="No worker ran at its time."), force=True)


async def _work() -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with ProcessWorker(work_pool_name=POOL) as worker:
        polling = asyncio.ensure_future(_poll(worker))
        polling.add_done_callback(lambda _: stopping.set())
        await stopping.wait()
        polling.cancel()
        await _stop_runs()
        with suppress(asyncio.CancelledError):
            await polling


async def _poll(worker: ProcessWorker) -> None:
    """Poll for runs. Prefect's own loop exits after some minutes without a server, which would end chat."""
    while True:
        with suppress(httpx.HTTPError):
            await worker.sync_with_backend()
        for _ in range(_POLLS_PER_HEARTBEAT):
            with suppress(httpx.HTTPError):
                await worker.get_and_submit_flow_runs()
            await asyncio.sleep(_POLL_S)


async def _stop_runs() -> None:
    """Send each flow run's process one SIGTERM, and wait until all have ended."""
    asked: set[psutil.Process] = set()
    while runs := set(filter(_is_a_run, psutil.Process().children())):
        for process in runs - asked:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        asked |= runs
        await asyncio.sleep(POLL_S)


def _is_a_run(process: psutil.Process) -> bool:
    try:
        return "prefect.engine" in process.cmdline()
    except psutil.NoSuchProcess:
        return False


if __name__ == "__main__":
    with supervised(FLOW_GRACE_S) as config:
        run(config, sys.argv[1], sys.argv[2:])
