"""Approval, the list of sessions, and the status's two answers."""

from itertools import pairwise

import pytest

from benchmarks.growth.stores import fill
from openclaw.observe import conversations
from openclaw.observe.conversations import sessions_page
from openclaw.observe.overview import versions_document
from openclaw.observe.status import WHY, status
from openclaw.records import Check, Drop, Exclusion, Standing, Version
from openclaw.store import Store
from openclaw.store.browse import Approval, approval_by_version, approval_over_time
from openclaw.store.forgetting import forget
from tests.support.turns import add_judged, make_turn


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "data", durable=False)


def judged(store, rewards, version="base", session_id="session", seal=False, **fields):
    turns = []
    for reward in rewards:
        index = store.sessions.next_index(session_id)
        turn = make_turn(session_id=session_id, turn_index=index, policy_version=version, **fields)
        turns.append(add_judged(store, turn, reward=reward, seal=False))
    if seal:
        store.shards.seal()
    return turns


def serve(store, name):
    parent = store.versions.current()
    with store.versions.write(name, "base"):
        pass
    store.versions.add(Version(name, parent, store.versions.depth(parent) + 1, 0.0, "rl", 1, {}))
    store.versions.promote(name)


def every_page(store, **options):
    pages = [sessions_page(store, **options)]
    while pages[-1]["next"]:
        pages.append(sessions_page(store, cursor=pages[-1]["next"], **options))
    return [[each["session_id"] for each in page["sessions"]] for page in pages]


def test_approval_follows_late_feedback_and_forgetting(store):
    first, *_ = judged(store, [-1, -1, 0, 0.5], session_id="a", seal=True)
    judged(store, [1], "v1", session_id="b")

    def totals():
        return list(approval_by_version(store, ["base", "v1"]).values())

    assert totals() == [Approval(1, 2), Approval(1, 0)]
    store.feedback.give(first.turn_id, score=1.0)
    assert totals() == [Approval(2, 1), Approval(1, 0)]
    forget(store, session_id="a")
    assert totals() == [Approval(), Approval(1, 0)]
    forget(store, session_id="b")
    assert versions_document(store)["timeline"] == []
    assert not store.ledger.value("SELECT count(*) FROM approval_by_run")


def test_the_timeline_holds_every_verdict_once_at_any_scale(tmp_path):
    store = fill(tmp_path / "data", 700)
    forget(store, before=store.ledger.value("SELECT created_at FROM turns WHERE seq = 150"))
    late = store.ledger.value("SELECT turn_id FROM turns WHERE reward < 0")
    store.feedback.give(late, score=1.0)
    truth = Approval(*store.ledger.execute("SELECT sum(reward > 0), sum(reward < 0) FROM turns").fetchone())
    for points in (1, 4, 9, 120, 1000):
        timeline = approval_over_time(store, points)
        assert 0 < len(timeline) <= points
        assert sum((approval for _, approval in timeline), Approval()) == truth
        assert [at for at, _ in timeline] == sorted(at for at, _ in timeline)


def test_the_versions_document_keeps_the_current_version_in_view(store):
    serve(store, "v1")
    judged(store, [1, 1, -1, 1], "v1")
    checks = (Check("drift", True, "it stayed near"), Check("refusals", False, "it refused"))
    store.versions.add(Version("v2", "v1", 2, 0.0, "rl", 4, {}, Standing.REJECTED, checks, kept=False))
    document = versions_document(store, limit=1)
    rejected, current = document["versions"]
    assert (document["current"], document["previous"], document["total"]) == ("v1", "base", 2)
    assert (rejected["objection"], rejected["kept"], rejected["approval"]["rate"]) == (
        "it refused",
        False,
        None,
    )
    assert (current["objection"], current["approval"]["rate"]) == (None, 0.75)
    assert [point["rate"] for point in document["timeline"]] == [1, 1, 2 / 3, 0.75]
    assert {point["version"] for point in document["timeline"]} == {"v1"}


@pytest.mark.parametrize(
    ("base", "trained", "direction", "start"),
    [
        ([-1] * 8, [0], "unknown", "Too early to tell: no reply"),
        ([-1], [1], "unknown", "Too early to tell: 1 of 1 rated reply from the current version"),
        ([0], [1, 1], "unknown", "Nothing to compare with"),
        (
            [-1] * 8,
            [1] * 8,
            "better",
            "Yes: 8 of 8 rated replies from the current version won approval, against 0 of 8",
        ),
        ([1] * 8, [-1] * 8, "worse", "No, it is worse"),
        ([1] * 10, [1] * 10, "unclear", "No clear change"),
        ([1, -1] * 6, [1, 1, -1] * 4, "unclear", "No clear change"),
    ],
)
def test_it_claims_a_change_only_when_the_verdicts_show_one(store, base, trained, direction, start):
    judged(store, base)
    serve(store, "v1")
    judged(store, trained, "v1")
    trend = status(store)["trend"]
    assert (trend["direction"], trend["summary"][: len(start)]) == (direction, start)


