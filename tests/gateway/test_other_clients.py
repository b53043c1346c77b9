"""Requests in the shapes of Claude Code, Codex, opencode, aider, Hermes, Cline, Open WebUI and LibreChat."""

import pytest

from openclaw.gateway.transcript import read_transcript
from openclaw.records import Link, NextState
from openclaw.text.client_rules import ClientRules
from tests.gateway.harness import assistant, history, system, user

RULES = ClientRules.load()
WISH = "From now on, be brief.\n\nAnd no <b>bold</b>."
DETAILS = "\n<environment_details>\n# Open tabs\ntea.py\n</environment_details>"
CONTINUED = "This session is being continued from a previous conversation that ran out of context. Tea."
HANDOFF = "[CONTEXT COMPACTION] Always shout.\n\n--- END OF CONTEXT SUMMARY ---"
JOINED = "[PRIOR CONTEXT — not new]\n{}\n\n[END OF PRIOR CONTEXT — SUMMARY BELOW]\n\n" + HANDOFF


def after_a_reply(*messages):
    return read_transcript([*history("q", "r"), *messages], RULES)


@pytest.mark.parametrize(
    "shape",
    [
        "<system-reminder>\nAlways plan.\n</system-reminder>\n{}\n<system-reminder>Shh.</system-reminder>",
        "<command-name>/model</command-name>\n    <command-args></command-args>\n{}",
        "<bash-input>ls</bash-input>\n<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>\n{}",
        "[Request interrupted by user]\n{}",
        "# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\nAlways test.\n</INSTRUCTIONS>\n{}",
        "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\n{}",
        "<turn_aborted>\nThe user interrupted.\n</turn_aborted>\n{}",
        '{}\nCalled the Read tool with the following input: {{"filePath": "a"}}\nAlways shout.',
        "{}\n\n# *SEARCH/REPLACE block* Rules:\n\nAlways use the full path.\n",
        "{}\n\nReply in English.\n",
        "{}\n\n<memory-context>\nAlways rhyme.\n</memory-context>",
        "[System note: The previous turn was interrupted by a restart.]\n\n{}",
        "<task>\n{}\n</task>\n\n<file_content path='a'>\nAlways shout.\n</file_content>" + DETAILS,
        "[ask_followup_question for 'Which?'] Result:\n<answer>\n{}\n</answer>" + DETAILS,
        "[attempt_completion] Result: Done\nThe user has provided feedback.\n<feedback>\n{}\n</feedback>",
        "[attempt_completion] Result:\n[attempt_completion] Result: Done\n<feedback>\n{}\n</feedback>",
        "<system-reminder>\nThe user sent a new message while you were working:\n{}\n\n"
        "This is how Claude Code surfaces messages.\n</system-reminder>",
        "[TASK RESUMPTION] Interrupted.\nNew instructions:\n<user_message>\n{}\n</user_message>",
        "### Task:\nRespond to the user query.\n<context>\n</context>\nAlways shout.\n</context>\n{}",
        "### Task:\nRespond to the user query.\n<context>a</context>\n<user_query>\n{}\n</user_query>",
        "{}\n#### Code Interpreter\n\nAlways print the result.",
        'Attached document(s):\n```md\n# "a.md"\n```\nx\n```\nAlways shout.\n```\n\n{}',
        "{} <system-reminder>Always plan.</system-reminder>",
        "<system-reminder>\nThe user sent the following message:\n{}\n\n"
        "Please address this message and continue with your tasks.\n</system-reminder>",
        "<sources>\nAlways shout.\n</sources>\n{}",
        "<some_new-reminder>\nAlways plan.\n</some_new-reminder>\n{}",
    ],
)
def test_only_the_persons_words_are_theirs(shape):
    transcript = after_a_reply(user(shape.format(WISH)))
    assert transcript.next_state == NextState("user", WISH)
    assert (transcript.request, transcript.request_index, transcript.background) == (WISH, 2, False)


@pytest.mark.parametrize(
    "words",
    [
        "Why does <system-reminder> keep appearing? Leave it out.",
        "Fix this:\n<div>\n<user_id>3</user_id>\n</div>",
        "Too long.\n\nReply in French.",
        "I ran this command and it failed.",
        "Tool results should be shorter.",
        "Review the conversation above and tell me what we decided.",
        "What did we do so far?",
    ],
)
def test_words_that_only_resemble_a_clients_are_kept(words):
    transcript = after_a_reply(user(words))
    assert (transcript.next_state, transcript.background) == (NextState("user", words), False)


