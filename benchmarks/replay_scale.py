"""How a replay's reading grows with the store: `python -m benchmarks.replay_scale`.

Every turn has a 14,000-token prompt. Each size is read in a process of its own, with no model loaded.
"""

import multiprocessing
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from openclaw.codec import Codec
from openclaw.config import Config, load_config
from openclaw.records import JudgedTurn, NextState, Verdict
from openclaw.store import Store
from openclaw.store.replay_work import ReplayWork
from openclaw.store.scan import Scan
from openclaw.store.shard_format import encode, to_batch
from openclaw.training.replay.feed import Feed
from openclaw.training.replay.plan import make_plan
from tests.support.models import tiny_model
from tests.support.turns import make_turn

SIZES = (1_000, 10_000, 100_000)
ROWS_PER_SHARD = 250
BATCHES = 25


def write_shards(config: Config, numbers: range) -> None:
    codec = Codec.load(config.model)
    prompt = random.Random(0).choices(range(1000, 50_000), k=14_000)
    messages = [{"role": "user", "content": codec.decode(prompt)}]
    turn = make_turn(tokenizer=codec.fingerprint, prompt_ids=prompt, messages=messages)
    rows = to_batch([JudgedTurn(turn, NextState("user", "Thanks."), Verdict(1.0))] * ROWS_PER_SHARD)
    for number in numbers:
        ids = pa.array([f"{number:016x}{row:016x}" for row in range(ROWS_PER_SHARD)])
        content = encode([rows.set_column(rows.schema.get_field_index("turn_id"), "turn_id", ids)])
        (Store(config.data_dir).shards.folder / f"{number}.arrow").write_bytes(content)


def read(config: Config) -> str:
    codec, started = Codec.load(config.model), time.process_time()
    scan = Scan(Store(config.data_dir))
    turn_ids = make_plan(config, scan).turn_ids
    planned = time.process_time()
    batches = Feed(config, codec, scan, ReplayWork(config), turn_ids).batches(0)
    loaded = sum(len(batch.samples) for batch in islice(batches, BATCHES))
    per_turn_ms = 1000 * (time.process_time() - planned) / loaded
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    times = f"select {planned - started:.1f} s, load {per_turn_ms:.0f} ms a turn"
    return f"{len(turn_ids):>7} turns: {times}, peak {peak_mb:.0f} MB"


def main() -> None:
    spawn = multiprocessing.get_context("spawn")
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as apart:
        data_dir = Path(folder, "data")
        config = load_config(
            ["rl", f"data_dir={data_dir}", f"model.name={tiny_model()}", "train.max_tokens=16384"]
        )
        for had, size in zip((0, *SIZES), SIZES, strict=False):
            apart.submit(write_shards, config, range(had // ROWS_PER_SHARD, size // ROWS_PER_SHARD)).result()
            print(apart.submit(read, config).result(), flush=True)


if __name__ == "__main__":
    main()
