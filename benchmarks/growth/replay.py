"""A replay chooses among turns of 14,000 tokens and reads its first batches, with no model loaded."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa

from benchmarks.figure import Figure
from benchmarks.growth.compare import SAME
from benchmarks.processes import apart, peak_bytes
from openclaw.config import Config, load_config
from openclaw.model.codec import Codec
from openclaw.records import JudgedTurn, NextState, Verdict
from openclaw.store import Store
from openclaw.store.replay_work import ReplayWork
from openclaw.store.scan import Scan
from openclaw.store.shard_format import encode, to_batch
from openclaw.training.replay.plan import PlanReader, make_plan
from tests.support.models import GRANITE
from tests.support.turns import make_turn

ROWS_PER_SHARD = 250
TURNS_PER_SESSION = 5
READ = 100
"""One turn in this many is loaded, so that memory which grew with the reading would show."""


@dataclass(frozen=True)
class Reading:
    peak_mb: float
    choosing_s: float
    loading_ms: float


def reading(data_dir: Path, sizes: tuple[int, int]) -> Iterator[Figure]:
    """Each size is read in a process of its own."""
    config = load_config(["rl", f"data_dir={data_dir}", f"model.name={GRANITE}", "train.max_tokens=16384"])
    readings = []
    for had, size in zip((0, sizes[0]), sizes, strict=True):
        _write_shards(config, range(had, size, ROWS_PER_SHARD))
        readings.append(apart(_read, config))
    small, large = readings
    yield Figure("Replay's peak memory", large.peak_mb, small.peak_mb, "MB", at_most=SAME)
    yield Figure("Replay's CPU time to choose its turns", large.choosing_s, small.choosing_s, "s")
    yield Figure("Replay's CPU time to load a turn", large.loading_ms, small.loading_ms, "ms")


def _write_shards(config: Config, first_turns: range) -> None:
    codec, folder = Codec.load(config.model), Store(config.data_dir).shards.folder
    prompt = random.Random(0).choices(range(1000, 50_000), k=14_000)
    messages = [{"role": "user", "content": codec.decode(prompt)}]
    turn = make_turn(model=GRANITE, tokenizer=codec.fingerprint, prompt_ids=prompt, messages=messages)
    rows = to_batch([JudgedTurn(turn, NextState("user", "Thanks."), Verdict(1.0))] * ROWS_PER_SHARD)
    for first in first_turns:
        numbers = range(first, first + ROWS_PER_SHARD)
        for name, ids in {
            "turn_id": [f"chatcmpl-{number:032x}" for number in numbers],
            "session_id": [f"{number // TURNS_PER_SESSION:032x}" for number in numbers],
        }.items():
            rows = rows.set_column(rows.schema.get_field_index(name), name, pa.array(ids))
        (folder / f"{first}.arrow").write_bytes(encode([rows]))


def _read(config: Config) -> Reading:
    codec, started = Codec.load(config.model), time.process_time()
    scan = Scan(store := Store(config.data_dir))
    turn_ids = make_plan(config, scan, withdrawals=0).turn_ids
    planned = time.process_time()
    stretches = PlanReader(config, codec, scan, store.shown, ReplayWork(config), turn_ids).batches(0)
    loaded = sum(
        len(each.batched) for each in islice(stretches, len(turn_ids) // READ // config.train.full_batch)
    )
    return Reading(peak_bytes() / 1e6, planned - started, 1000 * (time.process_time() - planned) / loaded)
