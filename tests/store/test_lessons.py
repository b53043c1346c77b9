import pytest

from openclaw.records import BASE, Draft, Findings, LessonKind, LessonState, NextState, Verdict
from openclaw.store.lessons import MOST_IN_FORCE, MOST_SUGGESTED, LessonRefused, UnknownLesson
from tests.support.turns import add_judged, make_turn, publish_lessons


def states(store):
    return {lesson.text: lesson.state for lesson in store.lessons.all()}


def test_a_lesson_is_a_note_until_the_serving_version_holds_it(store):
    wish = store.lessons.add(Draft("Use Celsius.", "I ask about the weather"))
    fact = store.lessons.add(Draft("My dog is Rex.", kind=LessonKind.FACT))
    retry = store.lessons.add(Draft("Call search with a query.", kind=LessonKind.RETRY))
    store.lessons.add(Draft("Be brief.", state=LessonState.SUGGESTED))
    assert store.lessons.notes(BASE) == [wish, fact]
    assert store.lessons.untrained() == [wish, retry] and store.lessons.training_due()

    version = publish_lessons(store, wish, retry)

    assert store.lessons.get(wish.id).state is LessonState.LEARNED
    assert store.lessons.notes(version) == [fact]
    assert [lesson.id for lesson in store.lessons.notes(BASE)] == [wish.id, fact.id]
    assert store.lessons.counts() == {"suggested": 1, "noted": 1, "learned": 2, "dropped": 0}
    assert not store.lessons.training_due()


def test_the_trainer_leaves_a_lesson_that_it_gave_up_on_or_that_ends(store):
    hard = store.lessons.add(Draft("End with a question."))
    store.lessons.record_findings(hard.id, Findings("the base does not obey it", given_up=True))
    passing = store.lessons.add(Draft("In Italian until Friday.", state=LessonState.SUGGESTED, lasting=False))
    store.lessons.accept(passing.id)

    assert [lesson.id for lesson in store.lessons.notes(BASE)] == [hard.id, passing.id]
    assert store.lessons.get(hard.id).findings.given_up and not store.lessons.training_due()


@pytest.mark.parametrize(
    ("draft", "reason"),
    [
        (Draft(" \n"), "needs some text"),
        (Draft("word " * 300), "1,000 characters"),
        (Draft("Log in with sk-" + "a1B2c3D4e5F6g7H8" * 3), "a key or a password"),
        (Draft("Be brief.", "my password is Tr0ub4dor&3xyz"), "a key or a password"),
        (Draft("Call `unlock` with `code`.", "Open the door, my PIN is 8812"), "a key or a password"),
    ],
)
def test_a_bad_lesson_is_refused_with_the_reason(store, draft, reason):
    with pytest.raises(LessonRefused, match=reason):
        store.lessons.add(draft)
    assert store.lessons.all() == []


def test_an_unknown_lesson_is_named(store):
    for change in (store.lessons.accept, store.lessons.drop):
        with pytest.raises(UnknownLesson, match="nope"):
            change("nope")


def test_the_lessons_in_force_and_the_suggestions_are_bounded(store):
    with store.ledger.transaction():
        first, *_ = [store.lessons.add(Draft(f"Rule {n}.")) for n in range(MOST_IN_FORCE)]
        for n in range(MOST_SUGGESTED + 1):
            last = store.lessons.add(Draft(f"Idea {n}.", state=LessonState.SUGGESTED))

    for attempt in (lambda: store.lessons.add(Draft("One more.")), lambda: store.lessons.accept(last.id)):
        with pytest.raises(LessonRefused, match="Drop one first"):
            attempt()
    assert store.lessons.counts()["suggested"] == MOST_SUGGESTED
    assert "Idea 0." not in states(store) and "One more." not in states(store)
    assert store.lessons.add(Draft("Not rule 0."), against=[first.id]).state is LessonState.NOTED


def test_a_rollback_makes_what_it_loses_a_suggestion_until_the_version_is_promoted_again(store):
    a, b, c = (store.lessons.add(Draft(text)) for text in "ABC")
    publish_lessons(store, a)
    second = publish_lessons(store, a, b, c)
    store.lessons.add(Draft("D"))

    store.versions.rollback()
    assert states(store) == {"A": "learned", "B": "suggested", "C": "suggested", "D": "noted"}

    store.lessons.drop(c.id)
    store.versions.promote(second)
    assert states(store) == {"A": "learned", "B": "learned", "C": "dropped", "D": "noted"}
    assert store.lessons.stale_in(second) == {c.id}


def test_leaving_a_damaged_version_takes_back_no_lesson(store):
    version = publish_lessons(store, store.lessons.add(Draft("A")))
    (store.versions.folder(version) / "version.json").unlink()
    store.versions.rollback()
    assert states(store) == {"A": "noted"}


def test_going_back_to_a_version_with_a_replaced_lesson_has_it_retrained(store):
    celsius = store.lessons.add(Draft("Celsius"))
    first = publish_lessons(store, celsius)
    fahrenheit = store.lessons.add(Draft("Fahrenheit"), against=[celsius.id])
    publish_lessons(store, fahrenheit)
    assert not store.lessons.training_due()

    store.versions.rollback()

    assert states(store) == {"Celsius": "dropped", "Fahrenheit": "suggested"}
    assert store.lessons.stale_in(first) == {celsius.id} and store.lessons.training_due()
    assert store.versions.return_to_root() == BASE == store.versions.current()
    assert not store.lessons.training_due() and store.versions.previous() is None


