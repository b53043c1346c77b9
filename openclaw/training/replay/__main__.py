"""A replay's training process. Its arguments are the `data_dir` of its engines and the flow run's id."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from openclaw.config import Config
from openclaw.engine.plan import visible_gpus
from openclaw.records import Json
from openclaw.runtime.stage_process import run_job


async def main(config: Config, progress: Callable[[Json], None]) -> Json:
    # Do not wait for a step in flight: nothing of it is committed.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.environ.update(visible_gpus(config.train.gpus))  # before torch is imported
    from openclaw.training.replay.run import train

    return await train(config, progress, engines=Path(sys.argv[1]), flow_run=sys.argv[2] or None)


run_job(main)
