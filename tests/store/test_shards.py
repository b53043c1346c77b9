import errno
import shutil

import pyarrow as pa
import pytest

from openclaw.errors import UserError
from openclaw.records import JudgedTurn, NextState, Sampling, Verdict
from openclaw.store import Store, shard_format, shards
from openclaw.store import files as store_files
from openclaw.store.shard_format import encode, read_shard, to_batch
from tests.support.turns import add_judged, make_turn


def files(store):
    return sorted(path for path in (store.data_dir / "shards").rglob("*") if path.is_file())


def test_a_shard_gives_back_exactly_what_went_in(tmp_path):
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": {"n": 2**70}}}
    turn = make_turn(
        response_logprobs=[-1e-30, -0.1234567890123456],
        sampling=Sampling(5, 0.3, 0.9, 7, seed=2**62, stop=("x",)),
        reply={"role": "assistant", "content": "", "tool_calls": [call]},
    )
    rows = [JudgedTurn(turn, NextState("tool", "a\0b"), Verdict(-1.0, (-1, 0), ("Do better.",)), revision=2)]
    (tmp_path / "a.arrow").write_bytes(encode([to_batch(rows)]))
    assert read_shard(tmp_path / "a.arrow") == rows
    assert pa.ipc.open_file(tmp_path / "a.arrow").schema.metadata == {b"format_version": b"1"}


def test_half_a_surrogate_pair_loses_no_turn(store):
    add_judged(
        store, make_turn(messages=[{"role": "tool", "content": "\ud83d\0"}]), hints=["\udc00!"], seal=False
    )
    add_judged(store)
    odd, _ = store.turns.ready(2)
    assert (odd.turn.messages[0]["content"], odd.next_state.text) == ("\ufffd\0", "\ufffd!")


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:]])
def test_a_corrupt_shard_is_set_aside_and_its_neighbours_are_read(store, damage):
    add_judged(store)
    (damaged,) = files(store)
    damaged.write_bytes(damage(damaged.read_bytes()))
    neighbour = add_judged(store)
    assert [row.turn for row in store.turns.ready(2)] == [neighbour]
    assert store.turns.counts().excluded == {"corrupt": 1}
    assert damaged.name in store.health.alerts()["corrupt_shard"]
    assert not damaged.exists()
    assert damaged.with_suffix(".corrupt").exists()


def test_a_shard_from_a_newer_release_is_refused_not_set_aside(tmp_path):
    newer = shard_format.SCHEMA.with_metadata({"format_version": "2"})
    (tmp_path / "a.arrow").write_bytes(shard_format.encode([], newer))
    with pytest.raises(UserError, match="newer release"):
        read_shard(tmp_path / "a.arrow")


@pytest.mark.parametrize("replacing", [False, True])
@pytest.mark.parametrize("point", ["before the rename", "before the commit"])
def test_an_interrupted_seal_loses_nothing_and_doubles_nothing(store, monkeypatch, point, replacing):
    turn = add_judged(store, seal=replacing)
    store.feedback.give(turn.turn_id, score=1.0)

    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    target = (store_files, "commit_path") if point == "before the rename" else (shards.Shards, "_finish")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(*target, disk_full)
        store.shards.seal()

    restarted = Store(store.data_dir)
    restarted.shards.reconcile()
    assert len(files(store)) == replacing
    restarted.shards.seal()
    (path,) = files(store)
    assert [(row.turn, row.verdict.reward) for row in read_shard(path)] == [(turn, 1)]


def test_reconciling_leaves_a_copied_shard_alone(store):
    add_judged(store)
    copied = shutil.copy(files(store)[0], store.data_dir / "shards" / "from-elsewhere.arrow")
    store.shards.reconcile()
    assert copied.exists()


def test_a_copied_shard_carries_its_checksum(tmp_path):
    content = encode([to_batch([JudgedTurn(make_turn(), None, Verdict(1.0))])])
    at = content.index(b"Boil it.")
    (tmp_path / "a.arrow").write_bytes(content[:at] + b"F" + content[at + 1 :])

    assert pa.ipc.open_file(tmp_path / "a.arrow").read_all().num_rows == 1  # Arrow itself sees nothing wrong
    with pytest.raises(shard_format.CorruptShardError, match="changed"):
        read_shard(tmp_path / "a.arrow")
