"""Runs one flow for the command that waits on it.

    python -m flows.foreground MODULE:FLOW PARAMETERS_AS_JSON [LOCK]

Prefect leaves the UI's Cancel button to a worker. There is none here, so this process polls for it.
"""

import json
import os
import pkgutil
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow, get_client
from prefect.client.schemas import FlowRun, State
from prefect.exceptions import PrefectException
from prefect.states import Cancelled

from flows.client import wait_for_server
from openclaw.config import Config
from openclaw.records import Json
from openclaw.runtime.processes import StageEnded
from openclaw.runtime.signals import interruptible, uninterrupted
from openclaw.runtime.stage_process import answer, supervised
from openclaw.runtime.supervisor import FLOW_GRACE_S
from openclaw.store import Store

_CANCEL_POLL_S = 3


def run(config: Config, entry_point: str, parameters: Json, lock: str | None = None) -> None:
    """Run the flow, holding `lock` if one is named, and send its result to the command."""
    started: list[UUID] = []

    def watch_for_cancel(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
        started.append(flow_run.id)
        threading.Thread(target=_interrupt_if_cancelled, args=(flow_run.id,), daemon=True).start()

    with ExitStack() as stack:
        if lock:
            stack.enter_context(Store(config.data_dir).processes.hold(lock))
        flow = pkgutil.resolve_name(entry_point)
        flow.on_running(watch_for_cancel)
        wait_for_server(config)
        try:
            with interruptible():
                state = flow(**parameters, return_state=True)
            if not state.is_cancelled():
                answer(result=state.result())
        except StageEnded as failure:
            raise failure.with_log_tail() from None
        except KeyboardInterrupt:  # Prefect has recorded it as a crash
            with uninterrupted(), suppress(httpx.HTTPError), get_client(sync_client=True) as client:
                for run_id in started:
                    client.set_flow_run_state(run_id, Cancelled(message="Stopped on request."), force=True)


def _interrupt_if_cancelled(run_id: UUID) -> None:
    with get_client(sync_client=True) as client:
        while True:
            time.sleep(_CANCEL_POLL_S)
            with suppress(httpx.HTTPError, PrefectException):  # chat does not need Prefect
                if (state := client.read_flow_run(run_id).state) and state.is_cancelling():
                    return os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    with supervised(FLOW_GRACE_S) as config:
        run(config, sys.argv[1], json.loads(sys.argv[2]), *sys.argv[3:])
