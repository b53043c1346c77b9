"""The trainer stage's process: `python -m openclaw.training`."""

import os
from contextlib import suppress
from pathlib import Path

from openclaw.config import Config
from openclaw.engine.plan import visible_gpus
from openclaw.runtime.stage_process import run_stage
from openclaw.store import Store
from openclaw.training.status import announce

_NICENESS = 15


def give_way_to_chat() -> None:
    """Leave the cores to the engine whenever it wants them. It holds for threads that start afterwards."""
    os.nice(_NICENESS)
    if os.getsid(0) == os.getpid():  # Linux may share the CPU between sessions first, each with a niceness
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(_NICENESS))


async def main(config: Config) -> None:
    if config.model.device == "cpu":
        give_way_to_chat()
    os.environ.update(visible_gpus(config.train.gpus))  # before torch is imported
    store = Store(config.data_dir)
    with store.processes.hold("trainer"):
        announce(store.health, config.train, starting=True)  # first, or it seems off while torch is imported
        from openclaw.training.loop import Trainer

        trainer = Trainer(config, store)
        try:
            await trainer.open()
            await trainer.run()
        finally:
            await trainer.close()


run_stage(main)
os._exit(0)  # do not wait for a step in flight: nothing of it is committed
