import random
import time

import polars as pl
import pyarrow as pa
import pytest

from benchmarks.growth.stores import fill
from openclaw.records import JudgedTurn, Verdict
from openclaw.store import Store, files, shard_format, shards, upkeep
from openclaw.store.shard_format import SCHEMA
from tests.support.turns import add_judged, make_turn

DAY = 86400


def shard_files(store):
    return [path for path in store.shards.folder.rglob("*") if path.is_file()]


def frame(store):
    return pl.scan_ipc(store.shards.folder / "**" / "*.arrow").collect()


def test_merged_agent_turns_take_under_8_kb_and_polars_reads_them(store):
    chance = random.Random(0)
    words = [chance.randbytes(3).hex() for _ in range(2000)]

    def text(count):
        return " ".join(chance.choices(words, k=count))

    def ids(count):
        return chance.choices(range(100_000), k=count)

    system, prompt = {"role": "system", "content": text(6500)}, ids(14_000)
    tools = [{"type": "function", "function": {"name": text(1), "description": text(120)}} for _ in range(12)]
    turns = [
        make_turn(
            prompt_ids=prompt + ids(200),
            response_ids=ids(200),
            response_logprobs=[-chance.random() for _ in range(200)],
            messages=[system, {"role": "user", "content": text(100)}],
            tools=tools,
            raw_reply=text(100),
        )
        for _ in range(32)
    ]
    for turn in turns:
        add_judged(store, turn)
    assert upkeep.Upkeep(store, None).step()

    (merged,) = shard_files(store)
    assert merged.stat().st_size / len(turns) < 8000
    assert frame(store).columns == SCHEMA.names
    assert frame(store)["prompt_ids"].to_list() == [turn.prompt_ids for turn in turns]
    assert [judged.turn for judged in store.turns.ready(3)] == turns[:3]


def test_a_few_shards_wait_for_a_quiet_spell_and_a_full_one_is_left_alone(tmp_path):
    store = fill(tmp_path, upkeep.FULL)
    (full,) = shard_files(store)
    add_judged(store)
    assert not upkeep.compact(store, quiet_s=0)
    add_judged(store)
    assert not upkeep.compact(store, quiet_s=3600)
    assert upkeep.compact(store, quiet_s=0)
    assert full.exists()
    assert (len(shard_files(store)), frame(store).height) == (2, upkeep.FULL + 2)


def test_sealing_and_feedback_go_on_while_a_merge_compresses(store, monkeypatch):
    rated, _ = add_judged(store), add_judged(store)
    encode = shard_format.encode

    def meanwhile(rows):
        monkeypatch.undo()
        scorer = Store(store.data_dir)
        scorer.feedback.give(rated.turn_id, score=1.0)
        add_judged(scorer)
        return encode(rows)

    monkeypatch.setattr(shard_format, "encode", meanwhile)
    upkeep.compact(store, quiet_s=0)
    upkeep.compact(store, quiet_s=0)
    assert len(shard_files(store)) == 1
    assert sorted(frame(store)["reward"]) == [-1, -1, 1]


@pytest.mark.parametrize("point", ["before the rename", "before the commit", "before the removal"])
def test_an_interrupted_merge_loses_nothing_and_doubles_nothing(store, monkeypatch, point):
    turns = [add_judged(store) for _ in range(3)]
    commit_path, reconcile = files.commit_path, shards.Shards.reconcile

    def rename_and_die(*paths):
        if point == "before the commit":
            commit_path(*paths)
        raise KeyboardInterrupt

    def die_if_retired(self):
        if store.ledger.value("SELECT 1 FROM shards WHERE state = 'retired'"):
            raise KeyboardInterrupt
        reconcile(self)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        if point == "before the removal":
            patch.setattr(shards.Shards, "reconcile", die_if_retired)
        else:
            patch.setattr(files, "commit_path", rename_and_die)
        upkeep.compact(store, quiet_s=0)
    Store(store.data_dir).shards.reconcile()
    assert sorted(frame(store)["turn_id"]) == sorted(turn.turn_id for turn in turns)
    assert [judged.turn for judged in store.turns.ready(9)] == turns


