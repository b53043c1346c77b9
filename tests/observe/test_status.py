from itertools import pairwise

import pytest

from openclaw.observe.status import WHY, status
from openclaw.records import Draft, Drop, Exclusion
from openclaw.store import Store
from tests.observe.stores import judged, serve
from tests.support.turns import make_turn, publish_lessons


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "data", durable=False)
    with store.processes.hold("gateway"):
        yield store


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
    says("Nothing to learn yet: 1 turn left out (what came next held nothing to learn). Rate a reply")
    judged(store, [1], seal=True)
    says("1 turn ready, but no trainer is running.")
    with store.processes.hold("trainer"):
        says("1 turn ready, and the trainer is starting.")
        store.health.set_note("trainer", note)
        says("2 more turns until the next update, or 10 minutes of quiet.")
        store.health.set_note("trainer", note | {"eager": True, "needs_hints": True})
        says("Your next correction starts an update.")
        judged(store, [1, 1], seal=True)
        says("An update is waiting for the trainer.", busy=True)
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
    lost = {each["reason"] for stage in stages for each in stage["lost"]}
    assert lost == {*Drop, *Exclusion} - {Drop.REFUSED} <= WHY.keys()


def test_a_refused_request_was_not_served(store):
    store.health.count("drop", Drop.REFUSED, 5)
    assert (status(store)["funnel"][0]["count"], status(store)["dropped"]) == (0, {"refused": 5})


def test_an_evaluation_that_found_it_worse_is_the_one_answer(store):
    serve(store, "v1")
    store.health.alert("evaluation", "v1 is clearly worse.")
    trend = status(store)["trend"]
    assert (trend["direction"], trend["summary"][:15]) == ("worse", "No, it is worse")


def test_the_trainer_is_busy_from_the_words_until_their_lesson_is_trained_or_removed(store):
    def says(words, busy):
        now = status(store)
        assert words in now["summary"] and now["trainer"]["busy"] is busy

    store.health.set_note("trainer", {"phase": "idle", "learns_lessons": True})
    store.turns.capture(make_turn())
    says("1 message waiting to be read for lessons", busy=False)
    with store.processes.hold("trainer"):
        says("by the scorer, which is not running", busy=True)
        store.lesson_queue.clear()
        says("Nothing to train", busy=False)
        lesson = store.lessons.add(Draft("No lists."))
        says("1 lesson waiting for the next update", busy=True)
        publish_lessons(store, lesson)
        says("Nothing to train", busy=False)
        store.lessons.drop(lesson.id)
        says("still holds 1 lesson no longer in force", busy=True)
        store.versions.set_paused(True)
        says("paused, and lessons are still noted", busy=False)
        store.versions.set_paused(False)
        store.health.set_note("trainer", {"phase": "idle", "learns_lessons": False})
        says("still holds 1 lesson", busy=False)
    assert status(store)["lessons"].items() >= {"dropped": 1, "waiting_to_be_removed": 1}.items()
