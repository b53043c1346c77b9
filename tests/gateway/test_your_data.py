"""Forgetting, retention and secrets, through a running gateway."""

import pytest

from openclaw.gateway.capture import Recorder
from openclaw.store.forgetting import forget
from tests.gateway.harness import TOOLS, assistant, call_text, user
from tests.support.traces import traces
from tests.support.waiting import eventually

WORDS = "my diagnosis is lycanthropy"


def test_forget_follows_a_chat_past_its_expiry_but_not_into_a_chat_that_began_alike(gateway, codec):
    store, greeted = gateway.store, [user("hi"), assistant("Hello!")]
    for session in ("private", "other"):
        gateway.chat(greeted[:1], "Hello!", session_id=session)
    gateway.chat([*greeted, user(WORDS)], "Oh dear.", session_id="private")
    gateway.chat([*greeted, user("Eggs?")], "Boil them.", session_id="other")
    store.sessions.expire(0)
    resumed = gateway.turn(
        gateway.chat([*greeted, user(WORDS), assistant("Oh dear."), user("Help.")], session_id="new")
    )
    gateway.chat([*greeted, user("Toast?")])
    ids = codec.encode_text(WORDS)
    assert resumed.parent_id is None
    assert traces(store.data_dir, "no such words", ids)

    forgotten = forget(store, session_id="private")
    assert (forgotten.sessions, forgotten.turns, gateway.status()["turns"]["captured"]) == (2, 3, 3)
    assert traces(store.data_dir, WORDS, ids) == []


def test_forget_follows_a_chat_past_a_reply_that_was_stopped(gateway):
    first = gateway.turn(gateway.chat([user(WORDS)], "Oh dear."))
    stopped = [user(WORDS), assistant("Oh dear."), user("Help."), assistant("First, wait for the")]
    assert gateway.turn(gateway.chat([*stopped, user("Shorter.")])).session_id != first.session_id
    assert forget(gateway.store, session_id=first.session_id).turns == 2
    assert traces(gateway.store.data_dir, WORDS) == []


@pytest.mark.parametrize("naming", [{"session_id": "private"}, {"session_id": "renamed"}, {}], ids=str)
def test_a_reply_on_its_way_is_served_and_counted_but_not_stored(gateway, monkeypatch, naming):
    gateway.chat([user(WORDS)], "Oh dear.", session_id="private")
    capture = Recorder.capture

    async def overtaken(*arguments):
        forget(gateway.store, session_id="private")
        return await capture(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "capture", overtaken)
        gateway.chat([user(WORDS), assistant("Oh dear."), user("Help.")], **naming)
    assert traces(gateway.store.data_dir, WORDS) == []
    assert gateway.status()["dropped"] == {"forgotten": 1}
    assert gateway.turn(gateway.chat([user("Afresh.")], session_id="private")).turn_index == 0


def test_a_tool_call_with_a_secret_is_served_and_excluded(gateway):
    reply = call_text("https://bob:swordfish@example.com")
    turn_id = gateway.chat([user("Fetch it.")], reply, tools=TOOLS)
    assert gateway.http.post("/v1/feedback", json={"id": turn_id, "score": 1}).is_success
    assert gateway.sealed(turn_id).turn.raw_reply.startswith(reply)
    assert gateway.status()["turns"]["excluded"] == {"secret": 1}


def test_the_gateway_ages_turns_out(start):
    gateway = start(retention={"turn_days": 1e-6})
    gateway.chat([user(WORDS)], session_done=True)
    eventually(lambda: gateway.status()["turns"]["captured"] == 0)
    eventually(lambda: not list(gateway.store.shards.folder.rglob("*.arrow")))
