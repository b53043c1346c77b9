"""Words over several chats, from the store's queue to the list of lessons."""

import time
from dataclasses import replace

import pytest

from openclaw.lessons.book import LessonBook
from openclaw.records import BASE, Draft, Findings, Link, NextState
from openclaw.store import lessons as limits
from openclaw.store.upkeep import age_out
from tests.support.turns import make_turn, publish_lessons

CELSIUS = "From now on, always give temperatures in Celsius."
FAHRENHEIT = "From now on, always give temperatures in Fahrenheit."
UNSURE = "No bullet points, please."
DRAFTING = "Write an email to my landlord about the heating."


class Chats:
    """Stores turns as the gateway does, and draws from them as the scorer does."""

    def __init__(self, store, embedder):
        self.store, self.book = store, LessonBook(store, embedder)

    def ask(self, session, *texts, reply="It is mild today.", **changes):
        roles = ("user", "assistant")
        turn = make_turn(
            session_id=session,
            created_at=time.time(),
            policy_version=self.store.versions.current(),
            messages=[{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)],
            request=texts[-1],
            request_index=len(texts) - 1,
            reply={"role": "assistant", "content": reply},
            link=Link.EXPLICIT,
        )
        self.store.turns.capture(turn := replace(turn, **changes))
        self.draw()
        return turn.turn_id

    def follow_up(self, session, words, request="What is the weather like?", reply="It is mild today."):
        parent = self.ask(session, request, reply=reply)
        self.store.turns.attach_next_state(parent, NextState("user", words))
        return parent, self.ask(session, request, reply, words, parent_id=parent)

    def draw(self):
        while saying := self.store.lesson_queue.next():
            self.book.hear(saying)

    def states(self):
        return [lesson.state for lesson in self.store.lessons.all()]


@pytest.fixture
def chats(store, embedder):
    return Chats(store, embedder)


def test_a_wish_is_one_lesson_however_often_and_wherever_it_is_said(chats, store):
    parent, _ = chats.follow_up("a", CELSIUS)
    first_message = chats.ask("b", CELSIUS)
    unlinked = chats.ask("c", "Hello", "A reply that was never ours.", CELSIUS)

    (lesson,) = store.lessons.all()
    assert lesson.state == "noted" and "Celsius" in lesson.text
    assert store.lessons.evidence(lesson.id) == [parent, first_message, unlinked]
    assert chats.book.teach("Always give temperatures in Celsius.").id == lesson.id


def test_only_a_persons_new_words_are_read(chats, store):
    turn_id = chats.ask("a", "Read this page.", reply=CELSIUS)
    store.turns.attach_next_state(turn_id, NextState("tool", CELSIUS))
    chats.ask("b", CELSIUS, "Calling a tool.", "Its result", request=CELSIUS, request_index=0)
    assert chats.states() == []


def test_an_edited_follow_up_is_read_too(chats):
    parent, _ = chats.follow_up("a", "Thanks!")
    chats.ask("a", "What is the weather like?", "It is mild today.", CELSIUS, parent_id=parent)
    assert chats.states() == ["noted"]


def test_a_suggestion_comes_into_force_only_in_another_conversation(chats):
    parent, _ = chats.follow_up("a", UNSURE, DRAFTING, "Dear landlord")
    chats.ask("a", DRAFTING, "Dear landlord", UNSURE, parent_id=parent)  # regenerated
    chats.ask("resent", DRAFTING, "Dear landlord", UNSURE)
    chats.follow_up("a", UNSURE, DRAFTING, "Dear sir")
    chats.follow_up("echo", UNSURE, DRAFTING, f"I was told: {UNSURE}")
    assert chats.states() == ["suggested"]

    chats.follow_up("b", UNSURE, DRAFTING, "Dear landlord")
    assert chats.states() == ["noted"]


@pytest.mark.parametrize(
    "words",
    ["Answer in Italian until Friday.", "When I ask about wine this week, answer in Italian.", "Stop it."],
)
def test_a_wish_with_an_end_or_with_no_content_stays_a_suggestion(chats, words):
    for session in "ab":
        chats.follow_up(session, words, reply=f"It is mild in {session}.")
    assert chats.states() == ["suggested"]


def test_the_opposite_replaces_a_lesson_but_a_suggestion_waits_to_be_accepted(chats, store):
    chats.follow_up("a", CELSIUS)
    chats.follow_up("b", FAHRENHEIT)
    celsius, fahrenheit = store.lessons.all()
    assert (celsius.state, celsius.replaced_by, fahrenheit.state) == ("dropped", fahrenheit.id, "noted")

    chats.book.teach("Always use bullet points.")
    chats.follow_up("c", UNSURE, DRAFTING)
    assert chats.states()[2:] == ["noted", "suggested"]
    store.lessons.accept(store.lessons.all()[-1].id)
    assert chats.states()[2:] == ["dropped", "noted"]


