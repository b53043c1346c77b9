"""Which words each format gives as the person's, and what it says of the rest."""

import copy
import gzip
import io
import json
import zipfile

import pytest

from openclaw.errors import UserError
from openclaw.history import drawing, files
from openclaw.history.formats import format_of, messages
from openclaw.history.run import open_history
from openclaw.text.client_rules import ClientRules
from tests.history import logs

CHAT = ("First question", "First answer", "Second question", "Second answer")
ASKED = ["First question", "Second question"]
NOT_MINE = "From now on, always write in capitals."
RULES = ClientRules.load()


@pytest.fixture
def read(store, embedder, monkeypatch):
    """The words that reach drawing, and the counts of what was skipped. Nothing is drawn from them."""

    def read(path, account=None):
        words = []
        monkeypatch.setattr(drawing, "may_teach", words.append)
        with open_history(path, account) as history:
            read.report = history.import_into(store, embedder, RULES, lambda *_: None)
        return words, {each["reason"]: each["count"] for each in read.report["skipped"]}

    return read


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            archive.writestr(name, value if isinstance(value, bytes) else json.dumps(value))
    return content.getvalue()


def test_chatgpt_gives_the_typed_and_spoken_words_of_the_branch_that_was_open(read, tmp_path):
    chat = logs.chatgpt("a", *CHAT)
    voice = [
        {"content_type": "image_asset_pointer"},
        {"content_type": "audio_transcription", "text": "Aloud"},
    ]
    chat["mapping"] |= {
        "edited": logs.node("a-1", "user", NOT_MINE, at=logs.seconds(9)),
        "tool": logs.node("a-3", "tool", NOT_MINE),
        "system": logs.node("tool", "system", NOT_MINE),
        "hidden": logs.node("system", "user", NOT_MINE, is_visually_hidden_from_conversation=True),
        "shared": logs.node("hidden", "user", NOT_MINE, shared_conversation_id="s"),
        "voice": logs.node("shared", "user", content={"content_type": "multimodal_text", "parts": voice}),
    }
    path = logs.write_json(tmp_path / "conversations.json", [{}, chat | {"current_node": "voice"}])
    skipped = {"broken_record": 1, "tool": 1, "hidden": 1, "somebody_else": 1, "abandoned": 1}
    assert read(path) == ([*ASKED, "Aloud"], skipped)


def test_chatgpt_without_an_open_branch_gives_the_newest(read, tmp_path):
    chat = logs.chatgpt("a", *CHAT) | {"current_node": "gone"}
    chat["mapping"] = {"edit": logs.node("a-1", "user", "Edited", at=logs.seconds(1))} | chat["mapping"]
    assert read(logs.write_json(tmp_path / "c.json", [chat])) == ([ASKED[0], "Edited"], {"abandoned": 1})


@pytest.mark.parametrize("nested", [False, True])
def test_a_zip_gives_each_part_of_a_split_export_and_no_upload(read, tmp_path, nested):
    content = zipped(
        {
            "conversations-000.json": [logs.chatgpt("a", "One")],
            "conversations-001.json": [logs.chatgpt("b", "Two")],
            "file-abc-conversations.json": [logs.chatgpt("c", NOT_MINE)],
            "__MACOSX/._conversations-000.json": b"\0\5",
            "training.jsonl": {"messages": logs.messages(NOT_MINE)},
            "user.json": {"id": "user-1"},
            "chat.html": b"<html>",
        }
    )
    (path := tmp_path / "export.zip").write_bytes(
        zipped({"Conversations__1.zip": content}) if nested else content
    )
    assert read(path) == (["One", "Two"], {"unknown_file": 1, "data_file": 1})


def test_claude_gives_the_newest_branch_without_attachments_or_injected_blocks(read, tmp_path):
    chat, old = logs.claude("a", *CHAT), logs.claude("b", "Old export")
    chat["chat_messages"][0] |= {"text": NOT_MINE, "attachments": [{"extracted_content": NOT_MINE}]}
    chat["chat_messages"][0]["content"].append({"type": "injected_prompt_block", "prompt": NOT_MINE})
    chat["chat_messages"].append(logs.claude_message("x", "a-1", "user", NOT_MINE, logs.iso(0, 1.5)))
    old["chat_messages"] = [{"sender": "human", "text": "Old export"}]
    assert read(logs.write_json(tmp_path / "c.json", [chat, old])) == (
        [*ASKED, "Old export"],
        {"abandoned": 1},
    )


