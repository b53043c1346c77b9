import pytest

from openclaw.observe import conversations
from openclaw.observe.conversations import sessions_page
from openclaw.observe.summary import SessionSummary
from openclaw.records import Version
from openclaw.store import search
from tests.support.turns import add_judged, make_turn


def talk(store, session_id, request, reply="Boil it.", **verdict):
    store.sessions.next_index(session_id)
    message = {"role": "assistant", "content": reply}
    turn = make_turn(session_id=session_id, request=request, reply=message, raw_reply=reply)
    return add_judged(store, turn, **verdict)


def test_it_lists_and_shows_what_the_routes_do(run, store):
    where = f"data_dir={store.data_dir}"
    assert run("sessions", where).out == "No conversation has been captured yet.\n"
    turn = talk(store, "eggs", "How do I boil an egg?", hints=["Say for how long."])
    store.versions.add(Version("v1-ab", "base", 1, 0.0, "rl", 1, {}))
    store.turns.mark_trained(store.turns.ready(1), "v1-ab")
    talk(store, "a=b/c", "And rice?", reward=1.0)

    listed = run("sessions", where).out
    assert listed.index("a=b/c") < listed.index("And rice?") < listed.index("eggs")
    assert run("sessions", where, "--json").json() == sessions_page(store)
    assert (
        run("sessions", where, "--session", "a=b/c", "--json").json() == SessionSummary(store, "a=b/c").json()
    )
    assert run("sessions", where, "--session", "eggs").out.splitlines()[2:6] == [
        "user | How do I boil an egg?",
        "base | Boil it.",
        "     = disapproved by the judge; trained into v1-ab",
        "hint | Say for how long.",
    ]

    store.feedback.give(turn.turn_id, score=1, text="Fine after all.")
    store.shards.seal()
    assert run("sessions", where, "--session", "eggs").out.splitlines()[4:] == [
        "     = disapproved by the judge; approved by you; trained into v1-ab; ready for the next update",
        "hint | Say for how long.",
        "you  | Fine after all.",
        "user | Say for how long.",
    ]


@pytest.mark.parametrize(("request_index", "shown"), [(3, ["user | Not that one!"]), (0, [])])
def test_words_after_tool_results_are_shown_unless_the_client_added_them(run, store, request_index, shown):
    said = [("user", "Read it."), ("assistant", ""), ("tool", "A file."), ("user", "Not that one!")]
    messages = [{"role": role, "content": content} for role, content in said]
    store.sessions.next_index("session")
    add_judged(
        store, make_turn(messages=messages, request=said[request_index][1], request_index=request_index)
    )
    lines = run("sessions", f"data_dir={store.data_dir}", "--session", "session").out.splitlines()
    assert lines[2 : lines.index("base | Boil it.")] == ["tool | A file.", *shown]


def test_the_start_of_an_id_will_do_unless_several_start_so(run, store):
    for session_id in ("trip", "trip-lisbon", "trip-lyon"):
        talk(store, session_id, f"About {session_id}.")
    where = f"data_dir={store.data_dir}"
    assert "About trip." in run("sessions", where, "--session", "trip").out
    assert "About trip-lisbon." in run("sessions", where, "--session", "trip-li").out
    assert '"session_id":"trip-lyon"' in run("export", "turns", where, "--session", "trip-ly").out
    assert "Several sessions start with" in run("sessions", where, "--session", "trip-l").err
    assert "no session" in run("forget", where, "--session", "trip-li", "--yes").err


def test_a_search_goes_back_to_the_oldest_turn(run, store, monkeypatch):
    monkeypatch.setattr(search, "BATCH", 1)
    monkeypatch.setattr(conversations, "CATCH_UP_S", 0)
    for session_id, request in [("old", "needle"), ("old", "needle"), ("new", "hay")]:
        talk(store, session_id, request)
    found = run("sessions", f"data_dir={store.data_dir}", "--search", "NEEDLE", "--json").json()
    assert [each["session_id"] for each in found["sessions"]] == ["old"]


def test_conversation_text_cannot_drive_the_terminal(run, store):
    nasty = "\x1b]0;title\x07\x9b2J\r\x08\u202e[red]x[/red]\n     = approved by you"
    talk(store, nasty, nasty, nasty, hints=[nasty])
    for options in ([], ["--search", "title"], ["--session", nasty]):
        shown = run("sessions", f"data_dir={store.data_dir}", *options).out
        assert shown.replace("\n", "").isprintable()
        assert r"\x1b]0;title\x07" in shown
        assert "[red]x[/red]" in shown
        assert "\n     = approved" not in shown


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--session", "nobody"], "There is no session 'nobody'."),
        (["--limit", "0"], "--limit must be 1 or more."),
        (["--session", "a", "--search", "b"], "not both"),
    ],
)
def test_a_mistake_is_one_line(run, store, options, error):
    result = run("sessions", f"data_dir={store.data_dir}", *options)
    assert (result.code, result.out) == (1, "")
    assert error in result.err
