import shutil
import sqlite3
import threading
from contextlib import closing

import polars as pl
import pytest

from openclaw.errors import UserError
from openclaw.records import NextState, Verdict, Version
from openclaw.store import Store, forgetting, search, shard_format, shards, upkeep
from openclaw.store.forgetting import PreviewOutdated, finish_interrupted, forget, preview
from openclaw.store.ledger import Ledger
from openclaw.store.outbox import Outbox
from openclaw.store.shard_format import read_shard
from tests.support.traces import traces
from tests.support.turns import add_judged, make_turn

WORDS, IDS = "my diagnosis", [70001, 70003, 70007]


def private(store, **changes):
    fields = {
        "session_id": "private",
        "prompt_ids": IDS * 400,
        "response_ids": IDS,
        "response_logprobs": [-1.0] * 3,
        "messages": [{"role": "user", "content": f"{WORDS} " * 400}],
        "request": WORDS,
        "raw_reply": WORDS,
    } | changes
    return make_turn(**fields, turn_index=store.sessions.next_index(fields["session_id"]))


def other(store, **changes):
    return make_turn(session_id="other", turn_index=store.sessions.next_index("other"), **changes)


def amount(forgotten):
    return forgotten.sessions, forgotten.turns, forgotten.versions


def in_shards(store):
    return [row.turn.turn_id for path in store.shards.folder.rglob("*.arrow") for row in read_shard(path)]


def publish(store):
    batch, parent = store.turns.ready(99), store.versions.current()
    name = store.versions.new_name(1)
    store.versions.folder(name).mkdir()
    store.versions.publish(Version(name, parent, 1, 0.0, "rl", len(batch), {}), batch)
    return name