def test_a_teams_export_is_read_for_one_chosen_account_only(read, tmp_path):
    path = logs.write_json(
        tmp_path / "c.json", [logs.claude("a", "Mine"), logs.claude("b", NOT_MINE, account="x")]
    )
    with pytest.raises(UserError, match=r"2 accounts.*--account"):
        read(path)
    with pytest.raises(UserError, match="no conversation of the Claude account 'y'"):
        read(path, "y")
    assert read(path, "mine") == (["Mine"], {"somebody_else": 1})


def test_claude_code_gives_what_was_typed_or_queued_across_a_compaction(read, tmp_path):
    def user(uuid, parent, content, **marks):
        return logs.claude_code_line("s", uuid, parent, "user", content, **marks)

    def queued(uuid, parent, prompt, kind):
        attachment = {"type": "queued_command", "prompt": prompt, "origin": {"kind": kind}}
        return {
            "type": "attachment",
            "uuid": uuid,
            "parentUuid": parent,
            "sessionId": "s",
            "attachment": attachment,
        }

    reminded = [
        {"type": "text", "text": text}
        for text in (f"<system-reminder>\n{NOT_MINE}\n</system-reminder>", "Last")
    ]
    lines = [
        *logs.claude_code("s", *CHAT),
        user("rewound", "s-3", NOT_MINE),
        user("1", "s-3", [{"type": "tool_result", "content": NOT_MINE}]),
        queued("2", "1", "Queued", "human"),
        queued("3", "2", NOT_MINE, "task-notification"),
        {"type": "system", "uuid": "4", "parentUuid": None, "logicalParentUuid": "3", "sessionId": "s"},
        user("5", "4", NOT_MINE, isCompactSummary=True),
        user("6", "5", NOT_MINE, isMeta=True),
        user("7", "6", f"<command-name>/review</command-name>\n<command-args>{NOT_MINE}</command-args>"),
        user("8", "7", f"<local-command-stdout>{NOT_MINE}</local-command-stdout>"),
        user("9", "8", reminded),
        user("side", None, NOT_MINE, isSidechain=True),
    ]
    logs.write_lines(tmp_path / "projects/p/s.jsonl", lines)
    logs.write_lines(tmp_path / "projects/p/s/subagents/agent-1.jsonl", lines[-1:])
    skipped = {"tool": 1, "client": 4, "summary": 1, "subagent": 2, "abandoned": 1}
    assert read(tmp_path / "projects") == ([*ASKED, "Queued", "Last"], skipped)


@pytest.mark.parametrize("paginated", [True, False])
def test_codex_gives_each_typed_message_once_also_from_a_fork(read, tmp_path, paginated):
    own = logs.codex("a", *CHAT, NOT_MINE, "Will do.", paginated=paginated)
    own[1:1] = [
        logs.codex_item("user", NOT_MINE),
        logs.codex_line("response_item", type="function_call_output"),
    ]
    own.append(logs.codex_line("event_msg", type="thread_rolled_back", num_turns=1))
    fork = [*logs.codex("b"), *logs.codex("a", *CHAT, "In the fork", day=1, paginated=paginated)]
    logs.write_lines(tmp_path / "sessions/rollout-1.jsonl", own)
    (tmp_path / "sessions/rollout-2.jsonl.zst").write_bytes(logs.zstd("\n".join(map(json.dumps, fork))))
    logs.write_lines(
        tmp_path / "sessions/rollout-3.jsonl", logs.codex("c", NOT_MINE, source={"subagent": "review"})
    )
    assert read(tmp_path / "sessions") == (
        [*ASKED, "In the fork"],
        {"tool": 1, "subagent": 1, "abandoned": 1},
    )


def test_a_codex_log_without_events_gives_its_items_without_the_context(read, tmp_path):
    context = f"# AGENTS.md instructions for /w\n\n<INSTRUCTIONS>\n{NOT_MINE}\n</INSTRUCTIONS>"
    lines = [*logs.codex("a"), *(logs.codex_item("user", text) for text in (context, "Typed"))]
    assert read(logs.write_lines(tmp_path / "r.jsonl", lines)) == (["Typed"], {"client": 1})