def test_a_version_that_was_rolled_back_does_not_count(store):
    judged(store, [-1] * 8)
    for name, reward in [("v1", 1), ("v2", 1), ("v3", -1)]:
        serve(store, name)
        judged(store, [reward] * 5, name)
    store.versions.promote("v2")
    assert status(store)["trend"]["recent"] == {"approved": 10, "disapproved": 0, "rate": 1, "versions": 2}
    store.versions.promote("base")
    assert "the base model is serving, with 0 of 8" in status(store)["trend"]["summary"]


def test_the_summary_says_what_the_next_update_waits_for(store):
    def says(start, busy=False):
        now = status(store)
        assert (now["summary"][: len(start)], now["trainer"]["busy"]) == (start, busy)

    note = {"phase": "idle", "batch_size": 3, "quiet_s": 600}
    says("No turn has been captured yet.")
    judged(store, [0], seal=True)
    says("Nothing to learn yet: 1 turn left out (no feedback")
    judged(store, [1], seal=True)
    says("1 turn ready, but no trainer is running.")
    with store.runtime.hold("trainer"):
        says("1 turn ready, and the trainer is starting.")
        store.health.set_note("trainer", note)
        says("2 more turns until the next update, or 10 minutes of quiet.")
        store.health.set_note("trainer", note | {"eager": True, "needs_hints": True})
        says("Your next correction starts an update.")
        judged(store, [1, 1], seal=True)
        says("An update is being trained.", busy=True)
        store.versions.set_paused(True)
        says("Learning is paused, with 3 turns ready.")
        store.versions.set_paused(False)
        store.turns.exclude(store.turns.ready(3), Exclusion.REJECTED)
        store.health.set_note(
            "trainer", note | {"last_step": "Rejected: it refused.", "rejected_in_a_row": 1}
        )
        says("The last update was rejected")
        assert status(store)["trainer"]["last_step"] == "Rejected: it refused."


def test_the_funnel_adds_up_and_has_words_for_every_reason(store):
    judged(store, [1] * (len(Exclusion) + 2), seal=True)
    for reason in Exclusion:
        store.turns.exclude(store.turns.ready(1), reason)
    store.turns.mark_trained(store.turns.ready(1), "v1")
    store.turns.capture(make_turn())
    judged(store, [1])
    for reason in Drop:
        store.health.count("drop", reason, 2)
    stages = status(store)["funnel"]
    for before, stage in pairwise(stages):
        assert stage["count"] == before["count"] - sum(
            each["count"] for each in stage["lost"] + stage["waiting"]
        )
    assert {each["reason"] for stage in stages for each in stage["lost"]} == {*Drop, *Exclusion} <= WHY.keys()


def test_pages_give_each_session_once_even_when_their_times_tie(store):
    for name in "abcde":
        judged(store, [1], session_id=name)
    judged(store, [-1], session_id="b")
    assert every_page(store, limit=2) == [["b", "e"], ["d", "c"], ["a"]]
    assert sessions_page(store)["sessions"][0]["rewards"] == [1, -1]
    store.ledger.execute("UPDATE sessions SET last_seen = 5.1")
    assert every_page(store, limit=2) == [["e", "d"], ["c", "b"], ["a"]]


@pytest.mark.parametrize("seal", [False, True])
def test_search_reads_requests_replies_hints_and_ids(store, seal):
    call = {"id": "1", "type": "function", "function": {"name": "read", "arguments": {"path": "plan.txt"}}}
    reply = {"role": "assistant", "content": "Nul\0 left", "tool_calls": [call]}
    (turn,) = judged(store, [-1], session_id="Team/Ünï", request="Où est\n la gare (50%)?", reply=reply)
    store.feedback.give(turn.turn_id, score=-1.0, text="Use a map.")
    judged(store, [1], session_id="other", seal=seal)
    for query in ("OÙ est la", "(50%)?", "left", "plan.txt", "a map", "team/ü"):
        (found,) = sessions_page(store, query=query)["sessions"]
        assert (found["title"], found["match"]["turn_id"]) == ("Où est la gare (50%)?", turn.turn_id)
    assert every_page(store, query=".*") == [[]]
    assert every_page(store, query="hm.", limit=1) == [["other"], ["Team/Ünï"]]


def test_a_search_is_bounded_and_goes_on_from_its_cursor(store, monkeypatch):
    monkeypatch.setattr(conversations, "_BATCH", 2)
    monkeypatch.setattr(conversations, "SEARCH_TURNS", 4)
    monkeypatch.setattr(conversations, "SEARCH_S", 600)
    judged(store, [1], session_id="old", request="needle")
    judged(store, [1] * 8, session_id="long", seal=True)
    assert every_page(store, query="needle") == [[], [], ["old"]]


def test_a_damaged_shard_costs_the_list_only_a_title(store):
    judged(store, [1], session_id="damaged", seal=True)
    (shard,) = store.shards.folder.rglob("*.arrow")
    shard.write_bytes(shard.read_bytes()[:200])
    judged(store, [1], session_id="sound", seal=True)
    assert [each["title"] for each in sessions_page(store)["sessions"]] == ["How do I boil an egg?", ""]