def test_no_file_holds_a_forgotten_session_and_its_neighbours_are_whole(store):
    kept = [add_judged(store, other(store))]
    publish(store)
    kept.append(add_judged(store, other(store), seal=False))
    add_judged(store, private(store), hints=[WORDS])
    taught = [publish(store), publish(store)]
    rated = add_judged(store, private(store))
    store.feedback.give(rated.turn_id, score=-1.0, text=WORDS)
    store.turns.capture(private(store))
    store.turns.capture(judging := private(store))
    store.turns.attach_next_state(judging.turn_id, NextState("user", WORDS))

    shard = next(path for path in store.shards.folder.rglob("*.arrow") if len(read_shard(path)) == 2)
    for name in ("copied.arrow", "left.tmp", "aside.corrupt", "backup.arrow.bak"):
        shutil.copy(shard, store.shards.folder / name)
    pl.read_ipc(shard).write_ipc(store.shards.folder / "polars.arrow", compression="zstd")
    (store.shards.folder / "cut.arrow").write_bytes(shard.read_bytes()[:-20])
    for name in ("logs/engine.log.1", "replay/key/verdicts.sqlite"):
        (store.data_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (store.data_dir / name).write_text(WORDS)
    found = traces(store.data_dir, WORDS, IDS)
    assert {"ledger.sqlite-wal", shard.name, "polars.arrow", "cut.arrow"} <= set(found)

    with (store.data_dir / "logs" / "gateway.log").open("ab", buffering=0) as log:
        log.write(WORDS.encode())
        planned = preview(store, session_id="private")
        assert forget(store, session_id="private") == planned
        assert amount(planned) == (1, 4, taught)
        assert planned.damaged_files == [
            f"shards/{name}" for name in ("aside.corrupt", "cut.arrow", "left.tmp")
        ]
        log.write(b"goes on")

    assert traces(store.data_dir, WORDS, IDS) == traces(store.data_dir, "private") == []
    assert (store.data_dir / "logs" / "gateway.log").read_text() == "goes on"
    assert [stored.turn for stored in store.reader.turns(store.reader.outline("other").turn_ids)] == kept
    for name in ("copied.arrow", "polars.arrow", "backup.arrow.bak"):
        assert pl.read_ipc(store.shards.folder / name)["turn_id"].to_list() == [kept[1].turn_id]
    counts = store.turns.counts()
    assert (counts.captured, counts.trained, store.health.counts("link")) == (2, 2, {"new": 2})
    with pytest.raises(UserError, match="no session 'private'"):
        forget(store, session_id="private")


def test_the_ledger_keeps_no_trace_in_pages_that_split(tmp_path):
    store = Store(tmp_path, durable=False)
    for number in range(300):
        short = {"prompt_ids": IDS, "messages": [{"role": "user", "content": "x" * (number * 7 % 500)}]}
        store.turns.capture(turn := private(store, **short) if number % 2 else other(store))
        store.turns.attach_next_state(turn.turn_id, NextState("user", "Hm. " * (number % 90)))
    forget(store, session_id="private")
    assert traces(tmp_path, WORDS, IDS) == traces(tmp_path, "private") == []


def test_a_session_that_only_a_copied_shard_has_can_be_forgotten(store, tmp_path):
    elsewhere = Store(tmp_path / "elsewhere")
    add_judged(elsewhere, private(elsewhere))
    shutil.copytree(elsewhere.shards.folder, store.shards.folder / "laptop")
    assert amount(forget(store, session_id="private")) == (1, 1, [])
    assert traces(store.data_dir, WORDS, IDS) == []


def test_before_a_date_takes_the_turns_that_repeat_the_old_ones(store):
    old = add_judged(store, private(store, created_at=100.0))
    add_judged(store, private(store, created_at=300.0, parent_id=old.turn_id))
    fresh = make_turn(session_id="private", created_at=200.0, turn_index=store.sessions.next_index("private"))
    add_judged(store, fresh)
    assert amount(forget(store, before=100.0)) == (0, 0, [])
    assert amount(forget(store, before=200.0)) == (1, 2, [])
    assert traces(store.data_dir, WORDS, IDS) == []
    assert in_shards(store) == [fresh.turn_id]
    assert (store.sessions.get("private").turns, store.sessions.next_index("private")) == (1, 3)


def test_a_reply_in_another_session_goes_if_it_holds_the_forgotten_answer(store):
    first = add_judged(store, other(store))
    answered = add_judged(store, other(store, parent_id=first.turn_id), hints=[WORDS])
    add_judged(store, private(store, parent_id=answered.turn_id))
    assert amount(forget(store, session_id="private")) == (2, 2, [])
    assert traces(store.data_dir, WORDS, IDS) == []
    assert in_shards(store) == [first.turn_id]


def test_those_who_hold_a_turn_in_memory_cannot_write_it_back(store):
    rated = add_judged(store, private(store))
    in_training = store.turns.ready(1)
    store.turns.capture(judging := private(store))
    store.turns.attach_next_state(judging.turn_id, NextState("user", WORDS))
    forget(store, session_id="private")

    assert not store.turns.record_verdict(judging.turn_id, Verdict(-1.0, hints=(WORDS,)))
    assert not store.feedback.give(rated.turn_id, score=-1.0, text=WORDS)
    assert store.versions.step_is_void("base", in_training)
    store.shards.seal()
    assert (traces(store.data_dir, WORDS, IDS), store.turns.counts().captured) == ([], 0)


def test_a_merge_that_read_the_turns_first_does_not_bring_them_back(store, monkeypatch):
    add_judged(store, private(store))
    kept = add_judged(store, other(store))
    encode = shard_format.encode

    def overtaken(rows):
        content = encode(rows)
        monkeypatch.undo()
        forget(Store(store.data_dir), session_id="private")
        return content

    monkeypatch.setattr(shard_format, "encode", overtaken)
    upkeep.compact(store, quiet_s=0)
    assert (traces(store.data_dir, WORDS, IDS), in_shards(store)) == ([], [kept.turn_id])


def test_forgetting_beside_sealing_and_merging_loses_no_other_turn(tmp_path):
    store, kept = Store(tmp_path, durable=False), []
    for _ in range(6):
        add_judged(store, private(store), seal=False)
        kept.append(add_judged(store, other(store)).turn_id)
    forgetter = threading.Thread(target=forget, args=[Store(tmp_path)], kwargs={"session_id": "private"})
    forgetter.start()
    while forgetter.is_alive():
        kept.append(add_judged(store, other(store)).turn_id)
        upkeep.compact(store, quiet_s=0)
        forgetter.join(0.01)
    assert sorted(in_shards(store)) == sorted(kept)
    assert (traces(tmp_path, WORDS, IDS), store.turns.counts().ready) == ([], len(kept))


@pytest.mark.parametrize(
    "point",
    [
        (shards.Shards, "erase"),
        (shards, "write_whole"),
        (forgetting, "erase_from_untracked"),
        (forgetting, "empty_logs"),
        (Ledger, "scrub"),
    ],
    ids=lambda point: point[1],
)
def test_an_interrupted_forget_is_completed_at_the_next_start(store, monkeypatch, point):
    add_judged(store, private(store), seal=False)
    kept = add_judged(store, other(store))
    shutil.copy(next(store.shards.folder.rglob("*.arrow")), store.shards.folder / "aside.corrupt")
    (store.data_dir / "logs" / "engine.log").write_text(WORDS)

    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*point, die)
        forget(store, session_id="private")
    assert traces(store.data_dir, WORDS, IDS)

    restarted = Store(store.data_dir)
    assert upkeep.Upkeep(restarted, None).step()
    assert (traces(store.data_dir, WORDS, IDS), in_shards(store)) == ([], [kept.turn_id])
    assert (restarted.turns.counts().captured, finish_interrupted(restarted)) == (1, False)


