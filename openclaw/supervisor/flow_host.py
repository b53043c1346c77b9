"""The process in which a command runs a flow. Its arguments are `module:flow` and the parameters as JSON."""

import json
import pkgutil
import sys
from contextlib import nullcontext
from typing import Any

from openclaw.bundle import ROOT
from openclaw.stage import answer, supervised
from openclaw.store import Store
from openclaw.supervisor.prefect_api import wait_until_ready
from openclaw.supervisor.supervisor import FLOW_GRACE_S, StageEnded

ONLINE = "flows.online:online"


def main(entry_point: str, parameters: str) -> None:
    with supervised(FLOW_GRACE_S) as config:
        runtime = Store(config.data_dir).runtime
        with runtime.hold("flow") if entry_point == ONLINE else nullcontext():
            sys.path.insert(0, str(ROOT))
            flow = pkgutil.resolve_name(entry_point)
            wait_until_ready(config)
            _run(flow, json.loads(parameters))


def _run(flow: Any, parameters: dict[str, Any]) -> None:
    try:
        state = flow(**parameters, return_state=True)
        if not state.is_cancelled():
            answer(result=state.result())
    except StageEnded as failure:
        raise failure.with_log_tail() from None


if __name__ == "__main__":
    main(*sys.argv[1:])
