import io
import json
from datetime import datetime

import pytest

from openclaw.cli.data import parse_date
from openclaw.errors import UserError
from openclaw.records import Draft, Version
from tests.support.loop import free_port
from tests.support.turns import add_judged, make_turn, publish_lessons

NOW = datetime(2026, 3, 31, 12)
CALL = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": {"path": "é\n"}}}
TOOLS = [{"type": "function", "function": {"name": "read"}}]


@pytest.fixture
def where(store):
    """Sessions `old` and `new`, of which `old` taught the version that serves."""
    for session, created_at in [("old", 1e9), ("new", 2e9)]:
        store.sessions.next_index(session)
        reply = {"role": "assistant", "content": "", "tool_calls": [CALL]}
        add_judged(
            store,
            make_turn(session_id=session, created_at=created_at, reply=reply, tools=TOOLS),
            hints=["Hm."],
        )
    with store.versions.write("v1-a", "base"):
        pass
    store.versions.publish(Version("v1-a", "base", 1, 0.0, "rl", 1, {}), store.turns.ready(1))
    return f"data_dir={store.data_dir}"


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-01",
        " 2026/3/1 ",
        "01.03.2026",
        "1 March 2026",
        "Mar 1st, 2026",
        "2026-03",
        "2026-03-01T00:00",
    ],
)
def test_a_date_means_its_first_moment_here(text):
    assert parse_date(text, NOW) == datetime(2026, 3, 1).astimezone()


def test_other_ways_to_say_when():
    assert parse_date("30d", NOW) == parse_date("30 days ago", NOW) == datetime(2026, 3, 1, 12).astimezone()
    assert parse_date("Yesterday", NOW) == datetime(2026, 3, 30).astimezone()
    assert parse_date("1970-01-02T00:00Z", NOW).timestamp() == 86400
    for text in ("01/03/2026", "2026", "2026-02-30", "", "30m", "99999999999y"):
        with pytest.raises(UserError, match="Write it as"):
            parse_date(text, NOW)


def test_forget_names_the_versions_and_needs_no_terminal(run, store, where):
    result = run("forget", "--before", "2020-01-01", "--json", where, "judge.api_key=sesame")
    assert result.json() == {
        "sessions": 1,
        "turns": 1,
        "versions": ["v1-a"],
        "rebuilt": None,
    }
    assert "The one that serves is among them" in result.err
    assert "sesame" not in result.err
    assert (store.sessions.get("old"), store.turns.counts().captured) == (None, 1)


@pytest.mark.parametrize(
    ("flags", "typed", "left"), [([], "n\n", 2), ([], "\n", 2), ([], "y\n", 1), (["--yes"], "", 1)]
)
def test_forget_asks_on_a_terminal(run, store, where, monkeypatch, flags, typed, left):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stdin", Terminal(typed))
    result = run("forget", "--session", "old", "--json", *flags, where)
    assert (
        "1 turn in 1 session:\n  'old': 1 turn\nLogs and unfinished replays go too. Go on? [y/N]"
        in result.err
    ) == (not flags)
    assert (result.code, store.turns.counts().captured) == (left - 1, left)
    assert ("error" in result.json()) == (left == 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "either --session"),
        (["--session", "old", "--before", "now"], "either --session"),
        (["--session", "odl"], "no session 'odl'"),
        (["--session", ""], "no session ''"),
        (["--before", "soon"], "what date"),
    ],
)
def test_forget_erases_nothing_when_in_doubt(run, store, where, flags, message):
    assert message in run("forget", *flags, where).err
    assert store.turns.counts().captured == 2


@pytest.mark.parametrize("method", ["distill", "opd"])
def test_rebuilding_replays_what_is_left_from_the_base(run, store, where, monkeypatch, method):
    store.lessons.add(Draft("No lists."), store.sessions.latest_turn("new"))
    settings = where, f"train.method={method}"

    def run_replay(arguments):
        assert (arguments[-5:], store.turns.counts().captured) == (
            [
                'replay.person="default"',
                "replay.shards=[]",
                "replay.profile=null",
                "replay.start=base",
                "replay.include_withdrawn=false",
            ],
            1,
        )
        return {"version": "v1-b"}

    monkeypatch.setattr("openclaw.cli.versions.run_replay", run_replay)
    for session, left in (("old", "v1-b"), ("new", "base")):
        out = run("forget", "--session", session, "--rebuild", *settings).out
        assert f"openclaw-rl promote {left} {where}" in out


def test_forget_lists_the_lessons_that_go_and_leaves_their_removal_to_the_trainer(run, store, where):
    publish_lessons(store, store.lessons.add(Draft("No lists."), store.sessions.latest_turn("new")))
    out = run("forget", "--session", "new", where).out
    assert "'No lists.': a lesson" in out and "The trainer retrains it" in out and "replay" not in out


def test_a_suggested_command_keeps_the_data_dir_and_shows_no_secret(run, where):
    secrets = "judge.url=http://127.0.0.1:1/v1?key=SECRET", "engine.args=[--hf-token,SECRET]"
    out = run("forget", "--session", "old", where, *secrets).out
    assert out.rstrip().endswith(f"openclaw-rl replay {where}")
    assert "SECRET" not in out


def test_export_writes_what_openai_would_take(run, where, tmp_path):
    assert run("export", "turns", "all.jsonl", "--json", where).json()["turns"] == 2
    written = (tmp_path / "all.jsonl").read_text()
    assert (tmp_path / "all.jsonl").stat().st_mode & 0o777 == 0o600
    assert run("export", "turns", where).out == run("export", "turns", "-", "rl", where).out == written
    old, new = map(json.loads, written.splitlines())
    assert json.loads(run("export", "turns", "--session", "new", where).out) == new
    assert [message["role"] for message in old["messages"]] == ["user", "assistant"]
    assert json.loads(old["messages"][-1]["tool_calls"][0]["function"]["arguments"]) == {"path": "é\n"}
    assert (old["tools"], old["verdict"]["reward"], old["state"]) == (TOOLS, -1, "trained")


def test_export_overwrites_only_when_told(run, where, tmp_path):
    (file := tmp_path / "mine.jsonl").write_text("mine")
    assert "--force" in run("export", "turns", file, where).err
    assert "Cannot write" in run("export", "turns", "no/folder.jsonl", where).err
    assert "exists" in run("export", "turns", tmp_path, "--force", where).err
    assert "needs a FILE" in run("export", "turns", "--json", where).json()["error"]
    assert file.read_text() == "mine"
    assert run("export", "turns", file, "--force", where).code == 0
    assert len(file.read_text().splitlines()) == 2


def test_a_lost_ledger_stops_every_command_until_it_is_recovered(run, store, where):
    store.ledger.path.unlink()
    assert "openclaw-rl recover" in run("status", where).err

    assert "These are lost" in run("recover", where).out
    assert run("status", "--json", where).json()["turns"]["excluded"] == {"recovered": 2}
    assert run("recover", "--json", where).json()["rebuilt"] is False


def test_a_start_on_a_damaged_version_names_one_to_go_back_to(run, store, where):
    (store.versions.folder("v1-a") / "version.json").unlink()
    assert "`openclaw-rl rollback base`" in run("capture", where, f"gateway.port={free_port()}").err
