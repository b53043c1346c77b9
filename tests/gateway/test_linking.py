"""Feedback goes to the reply that it answers whenever that is certain, and never to another."""

import random

import pytest

from openclaw.records import Link, NextState, Verdict
from tests.gateway.harness import TOOLS, assistant, call_text, history, system, user

LONG = "Boil the water first, lower the egg in, and take it out after seven minutes."
NAMED = {"X-Session-Id": "s"}

with_and_without_id = pytest.mark.parametrize("headers", [NAMED, {}], ids=["named", "anonymous"])


def converse(gateway, *texts, headers=None):
    """Questions and replies by turns. Returns the ids of the turns."""
    return [gateway.chat(history(*texts[:n]), texts[n], headers) for n in range(1, len(texts), 2)]


def test_history_alone_makes_a_session(shared):
    ids = converse(shared, "q1", "r1", "q2", "r2", "q3", "r3")
    turns = [shared.turn(id_) for id_ in ids]
    assert shared.feedback() == {ids[0]: "q2", ids[1]: "q3"}
    assert len({turn.session_id for turn in turns}) == 1
    assert [(turn.turn_index, turn.link, turn.parent_id) for turn in turns] == [
        (0, Link.NEW, None),
        (1, Link.HISTORY, ids[0]),
        (2, Link.HISTORY, ids[1]),
    ]


def test_the_sources_of_a_session_id_in_their_order(shared):
    messages = [user("Hi\n\nRuntime: agent=main | sessionId=prompt | host=h")]
    sources = [
        ({"X-Session-Id": "café:0".encode(), "x-session-affinity": "a:0"}, {}, "café:0", Link.EXPLICIT),
        ({"x-session-affinity": "a:0"}, {"session_id": 17}, "17", Link.EXPLICIT),
        ({"x-session-affinity": "a:0"}, {"prompt_cache_key": "k"}, "a", Link.AFFINITY),
        ({"session_id": "b:3"}, {}, "b", Link.AFFINITY),
        ({}, {"prompt_cache_key": "user:17"}, "user:17", Link.CACHE_KEY),
        ({}, {"prompt_cache_key": "prompt:2"}, "prompt", Link.CACHE_KEY),
        ({}, {}, "prompt", Link.PROMPT),
    ]
    for headers, fields, session_id, link in sources:
        turn = shared.turn(shared.chat(messages, "Hi.", headers, **fields))
        assert (turn.session_id, turn.link) == (session_id, link)


def test_explicit_ids_that_differ_in_a_number_are_different_sessions(shared):
    shared.chat(history("q"), "r", {"X-Session-Id": "user:1"})
    shared.chat(history("q", "r", "No"), headers={"X-Session-Id": "user:2"})
    assert shared.feedback() == {}


@with_and_without_id
def test_a_request_without_our_reply_is_no_feedback_and_leaves_the_turn_open(shared, headers):
    first = shared.chat(history("q"), "r", headers)
    shared.chat(history("No"), headers=headers)
    shared.chat(history("q", "never said", "No"), headers=headers)
    assert shared.feedback() == {}
    shared.chat(history("q", "r", "Yes"), headers=headers)
    assert shared.feedback() == {first: "Yes"}


@with_and_without_id
def test_of_several_tries_the_one_in_the_history_gets_the_feedback(shared, headers):
    _, kept, _ = (shared.chat(history("q"), reply, headers) for reply in ("r1", "r2", "r3"))
    shared.chat(history("q", "r2", "Better"), headers=headers)
    assert shared.feedback() == {kept: "Better"}


@with_and_without_id
def test_of_tries_with_the_same_reply_the_last_gets_the_feedback_once(shared, headers):
    first, _ = converse(shared, "q1", "r1", "q2", "r2", headers=headers)
    retry = shared.chat(history("q1", "r1", "q2"), "r2", headers)
    for _ in range(2):
        shared.chat(history("q1", "r1", "q2", "r2", "q3"), headers=headers)
    assert shared.feedback() == {first: "q2", retry: "q3"}


@with_and_without_id
def test_the_same_short_reply_at_different_points(shared, headers):
    ids = converse(shared, "go", "OK", "go", "OK", "stop", "OK", headers=headers)
    shared.chat(history("go", "OK", "a branch"), "OK", headers)
    assert shared.feedback() == {ids[0]: "go", ids[1]: "stop"}


def test_chats_that_open_alike_are_told_apart_by_their_replies(shared):
    a, b = shared.chat(history("q"), "ra"), shared.chat(history("q"), "rb")
    shared.chat(history("q", "rb", "to b"))
    shared.chat(history("q", "ra", "to a"))
    assert shared.feedback() == {a: "to a", b: "to b"}