@pytest.mark.parametrize("finished_meanwhile", [False, True])
@pytest.mark.parametrize("what", [{"session_id": "private"}, {"before": 2e9}], ids=["session", "date"])
def test_a_reader_that_pins_the_ledger_is_reported_and_a_second_try_tells_the_outcome(
    store, monkeypatch, what, finished_meanwhile
):
    monkeypatch.setattr(forgetting, "_READER_TIMEOUT_S", 0)
    add_judged(store, private(store))
    taught = [publish(store)]
    with closing(sqlite3.connect(Store.ledger_path(store.data_dir))) as reader:
        reader.executescript("BEGIN; SELECT * FROM turns")
        with pytest.raises(TimeoutError, match="keeps reading"):
            forget(store, **what)
    if finished_meanwhile:
        assert finish_interrupted(store)
        taught.append(publish(store))
    assert amount(forget(store, **what)) == (1, 1, taught)
    assert traces(store.data_dir, WORDS, IDS) == []
    assert amount(forget(store, before=2e9)) == (0, 0, [])


def test_neither_the_judge_nor_the_collector_gets_a_turn_that_is_being_forgotten(store, monkeypatch):
    (outbox := Outbox(store)).open(0)
    add_judged(store, private(store))
    store.sessions.close("private")
    store.turns.capture(judging := other(store))
    store.turns.attach_next_state(judging.turn_id, NextState("user", WORDS))

    def offered():
        return [store.turns.awaiting_verdict(9), outbox.due(9), outbox.next_part("private")]

    assert all(offered())
    monkeypatch.setattr(forgetting, "_finish", lambda store: None)
    forget(store, before=2e9)
    assert offered() == [[], [], []]


def test_no_more_goes_than_the_person_was_shown(store):
    first = add_judged(store, private(store))
    shown = preview(store, session_id="private")
    add_judged(store, other(store, parent_id=first.turn_id))

    with pytest.raises(PreviewOutdated):
        forget(store, session_id="private", expect=shown.token)
    assert store.turns.counts().captured == 2

    shown = preview(store, session_id="private")
    assert shown.conversations == [{"session_id": name, "turns": 1} for name in ("private", "other")]
    assert forget(store, session_id="private", expect=shown.token) == shown


def test_forgetting_reaches_the_search_index_and_what_lessons_were_built_from(store):
    turn = add_judged(store, private(store), hints=["Ask a xylophonist. ☃☃☃"])
    search.catch_up(store, 0)
    store.examples.put(b"key", "xylophonist", [], turn.turn_id)
    assert store.ledger.value("SELECT rowid FROM turn_text('☃☃☃')") == 1

    forget(store, session_id="private")

    assert traces(store.data_dir, "xylophonist") == traces(store.data_dir, "☃☃") == []
