"""The scorer stage's process: `python -m openclaw.scoring`."""

import asyncio
import logging

from openclaw.config import Config
from openclaw.runtime.stage_process import run_stage
from openclaw.scoring.drawing import draw_lessons
from openclaw.scoring.judges.factory import open_judge, untested_model_warning
from openclaw.scoring.worker import Worker
from openclaw.store import Store
from openclaw.store.shard_format import to_batch


async def main(config: Config) -> None:
    if warning := untested_model_warning(config):
        logging.warning(warning)
    store = Store(config.data_dir)
    to_batch([])  # Arrow imports pandas on first use, which would hold up the first seal
    with store.processes.hold("scorer"):
        loops = [asyncio.create_task(loop(store, config)) for loop in (_judge_turns, draw_lessons)]
        try:
            await asyncio.gather(*loops)  # unlike a task group, it lets a `UserError` through as it is
        finally:
            for loop in loops:
                loop.cancel()
            await asyncio.wait(loops)


async def _judge_turns(store: Store, config: Config) -> None:
    async with open_judge(config, store, hints=config.train.traits.uses_hints) as judge:
        await Worker(store, judge, config.judge.concurrency).run()


if __name__ == "__main__":
    run_stage(main)
