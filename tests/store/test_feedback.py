"""Feedback adds up, each part of it is trained on once, and what was taken back stays back."""

import sqlite3
import time

import pytest

from openclaw.errors import UserError
from openclaw.records import Exclusion, NextState, Source, Standing, Verdict, Version
from openclaw.store.forgetting import forget
from openclaw.store.scan import Scan
from tests.support.turns import add_judged, make_turn


def give(store, turn, **feedback):
    verdict = store.feedback.give(turn.turn_id, **feedback)
    store.shards.seal()
    return verdict


def ready(store):
    return [(judged.verdict.reward, judged.verdict.hints) for judged in store.turns.ready(9)]


def step(store):
    batch, parent = store.turns.ready(9), store.versions.current()
    with store.versions.write_candidate(parent) as (name, folder):
        (folder / "adapter").write_text(name)
    store.versions.publish(Version(name, parent, 1, 0.0, "combine", len(batch), {}), batch)
    return name


def replayed(store, turn, **options):
    found = Scan(store, **options).load([turn.turn_id])[turn.turn_id]
    return found if isinstance(found, Exclusion) else found.verdict.hints


def test_the_latest_score_outranks_the_judge_and_0_undoes_it(store):
    turn = add_judged(store, reward=-1.0, hints=["No lists."])

    assert [give(store, turn, score=score).reward for score in (1, 0.5, 0)] == [1, 0.5, -1]
    assert give(store, turn, score=0) == Verdict(-1.0, hints=("No lists.",), source=Source.JUDGE)
    history = store.feedback.history([turn.turn_id])[turn.turn_id]
    assert [(each.source, each.score) for each in history] == [
        ("judge", -1),
        *(("feedback", s) for s in (1, 0.5, 0)),
    ]
    with pytest.raises(sqlite3.IntegrityError, match="never changed"):
        store.ledger.execute("UPDATE feedback SET score = 1")


@pytest.mark.parametrize("score", [-1, 0, 1])
def test_rating_a_trained_turn_again_keeps_its_hint_and_what_it_taught(store, score):
    turn = add_judged(store, hints=["No lists."])
    version = step(store)

    assert give(store, turn, score=score).hints == ("No lists.",)
    assert ready(store) == ([(1, ())] if score == 1 else [])
    store.turns.exclude(store.turns.ready(9), Exclusion.NO_SIGNAL)  # as a method does that needs a hint

    assert (store.turns.counts().trained, store.versions.taught_by([turn.turn_id])) == (1, [version])


def test_corrections_that_wait_together_are_both_taught_and_a_later_one_alone(store):
    turn = add_judged(store, hints=["No lists.", "Do not write lists."])
    give(store, turn, score=-1, text="Be brief.")
    assert ready(store) == [(-1, ("Do not write lists. Be brief.",))]

    step(store)
    give(store, turn, score=-1, text="In metric.")
    assert ready(store) == [(0, ("In metric.",))]


def test_a_verdict_that_comes_during_a_step_does_not_teach_the_thumb_twice(store):
    store.turns.capture(turn := make_turn())
    store.turns.attach_next_state(turn.turn_id, NextState("user", "No lists."))
    give(store, turn, score=-1)
    in_training = store.turns.ready(1)

    store.turns.record_verdict(turn.turn_id, Verdict(-1.0, hints=("No lists.",)))
    store.shards.seal()
    store.turns.mark_trained(in_training, "v1")

    assert ready(store) == [(0, ("No lists.",))]


@pytest.mark.parametrize(
    ("reading", "taught"), [(1.0, []), (0.0, [(0, ("Words.",))]), (-1.0, [(0, ("Words.",))])]
)
def test_words_without_a_score_wait_until_the_judge_has_told_them_from_praise(store, reading, taught):
    store.turns.capture(turn := make_turn())
    give(store, turn, text="Words.")
    assert not store.turns.batch_due(1, 0, eager=True)
    assert replayed(store, turn) == ()

    (waiting,) = store.turns.awaiting_verdict(9)
    assert waiting.next_state == NextState("user", "Words.")
    store.turns.record_verdict(turn.turn_id, Verdict(reading, hints=("Its own wording.",)), waiting.about)
    store.shards.seal()
    assert (ready(store), store.turns.awaiting_verdict(9)) == (taught, [])


def test_words_with_a_positive_score_are_kept_and_are_no_instruction(store):
    store.turns.capture(turn := make_turn())
    assert give(store, turn, score=1, text="Great answer!").hints == ()
    assert not store.turns.batch_due(8, 3600, eager=True)
    assert store.feedback.history([turn.turn_id])[turn.turn_id][0].text == "Great answer!"


def test_the_judge_gets_its_turns_after_the_clock_is_set_back(store, monkeypatch):
    store.turns.capture(turn := make_turn())
    store.turns.attach_next_state(turn.turn_id, NextState("user", "No."))
    monkeypatch.setattr(time, "time", lambda now=time.time: now() - 3600)
    assert len(store.turns.awaiting_verdict(9)) == 1