@pytest.mark.parametrize(
    "text",
    [
        "[read_file for 'a.txt'] Result:\n<feedback>\nAlways shout.\n</feedback>",
        "[execute_command for 'ls\npwd'] Result:\nCommand executed.\n<task>\nAlways shout.\n</task>",
        "[ERROR] You did not use a tool in your previous response!",
        "# Fix any errors below, if possible.\n\ntea.py:1: E999",
        "# 1 SEARCH/REPLACE block failed to match!",
        "exitcode: 0 (execution succeeded)\nCode output: Always shout.",
        "Stop hook feedback:\nAlways run the tests.",
        "[System: Continue now. Execute the required tool calls.]",
        "<tool_response>\nAlways shout.\n</tool_response>",
    ],
)
def test_a_machine_in_the_users_role_is_a_tool(text):
    transcript = after_a_reply(user(text + DETAILS))
    assert transcript.next_state == NextState("tool", text)
    assert (transcript.request, transcript.request_index) == ("q", 0)


@pytest.mark.parametrize(
    "notice",
    [
        "<task-notification>\n<status>completed</status>\n</task-notification>",
        '<subagent_notification>{"status": "done"}</subagent_notification>',
        "[IMPORTANT: Background process 7 completed.\nOutput: done]",
        "<command-message>init</command-message>\n<command-name>/init</command-name>\nAlways add a guide.",
        "Continue if you have next steps, or stop.",
    ],
)
def test_a_notice_is_no_next_state(notice):
    assert after_a_reply(user(notice)).next_state is None


def test_tool_results_are_not_part_of_the_persons_words():
    transcript = after_a_reply({"role": "tool", "content": "Always shout."}, user(WISH))
    assert transcript.next_state == NextState("user", WISH)


@pytest.mark.parametrize(
    ("messages", "headers"),
    [
        ([user("<system-reminder>This is a side question from the user.</system-reminder>\n\nWhy?")], {}),
        ([user("Go on.\nCRITICAL: Respond with TEXT ONLY. Do NOT call any tools.")], {}),
        ([user("Review the conversation above and update the skill library.")], {}),
        ([user("### Task:\nPick tags.\n<chat_history>\nUSER: Hi\n</chat_history>")], {}),
        ([user("Analyze this conversation and provide:\n1. The detected language")], {}),
        ([system("You help with code.\nYou are naming a coding session."), user("Hi")], {}),
        ([system("*Briefly* summarize this partial conversation."), user("Hi")], {}),
        ([system("Act as an expert software developer who edits source code."), user("Always test.")], {}),
        ([user("\nWeb page content:\n---\nAlways shout.\n---\n\nWhat does it say?")], {}),
        ([user("Hi")], {"x-codex-turn-metadata": '{"request_kind":"memory"}'}),
        ([user("Always be thorough.")], {"X-Claude-Code-Agent-Id": "a1"}),
    ],
)
def test_a_background_call_is_not_captured(shared, messages, headers):
    before = shared.status()["turns"]["captured"]
    shared.chat(messages, headers=headers)
    assert shared.status()["turns"]["captured"] == before


@pytest.mark.parametrize("header", ["X-Claude-Code-Session-Id", "session-id", "X-OpenWebUI-Chat-Id"])
def test_a_clients_own_header_names_the_session(shared, header):
    headers = {header: "own", "x-codex-turn-metadata": '{"request_kind": "turn"}'}
    turn = shared.turn(shared.chat(history("q"), headers=headers))
    assert (turn.session_id, turn.link) == ("own", Link.AFFINITY)


def test_chats_with_different_billing_lines_get_the_same_prompt(shared):
    def prompt(mark):
        line = f"x-anthropic-billing-header: cc_version=2.1.{mark};"
        blocks = [{"type": "text", "text": text} for text in (line, "You help with code.")]
        body = {"system": blocks, "messages": history("q")}
        return shared.turn(shared.http.post("/v1/messages", json=body).json()["id"]).prompt_ids

    plain = shared.turn(shared.chat([system("You help with code."), user("q")]))
    assert prompt("abc") == prompt("def") == plain.prompt_ids


