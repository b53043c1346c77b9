"""When several requests go on from one reply, the branch that the chat continues from wins."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from openclaw.records import Draft, Exclusion, NextState, Verdict
from tests.gateway.harness import TOOLS, assistant, call_text, history, user
from tests.support.scripted_engine import Script
from tests.support.waiting import eventually

ROBOT = "Always list three facts worth keeping."
START = ("q", "r")


@pytest.fixture(params=[{"X-Session-Id": "forks"}, {}], ids=["named", "anonymous"])
def chat(request, shared):
    return lambda *texts: shared.chat(history(*texts[:-1]), texts[-1], request.param)


def is_side(gateway, turn_id):
    return next(gateway.store.reader.words([turn_id])).reason == Exclusion.BACKGROUND


def test_a_correction_takes_the_place_of_an_unknown_background_call(shared, chat):
    first, call = chat(*START), chat(*START, ROBOT, "None.")
    shared.store.turns.record_verdict(first, Verdict(-1.0, hints=(ROBOT,)))
    corrected = chat(*START, "No lists.", "r2")
    assert shared.feedback() == {first: "No lists."}
    assert shared.store.feedback.history([first]) == {first: []}
    assert not is_side(shared, call)

    chat(*START, "No lists.", "r2", "Thanks", "r3")
    assert shared.feedback() == {first: "No lists.", corrected: "Thanks"}
    assert (is_side(shared, call), is_side(shared, corrected)) == (True, False)


def test_a_call_that_came_later_loses_when_the_chat_goes_on(shared, chat):
    first, corrected, call = chat(*START), chat(*START, "No lists.", "r2"), chat(*START, ROBOT, "None.")
    chat(*START, "No lists.", "r2", "Thanks", "r3")
    assert shared.feedback() == {first: "No lists.", corrected: "Thanks"}
    assert is_side(shared, call)


def test_a_call_takes_nothing_from_a_chat_that_has_gone_on(shared, chat):
    first, _, _ = chat(*START), chat(*START, "q2", "r2"), chat(*START, "q2", "r2", "q3", "r3")
    call = chat(*START, ROBOT, "None.")
    assert shared.feedback()[first] == "q2"
    chat(*START, "q2", "r2", "q3", "r3", "q4", "r4")
    assert (shared.feedback()[first], is_side(shared, call)) == ("q2", True)


def test_a_call_after_every_reply(shared, chat):
    texts, ids, calls = [], [], []
    for n in range(4):
        texts += [f"q{n}", f"r{n}"]
        ids.append(chat(*texts))
        calls.append(chat(*texts, ROBOT, "None."))
    assert [shared.feedback()[turn_id] for turn_id in ids[:3]] == ["q1", "q2", "q3"]
    assert [is_side(shared, turn_id) for turn_id in (*ids, *calls[:3])] == [False] * 4 + [True] * 3


def test_a_call_that_was_dropped_twice_is_a_side_turn_until_a_chat_goes_on_from_it(shared):
    call, texts = f"Read the conversation so far, and think about it. {ROBOT}", []
    for n in range(4):
        texts += [f"q{n}", f"r{n}"]
        last = shared.chat(history(*texts[:-1]), texts[-1])
        shared.chat(history(*texts, call), "None.")
    assert shared.next_state(last) is None
    shared.chat(history(*texts, call, "None.", "I typed that."))
    shared.chat(history(*texts, call))
    assert shared.feedback()[last] == call


def test_a_branch_on_which_the_person_spoke_or_that_they_rated_stays(shared, chat):
    first, spoken_on, _ = chat(*START), chat(*START, "q2", "r2"), chat(*START, "q2", "r2", "q3", "r3")
    rated = chat(*START, "another", "r4")
    shared.http.post("/v1/feedback", json={"id": rated, "score": 1}).raise_for_status()
    chat(*START, "a third", "r5")
    chat(*START, "a third", "r5", "go on", "r6")
    assert shared.feedback()[first] == "q2"
    assert not is_side(shared, spoken_on)
    assert not is_side(shared, rated)


def test_a_retry_is_neither_judged_again_nor_dropped(shared, chat):
    first, tried = chat(*START), chat(*START, "q2", "r2")
    shared.store.turns.record_verdict(first, Verdict(1.0))
    retried = chat(*START, "q2", "r2, again")
    chat(*START, "q2", "r2, again", "q3", "r3")
    assert (shared.feedback(), is_side(shared, tried)) == ({retried: "q3"}, False)


def test_words_added_after_a_stopped_reply_withdraw_nothing(shared):
    first, stopped = shared.chat(history("q"), "r"), shared.chat(history(*START, "No lists."), "Sor")
    shared.words_for_lessons()
    both = [*history(*START, "No lists."), user("Be brief.")]
    shared.chat(both, "r2")
    shared.chat([*both, assistant("r2"), user("Thanks")])
    assert (shared.feedback()[first], is_side(shared, stopped)) == ("No lists.\n\nBe brief.", False)
    assert shared.words_for_lessons() == ["Be brief.", "Thanks"]


def test_a_call_that_uses_tools_is_dropped_whole(shared, engine):
    first = shared.chat(history("q"), "r")
    engine.say(call_text("memory"))
    call = shared.post(history(*START, ROBOT), tools=TOOLS).json()
    corrected = shared.chat(history(*START, "No lists."), "r2")
    result = {"role": "tool", "content": "Saved."}
    end = shared.chat([*history(*START, ROBOT), call["choices"][0]["message"], result], tools=TOOLS)
    shared.chat(history(*START, "No lists.", "r2", "Thanks"))
    assert shared.feedback() == {first: "No lists.", corrected: "Thanks"}
    assert is_side(shared, call["id"])
    assert is_side(shared, end)


def test_a_call_in_the_middle_of_a_run_of_tools_gives_the_result_back(shared, engine):
    engine.say(call_text("a"))
    first = shared.post(history("q"), tools=TOOLS).json()
    run = [user("q"), first["choices"][0]["message"], {"role": "tool", "content": "x"}]
    shared.chat(run, "Done.", tools=TOOLS)
    shared.chat([*run, user(ROBOT)], "None.", tools=TOOLS)
    shared.chat([*run, assistant("Done."), user("Thanks")], tools=TOOLS)
    assert shared.next_state(first["id"]) == NextState("tool", "x")


def test_a_result_that_is_given_back_comes_without_the_clients_reminder(shared, engine):
    reminder = user("Cite the file.")
    engine.say(call_text("a"))
    first = shared.post([user("q"), reminder], tools=TOOLS).json()
    run = [user("q"), first["choices"][0]["message"], {"role": "tool", "content": "x"}]
    shared.chat([*run, reminder], "Done.", tools=TOOLS)
    shared.chat([*run, user(ROBOT)], "None.", tools=TOOLS)
    shared.chat([*run, assistant("Done."), user("Thanks"), reminder], tools=TOOLS)
    assert shared.next_state(first["id"]) == NextState("tool", "x")


def test_a_correction_after_the_session_has_ended_still_wins(shared, chat):
    first, _ = chat("late", "r"), chat("late", "r", ROBOT, "None.")
    shared.store.turns.record_verdict(first, Verdict(0.0))
    shared.store.sessions.expire(idle_s=0)
    shared.sealed(first)
    chat("late", "r", "No lists.", "r2")
    assert shared.feedback() == {first: "No lists."}


def test_a_lesson_from_the_call_is_withdrawn(gateway):
    store = gateway.store
    gateway.chat(history("q"), "r")
    gateway.chat(history(*START, ROBOT), "None.")
    while saying := store.lesson_queue.next():
        with store.ledger.transaction():
            store.lesson_queue.finish(saying.job)
            if saying.words == ROBOT:
                store.evidence.add(saying, Draft(ROBOT), None, (), confirms=True)
    assert [lesson.text for lesson in store.lessons.in_force()] == [ROBOT]
    gateway.chat(history(*START, "No lists."))
    assert store.lessons.all() == []


def test_no_lesson_is_drawn_from_a_call_that_is_answered_after_the_correction(shared, engine):
    shared.store.lesson_queue.clear()
    first, gate = shared.chat(history("q"), "r"), threading.Event()
    engine.say(Script("None.", gate=gate))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(shared.post, history(*START, ROBOT))
        eventually(lambda: shared.next_state(first) and engine.generating)
        shared.chat(history(*START, "No lists."))
        gate.set()
        call.result().raise_for_status()
    assert shared.words_for_lessons() == ["q", "No lists."]