def test_what_was_rolled_back_or_rejected_is_neither_replayed_nor_revived_by_a_thumb(store):
    kept = add_judged(store, hints=["Good."])
    step(store)
    rolled_back = add_judged(store, hints=["Bad."])
    bad = step(store)
    rejected = add_judged(store, hints=["Worse."])
    store.turns.exclude(store.turns.ready(1), Exclusion.REJECTED)
    store.versions.rollback()

    for turn in (rolled_back, rejected):
        give(store, turn, score=-1)
    assert ready(store) == []
    turns = kept, rolled_back, rejected
    assert [replayed(store, turn) for turn in turns] == [("Good.",), Exclusion.WITHDRAWN, Exclusion.WITHDRAWN]
    assert replayed(store, rejected, withdrawn=True) == ("Worse.",)

    store.versions.promote(bad)
    assert replayed(store, rolled_back) == ("Bad.",)
    store.versions.rollback("base")
    assert not store.turns.any_teaches(by_reward=True)


def test_new_words_on_a_turn_that_was_rolled_back_teach_without_the_old(store):
    turn = add_judged(store, hints=["A long and bad idea."])
    step(store)
    store.versions.rollback()

    give(store, turn, score=-1, text="Be brief.")
    assert ready(store) == [(0, ("Be brief.",))]
    step(store)
    assert replayed(store, turn) == ("Be brief.",)


def test_words_after_a_thumbs_down_are_a_correction_however_polite(store):
    store.turns.capture(turn := make_turn())
    give(store, turn, score=-1)
    give(store, turn, text="Thank you! Shorter would be perfect.")
    assert (ready(store), store.turns.awaiting_verdict(9)) == (
        [(-1, ("Thank you! Shorter would be perfect.",))],
        [],
    )


def test_a_thumbs_up_stops_a_hint_that_the_judge_misread_until_it_is_undone(store):
    turn = add_judged(store, hints=["Order more paper."])
    give(store, turn, score=1)
    assert (ready(store), replayed(store, turn)) == ([(1, ())], ())
    give(store, turn, score=0)
    assert ready(store) == [(-1, ("Order more paper.",))]


def test_a_correction_that_was_rejected_can_be_given_again(store):
    store.turns.capture(turn := make_turn())
    for _ in range(2):
        give(store, turn, score=-1, text="No lists.")
        assert [hints for _, hints in ready(store)] == [("No lists.",)]
        store.turns.exclude(store.turns.ready(1), Exclusion.REJECTED)


def test_what_the_person_adds_to_their_answer_is_judged_too(store):
    turn = add_judged(store, reward=0.0)
    assert not store.turns.attach_next_state(turn.turn_id, NextState("user", "Hm."))
    assert store.turns.attach_next_state(turn.turn_id, NextState("user", "Hm.\n\nNo lists."))
    store.turns.record_verdict(turn.turn_id, Verdict(-1.0, hints=("No lists.",)))
    store.shards.seal()
    assert ready(store) == [(-1, ("No lists.",))]


def test_leaving_a_damaged_version_withdraws_none_of_its_feedback(store):
    turn = add_judged(store, hints=["Good."])
    (store.versions.folder(step(store)) / "adapter").write_text("?")
    store.versions.rollback()
    assert replayed(store, turn) == ("Good.",)


def test_starting_over_after_forgetting_withdraws_no_other_feedback(store):
    turn = add_judged(store, hints=["Good."])
    step(store)
    add_judged(store, make_turn(session_id="private"))
    step(store)
    forget(store, session_id="private")
    store.versions.promote("base")
    assert replayed(store, turn) == ("Good.",)


def test_a_candidate_cannot_bring_back_what_was_rolled_back_while_it_waited(store):
    turn = add_judged(store, hints=["Bad."])
    step(store)
    store.versions.add(Version("v1-0a", "base", 1, 0.0, "rl", 1, {}, Standing.CANDIDATE), [turn.turn_id])
    store.versions.require_nothing_withdrawn("v1-0a")
    store.versions.rollback()
    with pytest.raises(UserError, match="since been rolled back"):
        store.versions.require_nothing_withdrawn("v1-0a")


def test_a_thumb_outranks_the_judge_whichever_came_first(store):
    for first, reading, last, hints in (
        ({"score": 1}, -1.0, 1, ()),
        ({"text": "Great, lists."}, 1.0, -1, ("Great, lists.",)),
    ):
        store.turns.capture(turn := make_turn())
        give(store, turn, **first)
        if "score" in first:
            store.turns.attach_next_state(turn.turn_id, NextState("user", "Misread."))
        (waiting,) = store.turns.awaiting_verdict(9)
        store.turns.record_verdict(turn.turn_id, Verdict(reading, hints=("Misread.",)), waiting.about)
        give(store, turn, score=last)
        assert replayed(store, turn) == hints
