"""A job that does what its argument says: `python -m tests.runtime.puppet_job BEHAVIOUR`."""

import asyncio
import os
import subprocess
import sys

from openclaw.errors import UserError
from openclaw.runtime.stage_process import run_job


async def main(config, progress):
    [behaviour] = sys.argv[1:]
    helper = subprocess.Popen(["sleep", "600"])
    progress({"pids": [os.getpid(), helper.pid]})
    if behaviour == "refuses":
        raise UserError("Set this.\nThen set that.")
    if behaviour == "crashes":
        raise RuntimeError("words of a conversation")
    if behaviour == "hangs":
        await asyncio.Event().wait()
    return {"text": "é\n" * 100_000, "key": config.gateway.api_key.get_secret_value()}


if __name__ == "__main__":
    run_job(main)
