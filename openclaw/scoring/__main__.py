"""The scorer stage."""

import logging

from openclaw.config import Config
from openclaw.scoring.choice import open_judge
from openclaw.scoring.health import caveat
from openclaw.scoring.worker import Worker
from openclaw.stage import run_stage
from openclaw.store import Store


async def main(config: Config) -> None:
    if warning := caveat(config):
        logging.warning(warning)
    store = Store(config.data_dir)
    with store.runtime.hold("scorer"):
        async with open_judge(config, store, hints=config.train.method != "rl") as judge:
            await Worker(store, judge, config.judge.concurrency).run()


if __name__ == "__main__":
    run_stage(main)
