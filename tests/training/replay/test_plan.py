import os
import shutil
from dataclasses import replace

import pyarrow as pa
import pytest

from openclaw.config import load_config
from openclaw.errors import UserError
from openclaw.records import UNJUDGED, Exclusion, Sampling, Source, Verdict
from openclaw.store.locks import Address
from openclaw.store.people import People
from openclaw.store.replay_work import ReplayWork
from openclaw.store.scan import Scan
from openclaw.store.shard_format import SCHEMA, encode, to_batch
from openclaw.training.replay import hosting
from openclaw.training.replay.plan import make_plan
from tests.support.turns import add_judged
from tests.training.replay.stored import judged, settings, write

pytestmark = pytest.mark.usefixtures("one_codec")


def plan(store, folder, *more):
    return make_plan(settings(store.data_dir, *more), Scan(store, [folder]), withdrawals=0)


@pytest.mark.parametrize(
    ("filters", "chosen", "left_out"),
    [
        ([], [0, 1, 2, 3], {"no_signal": 1, "unjudged": 1, "no_room": 1}),
        (["replay.since=2027-01-02T00:00Z", "replay.until=2027-01-04T01:00+01:00"], [1, 2], {"time": 5}),
        (["replay.sessions=other,42"], [2, 3], {"session": 5}),
        (["replay.min_reward=0.5"], [1, 3], {"reward": 3, "unjudged": 1, "no_room": 1}),
        (["replay.max_reward=-1", "replay.sessions=other"], [2], {"session": 6}),
        (["replay.rejudge=true", "replay.min_reward=1"], [0, 1, 2, 3, 4], {"unjudged": 1, "no_room": 1}),
    ],
)
def test_filters_choose_turns_and_count_the_rest(store, tmp_path, filters, chosen, left_out):
    turns = [
        judged(0),
        judged(1, Verdict(1.0)),
        judged(2, session_id="other"),
        judged(3, Verdict(0.5, source=Source.FEEDBACK), session_id="42"),
        judged(4, Verdict(0.0)),
        judged(5, UNJUDGED),
        judged(6, sampling=Sampling(max_tokens=1)),
    ]
    found = plan(store, write(tmp_path / "copy", turns[:2:-1], turns[:3]), *filters)
    assert (found.turn_ids, found.left_out) == ([f"turn-{n}" for n in chosen], left_out)


@pytest.mark.parametrize("bad", ["since=2026", "until=yesterday", "epochs=0", "min_reward=2"])
def test_a_filter_that_cannot_be_meant_is_refused(bad):
    with pytest.raises(UserError, match=f"replay.{bad.partition('=')[0]}"):
        load_config([f"replay.{bad}"])


def test_a_turn_counts_once_and_is_filtered_at_its_latest_revision(store, tmp_path):
    revised = judged(0, Verdict(1.0, source=Source.FEEDBACK), revision=1)
    folder = write(tmp_path / "copy", [judged(0)], [revised, judged(1)], [judged(0), judged(1)])
    found = plan(store, folder, "replay.max_reward=0")
    assert (found.turn_ids, found.left_out, found.duplicates) == (["turn-1"], {"reward": 1}, 3)
    assert Scan(store, [folder]).load(["turn-0"]) == {"turn-0": revised}


def test_another_tokenizer_is_refused_by_name(store, tmp_path):
    folder = write(tmp_path / "copy", [judged(0)], [judged(1, model="Qwen/Qwen3-4B", tokenizer="other")])
    with pytest.raises(UserError, match=r"(?s)another tokenizer.*Qwen/Qwen3-4B: 1 turns.*1\.arrow"):
        plan(store, folder)


def test_nothing_to_train_on_says_why_and_leaves_no_work(store, tmp_path):
    with pytest.raises(UserError, match=r"nothing to train on: .* holds no turns"):
        hosting.select(settings(store.data_dir))
    write(store.data_dir / "shards", [judged(0, UNJUDGED), judged(1, Verdict(0.0))])
    with pytest.raises(UserError, match=r"left out \(no_signal 1, unjudged 1\)"):
        hosting.select(settings(store.data_dir))
    assert not (store.data_dir / "replay").exists()


def test_damaged_and_foreign_files_are_reported_and_their_neighbours_read(store, tmp_path):
    folder = write(tmp_path / "copy [1]", [judged(0)], [judged(1)])
    (folder / "0.arrow").write_bytes((folder / "0.arrow").read_bytes()[:-100])
    (folder / "empty.arrow").touch()
    (folder / "._1.arrow").write_text("metadata")
    table = pa.table({"turn_id": [1]})
    (folder / "other.arrow").write_bytes(encode(table.to_batches(), table.schema))
    scan = Scan(store, [folder])
    assert set(scan.corrupt) == {str(folder / name) for name in ("0.arrow", "empty.arrow", "other.arrow")}
    assert scan.load(["turn-0", "turn-1"]) == {"turn-1": judged(1)}