def test_a_corrupt_shard_is_not_merged_into_its_neighbours(store):
    add_judged(store)
    (damaged,) = shard_files(store)
    damaged.write_bytes(damaged.read_bytes()[:-1])
    neighbours = [add_judged(store).turn_id for _ in range(2)]
    while upkeep.compact(store, quiet_s=0):
        pass
    assert frame(store)["turn_id"].to_list() == neighbours
    assert store.turns.counts().excluded == {"corrupt": 1}


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(b"?"), lambda path: path.unlink()])
def test_the_alert_about_a_damaged_shard_lasts_until_its_file_is_deleted(store, damage):
    add_judged(store)
    (damaged,) = shard_files(store)
    damage(damaged)
    assert store.turns.ready(1) == []
    upkeep.Upkeep(store, None).step()
    assert list(store.health.alerts()) == ["corrupt_shard"]
    damaged.with_suffix(".corrupt").unlink()
    upkeep.Upkeep(store, None).step()
    assert store.health.alerts() == {}


def test_reading_one_turn_unpacks_one_batch_and_converts_one_row(monkeypatch):
    rows = [JudgedTurn(make_turn(), None, Verdict(1.0)) for _ in range(100)]
    content = shard_format.encode([shard_format.to_batch(rows)])
    assert pa.ipc.open_file(content).num_record_batches == 4
    columns = []
    monkeypatch.setattr(shard_format, "_checked", lambda batch: columns.append(batch.num_columns) or batch)
    assert list(shard_format.decode(content, {rows[70].turn.turn_id})) == [rows[70]]
    assert sorted(columns) == [1, 1, 1, 1, len(SCHEMA)]


def test_retention_ages_turns_out_in_bounded_steps(tmp_path):
    store = fill(tmp_path, 450)
    cutoff = time.time() - 29.9 * 86400
    assert upkeep.Upkeep(store, 29.9).step()
    assert store.turns.counts().captured == 450 - 128
    while upkeep.Upkeep(store, 29.9).step():
        pass
    assert store.turns.counts().captured == frame(store).height == 149
    assert frame(store)["created_at"].min().timestamp() > cutoff
    assert tuple(store.ledger.execute("SELECT sum(turns), min(turns) > 0 FROM sessions").fetchone()) == (
        149,
        1,
    )


class Clocks:
    """The system's clock, which may jump, and the monotonic one."""

    def __init__(self, monkeypatch):
        self.system, self.running = time.time(), 0.0
        monkeypatch.setattr(time, "time", lambda: self.system)
        monkeypatch.setattr(time, "monotonic", lambda: self.running)

    def run(self, chores, seconds, steps=4):
        for _ in range(steps):
            chores.step()
            self.system += seconds / steps
            self.running += seconds / steps
        chores.step()


@pytest.mark.parametrize("restart", [False, True])
def test_a_clock_that_is_a_year_ahead_for_a_while_erases_nothing(store, monkeypatch, restart):
    clocks, chores = Clocks(monkeypatch), upkeep.Upkeep(store, 90)
    add_judged(store, make_turn(created_at=time.time() - 89 * DAY))
    clocks.run(chores, 4)

    clocks.system += 365 * DAY
    clocks.run(upkeep.Upkeep(Store(store.data_dir), 90) if restart else chores, 300)
    assert (store.turns.counts().captured, list(store.health.alerts())) == (1, ["clock"])

    clocks.system -= 365 * DAY
    clocks.run(chores, 4)
    assert (store.turns.counts().captured, store.health.alerts()) == (1, {})


def test_retention_catches_up_after_the_machine_was_off(store, monkeypatch):
    clocks = Clocks(monkeypatch)
    add_judged(store, make_turn(created_at=time.time()))
    clocks.system += 100 * DAY

    clocks.run(upkeep.Upkeep(store, 90), 2 * DAY, steps=20)
    assert (store.turns.counts().captured, store.health.alerts()) == (0, {})


def test_a_turn_that_a_slow_clock_dated_is_no_older_than_the_one_before_it(store):
    add_judged(store, make_turn(created_at=time.time() - DAY))
    add_judged(store, make_turn(created_at=0.0))
    upkeep.Upkeep(store, 90).step()
    assert store.turns.counts().captured == 2


def test_a_damaged_shard_is_named_though_nobody_reads_it(store):
    add_judged(store)
    (damaged,) = shard_files(store)
    damaged.write_bytes(damaged.read_bytes()[:-1])
    upkeep.Upkeep(store, None).step()
    assert "openclaw-rl recover" in store.health.alerts()["corrupt_shard"]