def test_chats_that_got_the_same_reply_are_told_apart_by_their_questions(shared):
    a, b = shared.chat(history("qa"), LONG), shared.chat(history("qb"), LONG)
    shared.chat(history("qc", LONG, "to neither"))
    shared.chat(history("qa", LONG, "to a"))
    shared.chat(history("qb", LONG, "to b"))
    assert shared.feedback() == {a: "to a", b: "to b"}


@pytest.mark.parametrize("fields", [{}, {"prompt_cache_key": "one for the whole app"}])
def test_twins_are_ambiguous_until_they_part(shared, fields):
    for _ in range(2):
        shared.chat(history("q"), "r", **fields)
    second = shared.chat(history("q", "r", "No"), "Sorry", **fields)
    assert (shared.turn(second).link, shared.feedback()) == (Link.AMBIGUOUS, {})
    shared.chat(history("q", "r", "No", "Sorry", "Thanks"), **fields)
    assert shared.feedback() == {second: "Thanks"}
    assert shared.status()["links"]["ambiguous"]


def test_twins_with_ids_are_not_ambiguous(shared):
    a, _ = (shared.chat(history("q"), "r", session_id=name) for name in "ab")
    shared.chat(history("q", "r", "No"), session_id="a")
    assert shared.feedback() == {a: "No"}


def test_an_expired_twin_does_not_pass_its_feedback_on(shared):
    early = shared.turn(shared.chat(history("q"), "r"))
    shared.chat(history("q"), "r")
    shared.store.ledger.execute("UPDATE sessions SET last_seen = 0 WHERE session_id = ?", early.session_id)
    shared.store.sessions.expire(1800)
    shared.chat(history("q", "r", "No"))
    assert shared.feedback() == {}


def test_twins_that_called_a_tool_are_told_apart_by_the_call_id(shared, engine):
    engine.say(call_text("a"), call_text("a"))
    first, _ = (shared.post(history("q"), tools=TOOLS).json() for _ in range(2))
    shared.chat([user("q"), first["choices"][0]["message"], {"role": "tool", "content": "x"}], tools=TOOLS)
    assert shared.feedback() == {first["id"]: "x"}


def test_a_cache_key_that_changes_falls_back_on_the_history(shared):
    first = shared.chat(history("q"), "r", prompt_cache_key="k1")
    shared.chat(history("q", "r", "No"), prompt_cache_key="k2")
    assert shared.feedback() == {first: "No"}


@with_and_without_id
def test_what_clients_rewrite_changes_nothing(shared, headers):
    written = '{"name": "read", "arguments": {"path": "é", "n": 1.0}}'
    reply = f"<think>\nHm.\n</think>\n\n Look. \n<tool_call>\n{written}\n</tool_call>"
    first = shared.chat([system("Monday"), user("a"), user("b")], reply, headers, tools=TOOLS)
    call = {"id": "call0", "function": {"name": "read", "arguments": '{"n":1,"path":"\\u00e9"}'}}
    results = [{"role": "tool", "content": text, "tool_call_id": "call0"} for text in ("one", "two")]
    merged = user([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}])
    messages = [
        system("Tuesday"),
        merged,
        assistant("Look.") | {"tool_calls": [call]},
        *results,
        system("Note"),
    ]
    shared.chat(messages, headers=headers, tools=TOOLS)
    assert shared.next_state(first) == NextState("tool", "one\n\ntwo")


@with_and_without_id
def test_a_truncated_history(shared, headers):
    *_, last = converse(shared, "q1", "r1", "q2", "r2", headers=headers)
    after = shared.chat(history("q2", "r2", "q3"), LONG, headers)
    shared.chat([assistant(LONG), user("q4")], headers=headers)
    assert shared.feedback().items() >= {last: "q3", after: "q4"}.items()


@with_and_without_id
def test_an_edited_earlier_message(shared, headers):
    *_, last = converse(shared, "q1", "r1", "q2", "r2", headers=headers)
    shared.chat(history("q1, edited", "r1", "q2", "r2", "q3"), headers=headers)
    assert shared.feedback()[last] == "q3"


def test_a_common_exchange_in_an_unknown_chat_links_to_nothing(shared):
    *_, last = converse(shared, "q1", "r1", "Thanks", "Welcome")
    shared.chat(history("other", "unknown", "Thanks", "Welcome", "No"))
    shared.chat([assistant("Welcome"), user("No")])
    assert last not in shared.feedback()


def test_with_an_id_the_question_may_be_rewritten(shared):
    first = shared.chat(history("Retrieved: ...\nq"), "r", NAMED)
    shared.chat(history("q", "r", "No"), headers=NAMED)
    assert shared.feedback() == {first: "No"}


def test_an_answer_to_a_side_turn_does_not_go_to_a_main_turn_that_said_the_same(shared):
    shared.chat(history("q1"), "OK", NAMED)
    shared.chat(history("q1", "OK", "aside"), "OK", NAMED, turn_type="side")
    shared.chat(history("q1", "OK", "aside", "OK", "No"), headers=NAMED)
    assert shared.feedback() == {}