def test_no_flipped_bit_breaks_a_scan(store, tmp_path):
    folder = write(tmp_path / "copy", [judged(0)], [judged(1)])
    whole, damaged = (folder / "0.arrow").read_bytes(), 0
    for at in range(0, len(whole), 97):
        (folder / "0.arrow").write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        scan = Scan(store, [folder])
        assert scan.load(["turn-0", "turn-1"])["turn-1"] == judged(1)
        damaged += len(scan.corrupt)
    assert damaged


def test_a_newer_format_is_not_taken_for_damage(store, tmp_path):
    newer = SCHEMA.with_metadata({"format_version": "2"})
    (tmp_path / "new.arrow").write_bytes(encode([to_batch([judged(0)])], newer))
    with pytest.raises(UserError, match=r"new\.arrow has format 2"):
        Scan(store, [tmp_path / "new.arrow"])


def test_our_own_shards_are_held_to_their_checksums_and_a_good_copy_stands_in(store, tmp_path):
    turn = add_judged(store, judged(0).turn)
    [path] = store.shards.folder.rglob("*.arrow")
    copy = shutil.copy(path, tmp_path / "good.arrow")
    path.write_bytes(encode([to_batch([replace(judged(0), turn=replace(turn, response_ids=[7, 7]))])]))
    assert Scan(store).load([turn.turn_id]) == {turn.turn_id: Exclusion.CORRUPT}
    assert Scan(store, [store.data_dir, copy]).load([turn.turn_id])[turn.turn_id].turn == turn


def test_a_scan_follows_shards_that_are_replaced(store):
    ids = [add_judged(store, judged(number).turn).turn_id for number in range(3)]
    scan, praise = Scan(store), Verdict(1.0, source=Source.FEEDBACK)
    paths = [str(path.relative_to(store.shards.folder)) for path in store.shards.folder.rglob("*.arrow")]
    store.shards.rewrite(paths, erasing=ids[:1])
    store.feedback.give(ids[1], score=1.0)
    store.shards.seal()
    found = scan.load(ids)
    assert (sorted(found), found[ids[1]].verdict, scan.corrupt) == (ids[1:], praise, {})


def test_a_gpu_that_a_live_engine_holds_is_refused(store):
    write(store.shards.folder, [judged(0)])
    config = settings(store.data_dir, "engine.sleep=true")
    with (
        store.processes.announce("router", Address("http://127.0.0.1:1")),
        pytest.raises(UserError, match="another GPU"),
    ):
        hosting.select(config)
    assert hosting.select(config)["turns"] == 1


def test_the_judge_of_a_live_loop_is_used_and_an_external_one_needs_no_engine(store):
    with hosting.judge_engine(settings(store.data_dir, "judge.url=http://127.0.0.1:1/v1")) as found:
        assert found == store.data_dir
    with (
        store.processes.announce("router", Address("http://127.0.0.1:1")),
        hosting.judge_engine(settings(store.data_dir)) as found,
    ):
        assert found == store.data_dir


def test_only_the_last_three_interrupted_replays_are_kept(store):
    write(store.shards.folder, [judged(0)])
    works = []
    for epochs in range(1, 5):
        hosting.select(config := settings(store.data_dir, f"replay.epochs={epochs}"))
        works.append(ReplayWork(config).folder)
        os.utime(works[-1], (epochs, epochs))
    assert set((store.data_dir / "replay").iterdir()) == set(works[1:])
    assert ReplayWork(settings(store.data_dir, "replay.epochs=4", "train.max_gap=0.1")).folder == works[-1]


def test_shards_of_several_people_never_mix(store, tmp_path):
    second = People(store).store(People(store).add("second")[0])
    folder = write(tmp_path / "copy", [judged(0), judged(1, profile="second")], [judged(2, profile="third")])
    for whose, more, chosen in ((store, [], 0), (second, [], 1), (store, ["replay.profile=third"], 2)):
        found = make_plan(settings(store.data_dir, *more), Scan(whose, [folder]), withdrawals=0)
        assert (found.turn_ids, found.left_out) == ([f"turn-{chosen}"], {"person": 2})
    with pytest.raises(UserError, match=r"\(person 1\).*replay.profile") as refused:
        plan(store, folder / "1.arrow")
    assert "third" not in str(refused.value)