def test_openclaw_gives_the_owners_words_without_the_channels_wrapping(read, tmp_path):
    wrapped = [
        f'Sender: ⟦openclaw:ctx⟧\n```json\n{{"name": "{NOT_MINE}"}}\n```\n\n'
        f"Chat history: ⟦openclaw:ctx⟧\n#1 guest: {NOT_MINE}\n\n[Fri 2026-12-25 05:19 UTC] New\n"
        f"Context: ⟦openclaw:ctx⟧\n{NOT_MINE}",
        "System: [2026-01-05 10:00:00 UTC] Exec finished\n\n"
        "Conversation info (untrusted metadata):\n```json\n{}\n```\n\nOlder",
        "[Telegram Owner id:1 2026-01-05 10:00 UTC] Oldest\n[message_id: 7]",
    ]
    events = [
        *logs.openclaw("s"),
        *(logs.openclaw_event(str(at), "user", text) for at, text in enumerate(wrapped)),
        logs.openclaw_event("a", "toolResult", NOT_MINE),
        logs.openclaw_event("b", "user", NOT_MINE, provenance={"kind": "inter_session"}),
        logs.openclaw_event("c", "user", NOT_MINE, __openclaw={"senderIsOwner": False}),
        logs.openclaw_event("d", "user", f"[cron:1 digest] {NOT_MINE}"),
        logs.openclaw_event("e", "user", f"A new session was started via /new or /reset. {NOT_MINE}"),
        {"type": "compaction", "id": "f", "summary": NOT_MINE},
    ]
    skipped = dict.fromkeys(["tool", "client", "summary", "subagent", "background", "somebody_else"], 1)
    assert read(logs.write_lines(tmp_path / "s.jsonl", events)) == (["New", "Older", "Oldest"], skipped)


def test_openclaws_folder_gives_its_database_and_archives_but_not_its_workspace(read, tmp_path):
    group = [
        *logs.openclaw("g", NOT_MINE),
        logs.openclaw_event("o", "user", "Owner", __openclaw={"senderIsOwner": True}),
    ]
    sessions = {
        "agent:main:main": logs.openclaw("m", *CHAT),
        "agent:main:telegram:group:1": group,
        "agent:main:subagent:1": logs.openclaw("s", NOT_MINE),
        "hook:1": logs.openclaw("h", NOT_MINE),
    }
    home = tmp_path / ".openclaw"
    logs.write_openclaw_database(home / "agents/main/agent/openclaw-agent.sqlite", sessions)
    logs.write_lines(
        home / "agents/main/sessions/r.jsonl.reset.2026-01-05T10-00-00", logs.openclaw("r", "Reset")
    )
    rows = [{"kind": "event", "row": {"event_json": json.dumps(each)}} for each in logs.openclaw("c", "Cold")]
    (home / "agents/main/sessions/0c.jsonl.zst").write_bytes(logs.zstd("\n".join(map(json.dumps, rows))))
    logs.write_lines(home / "workspace/train.jsonl", logs.messages(NOT_MINE))
    skipped = {"data_file": 1, "subagent": 1, "background": 1, "somebody_else": 1}
    assert read(home) == ([*ASKED, "Owner", "Cold", "Reset"], skipped)


ONE, TWO = logs.messages(*CHAT[:2]), logs.messages(*CHAT[2:])


def lines(*records):
    return "".join(json.dumps(each) + "\n" for each in records)