def test_a_dropped_lesson_stays_dropped_until_it_is_said_anew(chats, store):
    parent, _ = chats.follow_up("a", CELSIUS)
    store.lessons.drop(store.lessons.all()[0].id)
    history = "What is the weather like?", "It is mild today.", CELSIUS

    chats.ask("a", *history, parent_id=parent)
    chats.ask("b", *history, "Noted.", "And tomorrow?")
    age_out(store, time.time())
    chats.ask("c", *history)
    assert chats.states() == ["dropped"]

    chats.follow_up("d", CELSIUS)
    assert chats.states() == ["dropped", "noted"]
    store.lessons.accept(store.lessons.all()[0].id)
    assert chats.states() == ["noted", "dropped"]


@pytest.mark.parametrize(
    ("session", "link", "later_s", "anew"),
    [
        ("a", Link.EXPLICIT, 9e4, False),
        ("b", Link.EXPLICIT, 1, True),
        ("b", Link.NEW, 1, False),
        ("b", Link.NEW, 9e4, True),
    ],
)
def test_a_retried_first_message_is_not_said_anew(chats, store, session, link, later_s, anew):
    chats.ask("a", CELSIUS, link=link)
    store.lessons.drop(store.lessons.all()[0].id)
    chats.ask(session, CELSIUS, link=link, created_at=time.time() + later_s)
    assert len(store.lessons.in_force()) == anew


def test_a_retraction_drops_the_lesson_and_makes_no_new_one(chats):
    chats.follow_up("a", "Remember that my dog's name is Rex.")
    assert chats.states() == ["noted"]
    chats.ask("b", "Forget my dog's name.")
    assert chats.states() == ["dropped"]


@pytest.mark.parametrize(
    ("score", "text", "states"),
    [
        (None, CELSIUS, ["noted"]),
        (1, CELSIUS, ["noted"]),
        (1, "That was the right length.", []),
        (None, "Perfect, thank you!", []),
        (-1, "That is wrong.", ["suggested"]),
    ],
)
def test_feedback_is_at_least_suggested_unless_it_is_praise(chats, store, score, text, states):
    for session in "ab":
        store.feedback.give(chats.ask(session, "What is the weather like?"), score=score, text=text)
        chats.draw()
    assert chats.states() == states


def test_withdrawing_a_next_state_undoes_what_it_did(chats, store):
    chats.follow_up("a", CELSIUS)
    chats.follow_up("a", "Remember that my dog's name is Rex.")
    chats.follow_up("a", UNSURE, DRAFTING)
    before = store.lessons.all()
    forks = [
        chats.follow_up("b", FAHRENHEIT),
        chats.follow_up("b", "Forget my dog's name."),
        chats.follow_up("b", UNSURE, DRAFTING),
    ]
    assert chats.states() == ["dropped", "dropped", "noted", "noted"]

    for parent, own in forks:
        store.turns.withdraw_next_state(parent)
        store.turns.make_side(own)

    assert store.lessons.all() == before


def test_a_lesson_that_must_be_said_again_gets_its_note_back_and_two_more_tries(chats, store):
    lesson = chats.book.teach(CELSIUS)
    due = []
    for session in "abc":
        store.lessons.record_findings(lesson.id, Findings("it took"))
        version = publish_lessons(store, lesson)
        assert store.lessons.notes(version) == []
        chats.follow_up(session, CELSIUS)
        assert [each.id for each in store.lessons.notes(version)] == [lesson.id]
        due.append(store.lessons.training_due())
    assert due == [True, True, False]
    assert store.lessons.notes(publish_lessons(store, lesson))  # a version that only rehearses it


def test_a_note_that_was_trained_and_must_be_said_again_is_trained_again(chats, store):
    lesson = chats.book.teach(CELSIUS)
    publish_lessons(store, lesson, with_notes=[lesson.id])
    assert not store.lessons.training_due()
    chats.follow_up("a", CELSIUS)
    assert store.lessons.training_due()


def test_the_same_and_the_opposite_are_found_among_many_lessons(chats, store):
    celsius = chats.book.teach(CELSIUS)
    for number in range(15):
        store.lessons.add(Draft(f"Always mention the weather of station {number}."))
    assert chats.book.teach("Always give temperatures in Celsius.").id == celsius.id
    assert chats.book.teach(FAHRENHEIT).id == store.lessons.get(celsius.id).replaced_by


def test_at_the_limit_a_wish_is_only_suggested(chats, store, monkeypatch):
    monkeypatch.setattr(limits, "MOST_IN_FORCE", 1)
    chats.book.teach("Never use emojis.")
    chats.follow_up("a", CELSIUS)
    assert chats.states() == ["noted", "suggested"] and len(store.lessons.notes(BASE)) == 1
