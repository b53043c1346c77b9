"""The scorer stage."""

from openclaw.config import Config
from openclaw.scoring.choice import open_judge
from openclaw.scoring.worker import Worker
from openclaw.stage import run_stage
from openclaw.store import Store


async def main(config: Config) -> None:
    store = Store(config.data_dir)
    with store.runtime.hold("scorer"):
        async with open_judge(config, store, hints=config.train.method != "rl") as judge:
            await Worker(store, judge, config.judge.concurrency).run()


if __name__ == "__main__":
    run_stage(main)
