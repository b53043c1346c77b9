import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from openclaw.observe.summary import SessionSummary
from openclaw.records import UNJUDGED, JudgedTurn, NextState, TurnState, Verdict
from openclaw.store import Store, reading, upkeep
from openclaw.store.forgetting import forget
from tests.support.turns import add_judged, make_turn


@pytest.fixture
def reader(store):
    return store.reader


def judged(store, count, **changes):
    turns = [make_turn(turn_index=store.sessions.next_index("session"), **changes) for _ in range(count)]
    return [add_judged(store, turn).turn_id for turn in turns]


def capture(store, **changes):
    store.turns.capture(turn := make_turn(turn_index=store.sessions.next_index("session"), **changes))
    return turn


def test_a_session_is_read_in_commit_order_whether_sealed_or_not(store, reader):
    trained = add_judged(store, make_turn(turn_index=store.sessions.next_index("session")))
    store.turns.mark_trained(store.turns.ready(1), "v1")
    judging, waiting = capture(store, parent_id=trained.turn_id), capture(store, request="Another thing.")
    store.turns.attach_next_state(judging.turn_id, NextState("tool", "ok"))

    ids = reader.outline("session").turn_ids
    read = list(reader.turns(ids))
    assert [(each.turn, each.state, each.verdict, each.version) for each in read] == [
        (trained, TurnState.TRAINED, Verdict(-1.0), "v1"),
        (judging, TurnState.JUDGING, None, None),
        (waiting, TurnState.OPEN, None, None),
    ]
    assert list(reader.every_turn()) == read
    assert list(reader.turns([waiting.turn_id, "unknown", trained.turn_id])) == [read[2], read[0]]
    assert reader.judged(ids) == [JudgedTurn(trained, NextState("user", "Hm."), Verdict(-1.0))]

    store.sessions.close("session")
    assert [each.verdict for each in reader.turns(ids)] == [Verdict(-1.0), None, UNJUDGED]


def test_words_are_the_same_before_and_after_sealing(store, reader):
    said = [("user", "Read it."), ("assistant", ""), ("tool", "A file.")]
    messages = [{"role": role, "content": content} for role, content in said]
    ids = [add_judged(store, make_turn(messages=messages), hints=["Be brief."], seal=False).turn_id]
    (words,), (spoken,) = reader.words(ids), reader.dialogue(ids)
    assert (words.recent, spoken.recent, words.verdict.hints) == ([], messages, ("Be brief.",))
    store.shards.seal()
    assert list(reader.words(ids)) == [replace(words, state=TurnState.READY)]
    assert list(reader.dialogue(ids)) == [replace(spoken, state=TurnState.READY)]


@pytest.mark.parametrize(("way", "opening"), [("turns", "_verified"), ("words", "_skimmed")])
def test_a_shard_that_is_replaced_under_the_reader_loses_no_turn(store, reader, monkeypatch, way, opening):
    ids, unpack = judged(store, 3), getattr(reader, opening)

    def overtaken(*arguments):
        upkeep.compact(store, quiet_s=0)
        return unpack(*arguments)

    monkeypatch.setattr(reader, opening, overtaken)
    assert len(list(getattr(reader, way)(ids))) == 3
    assert not store.health.alerts()


def test_a_damaged_shard_is_set_aside_and_the_rest_is_read(store, reader):
    lost = judged(store, 1)
    (shard,) = store.shards.folder.rglob("*.arrow")
    shard.write_bytes(shard.read_bytes()[:200])
    kept = judged(store, 1)
    assert [each.turn_id for each in reader.dialogue(lost + kept)] == kept
    assert "corrupt_shard" in store.health.alerts()


def test_a_summary_under_way_keeps_nobody_waiting_and_drops_what_is_forgotten(store, monkeypatch):
    monkeypatch.setattr(reading, "_PROMPTS_AT_ONCE", 1)
    ids = judged(store, 3)
    pieces = SessionSummary(store, "session").stream()
    start = next(pieces) + next(pieces)
    with ThreadPoolExecutor() as elsewhere:
        elsewhere.submit(forget, store, session_id="session").result(timeout=60)
    assert [each["id"] for each in json.loads(start + "".join(pieces))["generations"]] == ids[:1]


def test_a_summary_holds_a_few_prompts_at_a_time(store):
    prompt = [{"role": "user", "content": "word " * 20_000}]
    for _ in range(200):
        capture(store, messages=prompt)
    tracemalloc.start()
    sent = sum(map(len, SessionSummary(store, "session").stream()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < sent / 5


def test_a_closing_summary_does_not_see_the_turn_that_resumes_the_session(store):
    capture(store)
    closing = SessionSummary(store, "session", closing=True)
    capture(store)
    summary = closing.json()
    assert (summary["closed_at"] is not None, len(summary["generations"])) == (True, 1)
    assert store.sessions.get("session").closed_at is None


def test_only_its_owner_can_read_the_ledger_in_a_folder_that_others_can(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    capture(store := Store(tmp_path))
    assert [path.stat().st_mode & 0o777 for path in store.data_dir.glob("ledger.sqlite*")] == [0o600] * 3


@pytest.mark.parametrize(
    ("turns", "superseded"),
    [
        ("a b<a c<b", ""),
        ("a a2 b<a2", "a"),
        ("a a2 b<a", "a2"),
        ("a b<a c<a", "b"),
        ("a b<a c<b d<c e<a", "b c d"),
        ("a b<a c<a d<b", "c"),
        ("a x b<a y<x", ""),
    ],
    ids=["straight", "retry", "first try kept", "edit", "rollback", "back to a branch", "two chats"],
)
def test_what_the_client_left_behind_is_superseded(store, reader, turns, superseded):
    """`b<a` continues `a`, and `a2` asks what `a` asked."""
    for name, _, parent in (word.partition("<") for word in turns.split()):
        capture(store, turn_id=name, parent_id=parent or None, request=name[0])
    assert reader.outline("session").superseded == set(superseded.split())


def test_a_reply_with_a_secret_is_kept_and_never_ready(store, reader):
    turn = add_judged(store, make_turn(raw_reply="<think>The password is hunter22.</think>Done."))
    store.feedback.give(turn.turn_id, score=1.0)
    store.shards.seal()
    assert (store.turns.counts().excluded, store.turns.ready(1)) == ({"secret": 1}, [])
    assert next(reader.turns([turn.turn_id])).turn == turn
