"""Requests in the shapes that OpenClaw sends, and profiles that users write."""

import pytest

from openclaw.errors import UserError
from openclaw.records import NextState
from openclaw.text.client_rules import ClientRules
from tests.gateway.harness import TOOLS, assistant, call_text, system, user

STAMP = "[Tue 2026-03-03 09:41 UTC] "
RUNTIME = "Runtime: agent=main | session=agent:main:main | sessionId=c7 | host=box"
CONTEXT = user(
    [
        {
            "type": "text",
            "text": "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nidle\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
        }
    ]
)
SUMMARY = (
    "The conversation history before this point was compacted into this:\n\n<summary>\nEggs.\n</summary>"
)
HEARTBEAT = user("Follow the heartbeat monitor notes. If nothing needs attention, reply NO_REPLY.")
OPENING = [system("You are an assistant."), user(f"{STAMP}Boil an egg\n\n{RUNTIME}")]
ANSWERED = [*OPENING, assistant("Seven minutes.")]
CORRECTION = user(f"{STAMP}No, soft.")


@pytest.fixture
def first(shared):
    return shared.chat([*OPENING, CONTEXT], "Seven minutes.")


def test_request_and_next_state_are_the_persons_own_words(shared, first):
    second = shared.turn(shared.chat([*ANSWERED, CORRECTION, CONTEXT]))
    assert shared.next_state(first) == NextState("user", "No, soft.")
    assert (shared.turn(first).request, shared.turn(first).request_index) == ("Boil an egg", 1)
    assert (second.request, second.request_index) == ("No, soft.", 3)
    assert "INTERNAL_CONTEXT" in second.messages[-1]["content"]


def test_tool_results_before_a_context_block_are_the_next_state(shared, engine):
    engine.say(call_text("a") + "\n" + call_text("b"))
    answer = shared.post([*OPENING, CONTEXT], tools=TOOLS).json()
    results = [{"role": "tool", "content": text} for text in ("found", "missing")]
    second = shared.chat([*OPENING, answer["choices"][0]["message"], *results, CONTEXT], tools=TOOLS)
    assert shared.next_state(answer["id"]) == NextState("tool", "found\n\nmissing")
    assert shared.turn(second).request_index == 1


@pytest.mark.parametrize("left_in_history", [[], [HEARTBEAT], [HEARTBEAT, assistant("NO_REPLY")]])
def test_a_heartbeat_does_not_consume_the_pending_turn(shared, first, left_in_history):
    shared.chat([*ANSWERED, HEARTBEAT, CONTEXT], "NO_REPLY")
    assert shared.feedback() == {}
    shared.chat([*ANSWERED, *left_in_history, CORRECTION, CONTEXT])
    assert shared.feedback() == {first: "No, soft."}


def test_an_answer_to_a_heartbeat_that_spoke_is_not_feedback(shared, first):
    shared.chat([*ANSWERED, HEARTBEAT, assistant("Your train is late."), CORRECTION])
    assert shared.feedback() == {}


@pytest.mark.parametrize("header", ["x-session-affinity", "X-Session-Id"])
def test_feedback_finds_its_turn_after_compaction(shared, header):
    first = shared.chat(OPENING, "Seven minutes.", {header: "c7:0"})
    summary = user([{"type": "text", "text": SUMMARY}, {"type": "text", "text": RUNTIME}])
    compacted = [summary, assistant("Seven minutes."), user(f"{STAMP}/compact"), CORRECTION, CONTEXT]
    second = shared.turn(shared.chat(compacted, headers={header: "c7:1"}))
    assert shared.feedback() == {first: "No, soft."}
    assert second.session_id == ("c7:1" if header == "X-Session-Id" else "c7")


def test_a_reset_is_not_feedback(shared, first):
    shared.chat([user(f"{STAMP}Something else\n\n{RUNTIME}")], headers={"x-session-affinity": "c7:1"})
    assert shared.feedback() == {}


def test_the_clients_retry_wording_is_left_out(shared, first):
    queued = user(
        f"{STAMP}[Queued user message from a previous active turn; context only.]\nNo, soft.\n\n"
        "Continue the current task from the existing transcript, and repeat nothing."
    )
    nudge = user(f"{STAMP}The previous attempt did not produce a user-visible answer. Go on.")
    retry = shared.chat([*ANSWERED, queued, nudge, CONTEXT], "Four minutes.")
    shared.chat([*ANSWERED, CORRECTION, assistant("Four minutes."), user("Good")])
    assert shared.feedback() == {first: "No, soft.", retry: "Good"}
    assert shared.turn(retry).request_index == 3


@pytest.mark.parametrize(
    ("messages", "headers"),
    [
        ([*ANSWERED, user(f"{STAMP}Pre-compaction memory flush. Save what matters."), CONTEXT], {}),
        ([user("[cron:41 daily] Say hello"), CONTEXT], {}),
        ([user("Say hello")], {"x-session-affinity": "openclaw-cron-41"}),
        ([system("You are a context summarization assistant. Be brief."), user("...")], {}),
        ([system("Generate a concise session title for this."), user("Eggs")], {}),
        ([system("Write an Activity recap for this."), user("{}")], {}),
    ],
)
def test_a_background_call_is_captured_only_if_it_is_declared_main(shared, messages, headers):
    before = shared.status()["turns"]["captured"]
    shared.chat(messages, headers=headers)
    assert shared.status()["turns"]["captured"] == before
    shared.chat(messages, headers=headers | {"X-Turn-Type": "main"})
    assert shared.status()["turns"]["captured"] == before + 1


def test_a_users_profile_adds_to_the_built_in_one(start, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "session_headers: [X-Chat]\nclient_text: ['(?s)<env>.*?</env>']\nside_user: ['^Name this']"
    )
    gateway = start(session={"client_profiles": str(path)})
    first = gateway.chat([user("q <env>1</env>")], "r", {"X-Chat": "7"})
    gateway.chat([user("q"), assistant("r"), user("Name this chat")], headers={"X-Chat": "7"})
    gateway.chat([user("q"), assistant("r"), user(f"{STAMP}No <env>2</env>")], headers={"X-Chat": "7"})
    assert (gateway.turn(first).session_id, gateway.feedback()) == ("7", {first: "No"})


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("side_users: [a]", "side_users"),
        ("side_user: ['(']", "regular expression"),
        ("session_in_prompt: [id]", "one group"),
        ("side_user: [", "Cannot read"),
        ("- a list", "top level"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(tmp_path, text, named):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=named):
        ClientRules.load([tmp_path / "mine.yaml"])
