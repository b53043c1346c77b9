import pytest

from openclaw.observe.summary import summarize
from openclaw.records import UNJUDGED, NextState, TurnState, Verdict
from openclaw.store import Store
from openclaw.store.stored import View
from tests.support.turns import add_judged, make_turn


def capture(store, **changes):
    store.turns.capture(turn := make_turn(turn_index=store.sessions.next_index("session"), **changes))
    return turn


def test_a_session_is_read_in_commit_order_whether_sealed_or_not(store):
    trained = add_judged(store, make_turn(turn_index=store.sessions.next_index("session")))
    store.turns.mark_trained(store.turns.ready(1), "v1")
    judging, waiting = capture(store, parent_id=trained.turn_id), capture(store, request="Another thing.")
    store.turns.attach_next_state(judging.turn_id, NextState("tool", "ok"))

    read = store.sessions.turns("session")
    assert [(each.turn, each.state, each.verdict, each.version) for each in read] == [
        (trained, TurnState.TRAINED, Verdict(-1.0), "v1"),
        (judging, TurnState.JUDGING, None, None),
        (waiting, TurnState.OPEN, None, None),
    ]
    assert store.turns.stored([waiting.turn_id, "unknown", trained.turn_id]) == [read[2], read[0]]
    assert store.sessions.get("session").closed_at is None

    store.turns.override_verdict(trained.turn_id, Verdict(1.0))
    session, closed = store.sessions.read("session", closing=True)
    assert [each.verdict for each in closed] == [Verdict(1.0), None, UNJUDGED]
    assert session.closed_at is not None
    assert store.sessions.read("unknown", closing=True) == (None, [])


def test_a_closing_summary_does_not_see_the_turn_that_resumes_the_session(store, monkeypatch):
    capture(store)
    read = View.read
    monkeypatch.setattr(View, "read", lambda view: capture(store) and read(view))
    summary = summarize(store, "session", closing=True)
    assert (summary["closed_at"] is not None, len(summary["generations"])) == (True, 1)
    assert store.sessions.get("session").closed_at is None


def test_only_its_owner_can_read_the_ledger_in_a_folder_that_others_can(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    capture(store := Store(tmp_path))
    assert [path.stat().st_mode & 0o777 for path in store.data_dir.glob("ledger.sqlite*")] == [0o600] * 3


@pytest.mark.parametrize(
    ("turns", "superseded"),
    [
        ("a b<a c<b", ""),
        ("a a2 b<a2", "a"),
        ("a a2 b<a", "a2"),
        ("a b<a c<a", "b"),
        ("a b<a c<b d<c e<a", "b c d"),
        ("a b<a c<a d<b", "c"),
        ("a x b<a y<x", ""),
    ],
    ids=["straight", "retry", "first try kept", "edit", "rollback", "back to a branch", "two chats"],
)
def test_what_the_client_left_behind_is_superseded(store, turns, superseded):
    """`b<a` continues `a`, and `a2` asks what `a` asked."""
    for name, _, parent in (word.partition("<") for word in turns.split()):
        capture(store, turn_id=name, parent_id=parent or None, request=name[0])
    read = store.sessions.turns("session")
    assert [each.turn.turn_id for each in read if each.superseded] == superseded.split()
    assert [store.turns.stored([each.turn.turn_id])[0] for each in read] == read


def test_a_reply_with_a_secret_is_kept_and_never_ready(store):
    turn = add_judged(store, make_turn(raw_reply="<think>The password is hunter22.</think>Done."))
    store.turns.override_verdict(turn.turn_id, Verdict(1.0))
    store.shards.seal()
    assert (store.turns.counts().excluded, store.turns.ready(1)) == ({"secret": 1}, [])
    assert store.turns.stored([turn.turn_id])[0].turn == turn
