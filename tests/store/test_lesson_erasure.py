"""What forgetting, retention and a lost ledger do to the lessons."""

import time

import pytest

from openclaw.errors import UserError
from openclaw.records import BASE, Draft, Findings, LessonState
from openclaw.store import Store, serial
from openclaw.store.forgetting import PreviewOutdated, forget, preview
from openclaw.store.recovery import recover
from openclaw.store.upkeep import Upkeep, age_out
from tests.support.traces import traces
from tests.support.turns import add_judged, make_turn, publish_lessons


def said_in(store, session_id, text, against=()):
    turn = add_judged(store, make_turn(session_id=session_id, created_at=time.time()), hints=[text])
    return store.lessons.add(Draft(text), turn.turn_id, against=against)


def test_forgetting_erases_the_lessons_that_came_from_nowhere_else(store):
    older = store.lessons.add(Draft("Sign as Bob."))
    own = said_in(store, "chat", "Sign as Xylophonist.", against=[older.id])
    dropped = store.lessons.drop(said_in(store, "chat", "Call me Zither.").id)
    shared, taught = said_in(store, "chat", "No lists."), said_in(store, "chat", "Be brief.")
    said_in(store, "other", "No lists.")
    store.lessons.add(Draft("Be brief."))
    store.lessons.record_findings(shared.id, Findings("it took", obeyed=5, after="Regards, Xylophonist"))
    version = publish_lessons(store, own, shared)
    Upkeep(store, None).step()

    shown = preview(store, session_id="chat")
    assert [lesson["id"] for lesson in shown.lessons] == [own.id, dropped.id]
    done = forget(store, session_id="chat", expect=shown.token)

    assert (done.lessons, done.versions) == (shown.lessons, [version])
    assert traces(store.data_dir, "Xylophonist") == traces(store.data_dir, "Zither") == []
    assert [lesson.id for lesson in store.lessons.in_force()] == [shared.id, taught.id]
    assert store.lessons.get(shared.id).findings == Findings("it took", obeyed=5)
    assert store.lessons.stale_in(version) == {own.id} and store.lessons.training_due()
    retrained = publish_lessons(store, shared)
    assert store.versions.holds_forgotten(version) and not store.versions.holds_forgotten(retrained)


def test_a_version_is_named_wherever_its_lesson_was_said_last(store):
    version = publish_lessons(store, said_in(store, "first", "No lists."))
    said_in(store, "second", "No lists.")
    assert forget(store, session_id="first").lessons == []
    assert preview(store, session_id="second").versions == [version]
    assert forget(store, session_id="second").versions == [version]


def test_an_example_that_may_draw_on_a_forgotten_turn_goes_though_its_lesson_stays(store):
    lesson, other = said_in(store, "first", "No lists."), said_in(store, "first", "Be brief.")
    said_in(store, "second", "No lists.")
    kept_turn = store.lessons.evidence(lesson.id)[0]
    store.examples.put(b"mixed", {"text": "Book the Xylophonist"}, [lesson.id], kept_turn)
    store.examples.put(b"other", {"text": "Book a table"}, [other.id], kept_turn)
    forget(store, session_id="second")
    assert traces(store.data_dir, "Xylophonist") == [] and store.examples.get(b"other")


def test_a_lesson_that_was_not_shown_is_not_erased(store):
    turn = add_judged(store)
    shown = preview(store, session_id="session")
    store.lessons.add(Draft("No lists."), turn.turn_id)
    with pytest.raises(PreviewOutdated):
        forget(store, session_id="session", expect=shown.token)


def test_nothing_is_drawn_from_words_that_were_forgotten_meanwhile(store):
    turn = add_judged(store)
    saying = store.lesson_queue.next()
    forget(store, session_id="session")
    assert not store.lesson_queue.finish(saying.job) and store.lesson_queue.waiting() == 0
    with pytest.raises(UserError, match="has been erased"):
        store.lessons.add(Draft("No lists."), turn.turn_id)


def test_retention_erases_the_evidence_and_keeps_the_lesson(store):
    lesson = said_in(store, "old", "No lists.")
    store.lessons.record_findings(lesson.id, Findings("it took", request="An old request"))

    age_out(store, time.time())

    assert store.lessons.evidence(lesson.id) == []
    assert store.lessons.get(lesson.id).findings == Findings("it took")
    said_in(store, "new", "No lists.")
    forget(store, session_id="new")
    assert store.lessons.get(lesson.id).state is LessonState.NOTED


def lose_ledger(store):
    Upkeep(store, None).step()
    store.ledger.close()
    for path in store.data_dir.glob("ledger.sqlite*"):
        path.unlink()


def test_a_recovery_brings_the_lessons_back_as_suggestions(store):
    said, taught = said_in(store, "chat", "No lists."), store.lessons.add(Draft("Be brief.", "I am at work"))
    dropped = store.lessons.add(Draft("Shout."))
    version = publish_lessons(store, said, dropped, with_notes=[said.id])
    store.lessons.drop(dropped.id)
    lose_ledger(store)

    assert recover(store.data_dir, lambda turn: [serial.digest(turn.turn_id)]).lessons == 2

    store = Store(store.data_dir)
    assert [(each.id, each.when, each.state) for each in store.lessons.all()] == [
        (said.id, None, "suggested"),
        (taught.id, "I am at work", "suggested"),
    ]
    assert store.lessons.root_of(version) == BASE and store.lessons.stale_in(version) == {said.id, dropped.id}
    assert store.lessons.held_with_note(version) == {said.id}
    assert [lesson["id"] for lesson in forget(store, session_id="chat").lessons] == [said.id]


def test_a_ledger_that_held_only_lessons_is_missed_too(store):
    store.lessons.add(Draft("Be brief."))
    lose_ledger(store)
    with pytest.raises(UserError, match="openclaw-rl recover"):
        Store(store.data_dir)
