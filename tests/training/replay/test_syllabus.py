"""Which lessons a replay under `distill` chooses. `tests/training/test_lessons.py` trains some."""

from dataclasses import replace

import pytest

from openclaw.errors import UserError
from openclaw.records import UNJUDGED, Draft, Findings, LessonKind, NextState, Source, Verdict, Version
from openclaw.store.forgetting import forget
from openclaw.store.replay_work import ReplayWork
from openclaw.training.replay import hosting
from openclaw.training.replay.syllabus import choose_lessons
from tests.support.turns import add_judged, publish_lessons
from tests.training.replay.stored import judged, settings, write

pytestmark = pytest.mark.usefixtures("one_codec")

CELSIUS, FAHRENHEIT = (f"Always give temperatures in {unit}." for unit in ("Celsius", "Fahrenheit"))
NO_EMOJIS = "Never use emojis."


def said(number, words, role="user", **changes):
    return replace(judged(number, Verdict(0.0), **changes), next_state=NextState(role, words))


def chosen(store, *more):
    config = settings(store.data_dir, "distill", *more)
    hosting.select(config)
    choose_lessons(config, lambda _: None)
    return [store.lessons.require(id_).text for id_ in ReplayWork(config).syllabus().lesson_ids]


def states(store):
    return {lesson.text: lesson.state for lesson in store.lessons.all()}


def test_shards_alone_give_the_standing_wishes_and_put_none_in_force(store):
    opening, sent = "From now on, call me Captain.", "Always answer in French."
    write(
        store.shards.folder,
        [said(3, FAHRENHEIT), said(1, "Translate it into German."), said(2, NO_EMOJIS, role="tool")],
        [said(0, CELSIUS), replace(judged(4, UNJUDGED, request=opening), next_state=None)],
        [replace(judged(5, Verdict(-1.0, hints=(sent,), source=Source.FEEDBACK)), next_state=None)],
    )
    first = chosen(store)
    assert len(first) == 3 and (first[0], first[2]) == (FAHRENHEIT, sent) and "Captain" in first[1]
    assert chosen(store) == first
    assert states(store) == dict.fromkeys(first, "suggested")


def test_the_list_outranks_stored_words(store):
    write(store.shards.folder, [said(0, CELSIUS), said(1, NO_EMOJIS)])
    store.lessons.add(Draft(FAHRENHEIT))
    store.lessons.drop(store.lessons.add(Draft(NO_EMOJIS)).id)
    assert chosen(store) == [FAHRENHEIT]
    assert states(store) == {FAHRENHEIT: "noted", NO_EMOJIS: "dropped"}


def test_forgetting_a_copied_turn_erases_the_lesson_drawn_from_it(store):
    write(store.shards.folder, [said(0, CELSIUS, session_id="gone"), said(1, NO_EMOJIS)])
    assert chosen(store) == [CELSIUS, NO_EMOJIS]
    forget(store, session_id="gone")
    assert chosen(store) == [NO_EMOJIS] == list(states(store))


def test_a_lesson_that_was_rolled_back_trains_only_if_asked_for(store):
    write(store.shards.folder, [said(0, NO_EMOJIS)])
    chosen(store)
    [lesson] = store.lessons.all()
    publish_lessons(store, store.lessons.accept(lesson.id))
    store.versions.rollback()
    with pytest.raises(UserError, match="nothing to train on"):
        chosen(store)
    assert chosen(store, "replay.include_withdrawn=true") == [NO_EMOJIS]


def test_filters_choose_lessons_by_the_turns_that_they_come_from(store):
    for number, text in enumerate([CELSIUS, NO_EMOJIS]):
        turn = add_judged(store, judged(number, session_id=f"s{number}").turn, hints=[text])
        store.lessons.add(Draft(text), turn.turn_id)
    store.lessons.add(Draft("Be brief."))
    assert chosen(store) == [CELSIUS, NO_EMOJIS, "Be brief."]
    assert chosen(store, "replay.sessions=s1") == [NO_EMOJIS]


def test_with_no_lesson_to_train_it_says_why_and_leaves_no_work(store):
    write(store.shards.folder, [said(0, "Make it shorter.")])
    store.lessons.add(Draft("My cat is Miso.", kind=LessonKind.FACT))
    store.lessons.record_findings(store.lessons.add(Draft("Rhyme.")).id, Findings("it never took", True))
    with pytest.raises(UserError, match=r"(?s)no_signal 1.*Lesson .*a fact.*Lesson .*it never took") as why:
        chosen(store)
    assert "Miso" not in str(why.value), "Prefect keeps the message"
    assert not any((store.data_dir / "replay").iterdir())


def candidate(store, *lessons):
    with store.versions.write(name := store.versions.new_name(1), "base"):
        pass
    version = Version(name, "base", 1, 0.0, "distill", 0, {}, origin="replay")
    store.versions.add(version, lessons=[lesson.id for lesson in lessons])
    return name


def test_a_lesson_that_a_promoted_candidate_lacks_is_a_note_again(store):
    early, late = (store.lessons.add(Draft(text)) for text in "AB")
    name = candidate(store, early)
    publish_lessons(store, early, late)
    store.versions.promote(name)
    assert states(store) == {"A": "learned", "B": "noted"}


def test_a_candidate_does_not_bring_back_a_lesson_that_was_rolled_back_meanwhile(store):
    name = candidate(store, lesson := store.lessons.add(Draft("A")))
    publish_lessons(store, lesson)
    store.versions.require_nothing_withdrawn(name)
    store.versions.rollback()
    with pytest.raises(UserError, match="since been rolled back"):
        store.versions.require_nothing_withdrawn(name)