def test_a_retry_is_not_feedback_on_its_own_first_try(shared):
    for _ in range(2):
        shared.chat(history("q1", "OK", "q2"), "OK", NAMED)
    assert shared.feedback() == {}


def test_a_short_reply_with_nothing_before_it_is_ambiguous_if_it_was_given_twice(shared):
    first, _ = converse(shared, "q1", "OK", "q2", "OK", headers=NAMED)
    turn = shared.turn(shared.chat([assistant("OK"), user("No")], headers=NAMED))
    assert (turn.session_id, turn.link, shared.feedback()) == ("s", Link.AMBIGUOUS, {first: "q2"})


@pytest.mark.parametrize("named", [True, False])
def test_random_retries_and_branches_over_few_words_never_link_across_chats(shared, named):
    chance = random.Random(5)
    chats = [[] for _ in range(6)]
    served = {}
    linked = 0
    for _ in range(150):
        number = chance.randrange(len(chats))
        texts = chats[number]
        if chance.random() < 0.3:
            del texts[2 * chance.randrange(len(texts) // 2 + 1) :]
        before, question, reply = tuple(texts), chance.choice("abc"), chance.choice("XYZ")
        texts += [question, reply]
        turn_id = shared.chat(history(*texts[:-1]), reply, {"X-Session-Id": str(number)} if named else {})
        served[turn_id] = number, tuple(texts)
        parent_id = shared.turn(turn_id).parent_id
        if parent_id or (named and before):
            assert served[parent_id] == (number, before)
            linked += 1
    assert linked > 50


@with_and_without_id
@pytest.mark.parametrize("kept", [("q1", "r1", "q2", "r2"), ("q2", "r2")], ids=["whole", "truncated"])
def test_a_correction_counts_long_after_the_session_has_expired(shared, headers, kept):
    *_, last = converse(shared, "q1", "r1", "q2", "r2", headers=headers)
    shared.store.sessions.expire(idle_s=0)
    session_id = shared.sealed(last).turn.session_id

    going_on = shared.turn(shared.chat(history(*kept, "No lists."), headers=headers))
    assert (going_on.session_id, going_on.parent_id, shared.feedback()[last]) == (
        session_id,
        last,
        "No lists.",
    )
    shared.store.turns.record_verdict(last, Verdict(-1.0, hints=("No lists.",)))
    assert shared.sealed(last).next_state.text == "No lists."
    assert last in [judged.turn.turn_id for judged in shared.store.turns.ready(10**6)]


def test_a_live_chat_comes_before_an_old_one_that_began_alike(shared):
    shared.chat(history("Hi"), "Hello!")
    shared.store.sessions.expire(idle_s=0)
    live = shared.chat(history("Hi"), "Hello!")
    shared.chat(history("Hi", "Hello!", "Be formal."))
    assert shared.feedback() == {live: "Be formal."}


def test_chats_that_share_a_cache_key_are_sessions_of_their_own(shared):
    key = {"prompt_cache_key": "the app"}
    firsts = [shared.chat(history(question), "r", **key) for question in "ab"]
    seconds = [shared.chat(history(question, "r", "More"), **key) for question in "ab"]

    a, b = (shared.turn(turn_id).session_id for turn_id in firsts)
    assert a == "the app" != b
    assert [shared.turn(turn_id).session_id for turn_id in seconds] == [a, b]
    assert shared.http.delete("/api/sessions/the%20app").json()["turns"] == 2
    assert shared.store.sessions.get(b).turns == 2


def test_a_first_reply_that_is_tried_again_under_a_cache_key_is_one_chat(shared):
    ids = [shared.chat(history("q"), reply, prompt_cache_key="chat-1") for reply in ("r1", "r2")]
    ids.append(shared.chat(history("q", "r2", "More"), prompt_cache_key="chat-1"))
    assert {shared.turn(turn_id).session_id for turn_id in ids} == {"chat-1"}

    latest = shared.chat(history("another chat"), prompt_cache_key="chat-1")
    assert shared.http.post("/v1/feedback", json={"session_id": "chat-1", "score": 1}).json()["id"] == latest


@pytest.mark.parametrize(
    ("headers", "other"), [(NAMED, "Delete it"), ({}, "Email Bob")], ids=["named", "twin"]
)
def test_a_late_retry_is_no_feedback_on_an_old_reply_that_looks_alike(shared, headers, other):
    old = shared.chat(history(other), "Done.", headers)
    shared.store.sessions.expire(idle_s=0)
    converse(shared, "Email Bob", "Done.", "Be polite", "Sorry.", headers=headers)
    shared.store.sessions.expire(idle_s=0)

    shared.chat(history("Email Bob", "Done.", "Be polite"), headers=headers)
    assert old not in shared.feedback()