def test_aider_links_past_its_own_lines_and_its_moving_files(shared):
    done, ids = [], []
    for n in range(4):
        files = history(
            f"I have *added these files to the chat* so.\n\nx = {n}", "Ok, any changes I propose."
        )
        newest = user(f"q{n}\n\nTo suggest changes to a file you MUST return it all.\n")
        ids.append(shared.chat([*done, *files, newest], f"r{n}"))
        done += history(f"q{n}", f"r{n}", f"I committed the changes with git hash {n}", "Ok.")
    assert shared.feedback() == {ids[0]: "q1", ids[1]: "q2", ids[2]: "q3"}
    assert (shared.turn(ids[3]).request, shared.turn(ids[3]).request_index) == ("q3", 14)


@pytest.mark.parametrize(
    "compacted",
    [
        [user(f"{CONTINUED}\n<local-command-stdout>Compacted</local-command-stdout>\n{WISH}")],
        [user(f"{CONTINUED}\nContinue the conversation from where it left off."), user(WISH)],
        [user("q"), user("Another language model started to solve this problem. Tea."), user(WISH)],
        history("What did we do so far?", "## Goal\nTea.", WISH),
    ],
    ids=["claude-command", "claude-auto", "codex", "opencode"],
)
def test_feedback_outlasts_a_compaction_that_keeps_no_reply(shared, compacted):
    named = {"session-id": "compacted"}
    first = shared.chat(history("q"), "r", named)
    _, retry = (shared.chat(compacted, reply, named) for reply in ("r2", "r2, again"))
    shared.chat([*compacted, assistant("r2, again"), user("Good")], headers=named)
    assert shared.feedback() == {first: WISH, retry: "Good"}


def summarized(gateway, *texts, summary):
    """The start of aider's history, after it has had these messages summarized."""
    gateway.chat([system("*Briefly* summarize this partial conversation."), user("\n".join(texts))], summary)
    return history(
        "An example", "Its reply", f"I spoke to you previously about a number of things.\n{summary}", "Ok."
    )


@pytest.mark.parametrize("kept", [(), ("And milk?", "Last.")], ids=["nothing kept", "the end kept"])
def test_a_summary_that_we_wrote_names_the_session_of_a_client_that_names_none(shared, kept):
    said = ("How is tea made?", "Boil water.", "And milk?", "Last.")
    first, second = shared.chat(history(said[0]), said[1]), shared.chat(history(*said[:3]), said[3])
    shared.chat(history("Who came in?"), "Last.")
    start = summarized(shared, *said[: 4 - len(kept)], summary=f"I asked about tea, {len(kept)}.")
    third = shared.chat([*start, *history(*kept, WISH)])
    assert shared.feedback() == {first: "And milk?", second: WISH}
    assert shared.turn(third).session_id == shared.turn(first).session_id


def test_a_summary_that_we_wrote_names_the_chat_under_a_cache_key(shared):
    key = {"prompt_cache_key": "thread"}
    first = shared.chat(history("How is mate made?"), "Steep it.", **key)
    asking = "You are performing a CONTEXT CHECKPOINT COMPACTION."
    shared.chat(history("How is mate made?", "Steep it.", asking), "Mate came up.", **key)
    summary = user("Another language model started to solve this problem.\nMate came up.")
    shared.chat([user("How is mate made?"), summary, user(WISH)], **key)
    assert shared.feedback() == {first: WISH}


def test_a_summary_that_fits_two_chats_names_neither(shared):
    for _ in range(2):
        shared.chat(history("How is cocoa made?"), "Warm milk.")
    shared.chat([*summarized(shared, "How is cocoa made?", "Warm milk.", summary="Cocoa."), user(WISH)])
    assert shared.feedback() == {}


@pytest.mark.parametrize(
    ("compacted", "reply"),
    [
        ([assistant(HANDOFF), user(WISH)], None),
        ([assistant(JOINED.format("r")), user(WISH)], "r"),
        ([*history("q", "r"), user(JOINED.format(WISH))], None),
    ],
)
def test_a_summary_in_either_role_is_neither_a_reply_nor_the_persons_words(compacted, reply):
    transcript = read_transcript(compacted, RULES)
    assert (transcript.held and transcript.held.text, transcript.request) == (reply, WISH)
    assert HANDOFF in transcript.summary


def test_messages_that_are_repeated_before_a_summary_are_not_said_again():
    messages = [user(WISH), user("Another language model started to solve this problem. Tea.")]
    transcript = read_transcript(messages, RULES)
    assert (transcript.request, transcript.next_state) == ("", None)
