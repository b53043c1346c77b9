"""A stage that does what its arguments say: `python -m tests.runtime.puppet NAME BEHAVIOUR`."""

import asyncio
import atexit
import json
import os
import signal
import subprocess
import sys

from openclaw.errors import UserError
from openclaw.runtime.stage_process import run_stage
from tests.support.waiting import eventually


def events(store, kind):
    path = store.data_dir / "events.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def start_number(store, n):
    return eventually(lambda: events(store, "started")[n - 1 :], 120)[0]


async def main(config):
    name, behaviour = sys.argv[1:]

    def record(event, **details):
        with (config.data_dir / "events.jsonl").open("a") as file:
            print(json.dumps({"name": name, "event": event, "pid": os.getpid()} | details), file=file)

    if behaviour == "crashes":
        record("started")
        raise RuntimeError("words of a conversation")
    if behaviour == "refuses":
        record("started")
        atexit.register(print, "a library's last words")
        raise UserError("Set this.\nThen set that.")
    if behaviour == "ignores-signals":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    helpers = [subprocess.Popen(["sleep", "600"])]
    if behaviour == "starts-a-group":
        helpers.append(subprocess.Popen(["sleep", "600"], process_group=0))
    key = config.gateway.api_key
    record("started", helpers=[helper.pid for helper in helpers], key=key and key.get_secret_value())
    try:
        await asyncio.Event().wait()
    finally:
        if behaviour == "stops-slowly":
            await asyncio.sleep(0.5)
        record("stopped")


if __name__ == "__main__":
    run_stage(main)
