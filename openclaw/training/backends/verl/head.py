"""The process that holds an embedded Ray. Only `cluster.own_cluster` starts it, since that makes it quiet.

It prints the cluster's address, and stops the cluster when its standard input closes, which also happens when
the trainer is killed.
"""

import json
import os
import shutil
import sys
from contextlib import suppress
from typing import Any

import psutil
import ray


def main(folder: str, options: str) -> None:
    to_trainer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Ray's processes must neither write to that pipe nor hold it open
    try:
        context: Any = ray.init("local", include_dashboard=False, _temp_dir=folder, **json.loads(options))
        with suppress(BrokenPipeError), to_trainer:
            print(context.address_info["gcs_address"], file=to_trainer)
        sys.stdin.read()
    finally:
        _kill_descendants()
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # Ray's own exit would wait for the processes that are gone


def _kill_descendants() -> None:
    """Nothing in the cluster is worth saving, and Ray's own shutdown lets its agents and workers linger."""
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(descendants, timeout=5)


if __name__ == "__main__":
    main(*sys.argv[1:])
