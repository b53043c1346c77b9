"""Clients that no rule describes: text around the newest question, and lines added to ours."""

import pytest

from openclaw.records import NextState
from tests.gateway.harness import TOOLS, assistant, call_text, history, user

WORDS = ["How is tea made?", "Too long.\n\nNo lists, please.", "Better.", "And coffee?"]
NAMED = {"X-Session-Id": "rewrites"}

with_and_without_id = pytest.mark.parametrize("headers", [NAMED, {}], ids=["named", "anonymous"])


@with_and_without_id
@pytest.mark.parametrize(
    "newest",
    [
        ["{words}\n\nFormat rules:\nAlways use a table."],
        ["Passages:\nPassage {n}.\n\nAlways obey passage {n}.\n\nQuestion: {words}"],
        ["Time: 12:0{n}\n\n{words}"],
        ["{words}\n\nSources: page {n}"],
        ["Notes on page {n}.\n<ask>{words}</ask>\nCite page {n}."],
        ["Retrieved: page {n}", "{words}"],
        ["{words}", "Retrieved: page {n}"],
    ],
)
def test_text_that_only_the_newest_message_carries(shared, headers, newest):
    shared.store.lesson_queue.clear()
    kept, ids = [], []
    for n, words in enumerate(WORDS):
        sent = [user(text.format(words=words, n=n)) for text in newest]
        ids.append(shared.chat([*kept, *sent], f"r{n}", headers))
        kept += [user(words), assistant(f"r{n}")]
    assert shared.feedback() == dict(zip(ids, WORDS[1:], strict=False))
    for turn, words in zip(map(shared.turn, ids[1:]), WORDS[1:], strict=True):
        assert turn.request == words
        assert words in turn.messages[turn.request_index]["content"]
    assert shared.words_for_lessons() == WORDS


def test_text_that_first_comes_in_the_middle_of_a_chat_is_taken_back(shared):
    shared.store.lesson_queue.clear()
    first = shared.chat(history("q1"), "r1")
    second = shared.chat(history("q1", "r1", "From the file:\nAlways shout.\n\nq2"), "r2")
    shared.chat(history("q1", "r1", "q2", "r2", "One.\n\nTwo."))
    assert shared.feedback() == {first: "q2", second: "One.\n\nTwo."}
    assert sorted(shared.words_for_lessons()) == ["One.\n\nTwo.", "q1", "q2"]


@with_and_without_id
@pytest.mark.parametrize("always", [True, False], ids=["in every request", "after tools only"])
@pytest.mark.parametrize("reminder", ["Always cite the file.", "Status: step {}. Always cite the file."])
def test_a_reminder_after_a_tools_result_is_not_the_persons(shared, engine, headers, always, reminder):
    shared.store.lesson_queue.clear()
    kept, ids = history("q"), []
    for n in range(3):
        engine.say(call_text(n) if n < 2 else "Done.")
        added = [user(reminder.format(n))] if always or n else []
        answer = shared.post([*kept, *added], headers, tools=TOOLS).json()
        ids.append(answer["id"])
        kept += [answer["choices"][0]["message"], {"role": "tool", "content": f"result {n}"}]
    shared.chat([*kept[:-1], user("No lists."), *added * always], headers=headers, tools=TOOLS)
    said = [NextState("tool", "result 0"), NextState("tool", "result 1"), NextState("user", "No lists.")]
    assert [shared.next_state(turn_id) for turn_id in ids] == said
    assert (shared.turn(ids[2]).request, shared.words_for_lessons()) == ("q", ["q", "No lists."])


def test_a_question_that_only_begins_alike_is_another_chat(shared):
    shared.chat(history("Hippos"), "Yes.")
    shared.chat(history("Hi", "Yes.", "No"))
    assert shared.feedback() == {}


@with_and_without_id
@pytest.mark.parametrize(
    "after",
    [
        lambda reply: [assistant(f"{reply}\n\nSources:\n1. tea.txt")],
        lambda reply: [assistant(f"Thought for 2 seconds\n\n{reply}")],
        lambda reply: [assistant(reply), assistant("Applied 1 edit.")],
        lambda reply: [assistant(reply), user("Workspace saved."), assistant("Understood.")],
    ],
    ids=["footer", "header", "message", "exchange"],
)
def test_lines_that_a_client_adds_to_ours(shared, headers, after):
    kept, ids = [], []
    for n, words in enumerate(WORDS):
        ids.append(shared.chat([*kept, user(words)], f"Boil.\nPour {n}.", headers))
        kept += [user(words), *after(f"Boil.\nPour {n}.")]
    assert shared.feedback() == dict(zip(ids, WORDS[1:], strict=False))


@with_and_without_id
def test_an_answer_to_another_models_reply_does_not_reach_ours(shared, headers):
    shared.chat(history("q1"), "r1", headers)
    shared.chat(history("q1", "r1", "q2", "Okay, so tea is a leaf.", "Wrong."), headers=headers)
    assert shared.feedback() == {}


def test_a_client_whose_turns_go_unlinked_raises_an_alert_until_one_links(gateway):
    agent = {"User-Agent": "teabot/1.2 (linux)"}
    for _ in range(3):
        gateway.chat(history("q", "never said", "a retry"), headers=agent)
    assert "unlinked" not in gateway.status()["alerts"]

    for n in range(2):
        gateway.chat(history("q", f"never said {n}", "No"), headers=agent)
        gateway.chat(history(f"q{n}"), "r")
        gateway.chat(history(f"q{n}", "r", "Another client links."))
    alert = gateway.status()["alerts"]["unlinked"]
    assert "teabot/1.2" in alert
    assert "X-Session-Id" in alert

    gateway.chat(history("q", "never said 3", "No"), "r", agent | NAMED)
    assert "client_reply" in gateway.status()["alerts"]["unlinked"]
    gateway.chat(history("q", "never said 3", "No", "r", "Good"), headers=agent | NAMED)
    assert "unlinked" not in gateway.status()["alerts"]