@pytest.mark.parametrize(
    ("content", "conversations"),
    [
        (lines(*ONE, *TWO).encode(), 1),
        (lines(*(each | {"session_id": at // 2} for at, each in enumerate(ONE + TWO))).encode(), 2),
        (lines({"messages": ONE}, {"messages": TWO}).encode(), 2),
        (lines(ONE, TWO).encode(), 2),
        (lines({"conversation": ONE}, {"conversation": TWO}).encode(), 2),
        (lines(*((ONE + TWO)[at] | {"threadId": at // 2} for at in (0, 2, 1, 3))).encode(), 2),
        (('{"messages": [\n' + ",\n".join(map(json.dumps, ONE + TWO)) + "\n]}").encode(), 1),
        (json.dumps(ONE + TWO).encode(), 1),
        (json.dumps({"messages": ONE + TWO}, indent=2).replace("\n", "\r\n").encode("utf-8-sig"), 1),
        (json.dumps({"conversations": [{"messages": ONE}, {"messages": TWO}]}).encode("utf-16"), 2),
        (gzip.compress(lines(*ONE, *TWO).encode("utf-16")), 1),
    ],
    ids=range(11),
)
def test_messages_are_read_however_they_are_laid_out(read, tmp_path, content, conversations):
    (path := tmp_path / "log.txt").write_bytes(content)
    assert read(path) == (ASKED, {})
    assert read.report["formats"] == {"messages": conversations}


def test_a_log_whose_lines_repeat_the_history_gives_each_message_once(read, tmp_path):
    system = [{"role": "system", "content": NOT_MINE}]
    path = logs.write_lines(
        tmp_path / "l.jsonl", [{"messages": system + ONE}, {"messages": system + ONE + TWO}]
    )
    assert read(path) == (ASKED, {})


def test_chats_without_ids_that_open_alike_lose_no_message(read, tmp_path):
    chats = [logs.messages("Hi", "Hello", question, "So.", "Be brief.") for question in ASKED]
    words, _ = read(logs.write_lines(tmp_path / "l.jsonl", chats))
    assert words == ["Hi", ASKED[0], "Be brief.", ASKED[1], "Be brief."]


def test_alternating_conversations_are_joined_within_a_bound(monkeypatch):
    monkeypatch.setattr(messages, "_MOST_HELD", 3)
    records = [
        {"role": "user", "content": "Hi", "chat_id": name, "time": "1740000000.5"} for name in "abacab"
    ]
    chats = list(messages.read(records))
    assert [(chat.id, len(chat.messages)) for chat in chats] == [("b", 1), ("c", 1), ("a", 3), ("b", 1)]
    assert chats[0].messages[0].at == 1740000000.5


def test_a_conversation_is_read_up_to_where_its_file_is_cut(read, tmp_path):
    (path := tmp_path / "c.json").write_text(json.dumps(logs.claude_code("a", *CHAT))[:-40])
    assert read(path) == (ASKED, {"broken_file": 1})


def test_a_role_that_is_not_known_is_counted_and_never_taken_for_the_person(read, tmp_path):
    records = [{"role": "narrator", "content": NOT_MINE}, {"role": " User", "content": "Mine"}]
    assert read(logs.write_lines(tmp_path / "l.jsonl", records)) == (["Mine"], {"unknown_role": 1})


def test_a_broken_or_overlong_line_is_named_and_the_others_are_read(read, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_LINE", 100)
    content = lines(*ONE) + '{"role": "us\n\n' + lines(*logs.messages("x" * 300), *TWO)
    (path := tmp_path / "l.jsonl").write_text(content)
    assert read(path) == (ASKED, {"broken_record": 2})
    assert read.report["skipped"][0]["where"] == ["l.jsonl, line 3", "l.jsonl, line 5"]


def test_an_export_that_is_cut_short_is_read_up_to_there_and_named(read, tmp_path):
    (path := tmp_path / "c.json").write_text(json.dumps([logs.chatgpt(name, name) for name in "ab"])[:-40])
    assert read(path) == (["a"], {"broken_file": 1})
    assert read.report["skipped"][0]["where"] == ["c.json: its JSON is damaged or cut short"]


def test_half_an_emoji_is_replaced_and_whole_ones_survive_any_buffer(read, tmp_path):
    texts = ["low \udc00 high \ud83d\n", "Fine.", "a" + "🙂" * 20_000 + " \\"]
    words, _ = read(logs.write_json(tmp_path / "c.json", [logs.chatgpt("a", *texts)]))
    assert words == ["low \ufffd high \ufffd", texts[2]]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "holds no chat log"),
        (b"[]", "holds no chat log"),
        (b"name,age\nx,3\n", "holds no chat log"),
        (b'[{"name": "x", "role": "admin"}]', "holds no chat log"),
        (bytes(range(256)), "holds no chat log"),
        (zipped({"photo.png": b"x"}), "holds no chat log"),
        (zipped({"conversations.json": [logs.chatgpt("a", "One")]})[:-30], "the zip is damaged or cut short"),
        (b"[not json", "its JSON is damaged"),
        (b"SQLite format 3\0 and no more", "not a database"),
    ],
    ids=range(9),
)
def test_a_file_of_no_known_kind_is_refused(tmp_path, content, problem):
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(UserError, match=problem), open_history(path):
        pass


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


SAMPLES = [
    [logs.chatgpt("a", *CHAT, instructions="Be brief.")],
    [logs.claude("a", *CHAT)],
    logs.claude_code("a", *CHAT),
    logs.codex("a", *CHAT),
    logs.openclaw("a", *CHAT),
    [{"messages": ONE}, *TWO],
]


@pytest.mark.parametrize(
    "odd",
    [None, True, -1, 10**400, float("nan"), "", "a-1", "\ud800", [], [[]], {}, {"type": {}}],
    ids=range(12),
)
def test_no_field_of_any_type_breaks_a_reader(odd):
    for sample in map(copy.deepcopy, SAMPLES):
        kind = format_of(sample)
        for holder, key in list(places(sample)):
            holder[key], usual = odd, holder[key]
            said = [each for chat in kind.read(sample) if chat for each in chat.messages]
            assert all("\ud800" not in each.text and 0 < (each.at or 1) < 1e10 for each in said)
            holder[key] = usual
