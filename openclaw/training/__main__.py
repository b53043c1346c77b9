"""The trainer stage's process: `python -m openclaw.training`."""

import os

from openclaw.config import Config
from openclaw.engine.plan import visible_gpus
from openclaw.runtime.stage_process import run_stage
from openclaw.store import Store


async def main(config: Config) -> None:
    os.environ.update(visible_gpus(config.train.gpus))  # before torch is imported
    from openclaw.training.loop import Trainer

    store = Store(config.data_dir)
    with store.processes.hold("trainer"):
        trainer = Trainer(config, store)
        try:
            await trainer.open()
            await trainer.run()
        finally:
            await trainer.close()


run_stage(main)
os._exit(0)  # do not wait for a step in flight: nothing of it is committed