def test_lessons_keep_their_root_and_a_return_to_it_withdraws_nothing(store):
    below = publish_lessons(store, lessons=None)
    root = publish_lessons(store, lessons=None)
    turn = add_judged(store, hints=["No lists."])
    lesson = store.lessons.add(Draft("No lists."), turn.turn_id)
    *_, last = (publish_lessons(store, lesson) for _ in range(3))
    assert store.lessons.root_of(last) == root == store.lessons.root_of(root)

    store.versions.prune(1)
    assert store.versions.get(root).kept and not store.versions.get(below).kept

    store.lessons.drop(lesson.id)
    assert store.versions.return_to_root() == root
    assert store.versions.previous() == below
    assert store.feedback.withdrawn([turn.turn_id]) == {turn.turn_id: set()}


def test_a_step_is_void_once_one_of_its_lessons_is_dropped(store):
    lesson = store.lessons.add(Draft("A"))
    assert not store.versions.step_is_void(BASE, [], [lesson.id])
    store.lessons.drop(lesson.id)
    assert store.versions.step_is_void(BASE, [], [lesson.id])


def test_the_turns_that_a_learned_lesson_was_said_in_count_as_trained(store):
    ready = add_judged(store, hints=["No lists."])
    silent = add_judged(store, reward=0.0)
    unsealed = add_judged(store, hints=["No lists."], seal=False)
    judging, unanswered = make_turn(), make_turn()
    for turn in (judging, unanswered):
        store.turns.capture(turn)
    store.turns.attach_next_state(judging.turn_id, NextState("user", "No lists."))
    turns = [ready, silent, unsealed, judging, unanswered]
    (lesson,) = {store.lessons.add(Draft("No lists."), turn.turn_id) for turn in turns}

    version = publish_lessons(store, lesson)
    store.turns.record_verdict(judging.turn_id, Verdict(-1.0, hints=("No lists.",)))
    store.shards.seal()

    counts = store.turns.counts()
    assert (counts.trained, counts.waiting_for_next_state, counts.captured) == (4, 1, 5)
    assert store.lessons.evidence(lesson.id) == [turn.turn_id for turn in turns]
    assert all(store.versions.taught_by([turn.turn_id]) == [version] for turn in turns)


@pytest.mark.parametrize("sealed", [False, True])
def test_a_withdrawn_next_state_makes_room_for_another_and_its_verdict_never_trains(store, sealed):
    turn = add_judged(store, hints=["Suggest a title."], seal=sealed)
    stepping = store.turns.ready(1)

    store.turns.withdraw_next_state(turn.turn_id)
    store.shards.seal()

    assert store.turns.ready(1) == [] and store.turns.counts().captured == 1
    assert store.versions.step_is_void(BASE, stepping) is sealed
    assert next(store.reader.words([turn.turn_id])).next_state is None
    assert store.turns.attach_next_state(turn.turn_id, NextState("user", "Thanks!"))
    store.turns.record_verdict(turn.turn_id, Verdict(1.0))
    store.shards.seal()
    assert [judged.verdict for judged in store.turns.ready(1)] == [Verdict(1.0)]


def test_a_verdict_on_its_way_is_not_taken_for_that_on_the_new_next_state(store):
    store.turns.capture(turn := make_turn())
    store.turns.attach_next_state(turn.turn_id, NextState("user", "Suggest a title."))
    (asked,) = store.turns.awaiting_verdict(1)
    store.turns.withdraw_next_state(turn.turn_id)
    store.turns.attach_next_state(turn.turn_id, NextState("user", "Thanks!"))

    assert not store.turns.record_verdict(turn.turn_id, Verdict(-1.0), job=asked.job)
    assert [each.next_state.text for each in store.turns.awaiting_verdict(1)] == ["Thanks!"]


def test_withdrawing_a_next_state_leaves_the_persons_feedback_and_what_was_trained(store):
    rated, trained = add_judged(store, hints=["Fork."]), add_judged(store, hints=["Fork."])
    store.turns.mark_trained(store.reader.judged([trained.turn_id]), "v1-00")
    store.feedback.give(rated.turn_id, score=1.0)

    for turn in (rated, trained):
        store.turns.withdraw_next_state(turn.turn_id)
    store.shards.seal()

    assert [(each.verdict.reward, each.verdict.hints) for each in store.turns.ready(2)] == [(1.0, ())]
    assert store.turns.counts().trained == 1


def test_a_turn_that_was_a_background_call_is_excluded_for_good(store):
    store.turns.capture(turn := make_turn())
    store.turns.make_side(turn.turn_id)
    assert store.lesson_queue.next() is None
    assert not store.turns.attach_next_state(turn.turn_id, NextState("user", "Wrong."))
    store.feedback.give(turn.turn_id, score=-1.0)
    store.shards.seal()
    assert store.turns.counts().excluded == {"background": 1}
