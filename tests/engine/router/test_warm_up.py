"""A new version reads the conversations in progress before it serves."""

import asyncio

import pytest

from openclaw.engine.protocol import Priority, completion_body
from openclaw.engine.router import warm_up as module
from openclaw.engine.router.client import ENGINE, router_client, warm_up
from openclaw.engine.router.server import Router
from openclaw.engine.router.warm_up import MOST_TOKENS, SHORTEST, ActiveConversations
from openclaw.records import BASE, OWNER_NAME
from openclaw.store.locks import Address
from tests.engine.router.rig import COMPLETIONS, PROMPT, SHORT, ask, failing, router_to, write_candidate
from tests.support.engines import engine_config

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("quick_ticks")]

LONG = [9] * SHORTEST


def remember(conversations, person, session, ids, forget_count):
    conversations.remember(person, session, list(ids).copy, len(ids), forget_count)


async def read_by(conversations, person="", forget_count=0, meanwhile=lambda: None):
    found = []

    async def read(session, ids):
        found.append((session, len(ids)))
        meanwhile()

    await conversations.warm_up(person, forget_count, read)
    return found


async def test_the_next_prompt_is_cached_for_the_candidate(store, server, small_adapters):
    async with router_to(store, server) as router:
        remember(router.conversations, "", "agent", LONG, store.sessions.forget_count())
        await warm_up(store, name := write_candidate(store, small_adapters[0]))
        async with router_client(store) as client:
            body = completion_body(name, LONG + PROMPT, SHORT) | {"cache_salt": OWNER_NAME}
            usage = (await client.complete(body))["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == SHORTEST


async def test_an_engine_that_refuses_does_not_hold_up_the_version(store, server, small_adapters):
    async with router_to(store, server) as router:
        await ask(router)
        remember(router.conversations, "", "agent", LONG, store.sessions.forget_count())
        refuse = failing(9, 400)
        server.before[COMPLETIONS] = lambda _: refuse({})
        await warm_up(store, write_candidate(store, small_adapters[0]))
    assert [body["prompt"] for route, body in server.calls if route == COMPLETIONS].count(LONG) == 1


@pytest.mark.parametrize(("is_ours", "expected"), [(True, [None, 2, 1]), (False, [None] * 3)])
async def test_only_the_built_in_engine_is_told_what_may_wait(store, server, is_ours, expected):
    ours = Router(engine_config(store.data_dir, "base", kind="builtin"), store)
    with store.processes.announce(ENGINE, Address(server.url)):
        async with ours if is_ours else router_to(store, server) as router, router_client(store) as stage:
            await ask(router)
            await stage.generate(BASE, PROMPT, SHORT)
            await ask(router, priority=Priority.WARM_UP)
    assert [body.get("priority") for body in server.chats()] == expected


async def test_it_reads_nothing_short_idle_forgotten_or_anothers(monkeypatch):
    conversations = ActiveConversations()
    remember(conversations, "", "short", LONG[1:], 1)
    remember(conversations, "", "forgotten", LONG, 0)
    remember(conversations, "other", "theirs", LONG, 1)
    remember(conversations, "", "active", LONG, 1)
    assert await read_by(conversations, forget_count=1) == [("active", SHORTEST)]
    monkeypatch.setattr(module, "ACTIVE_S", -1)
    assert await read_by(conversations, forget_count=1) == []


async def test_the_latest_conversations_get_the_room():
    conversations, half = ActiveConversations(), [9] * (MOST_TOKENS // 2)
    for session in "abc":
        remember(conversations, "", session, half, 0)
    assert [session for session, _ in await read_by(conversations)] == ["b", "c"]
    remember(conversations, "", "a", half * 3, 0)
    assert [session for session, _ in await read_by(conversations)] == ["a"]


async def test_it_follows_an_agent_that_goes_on_but_not_for_ever():
    conversations, ids = ActiveConversations(), list(LONG)

    def go_on():
        ids.append(9)
        remember(conversations, "", "agent", ids, 0)

    go_on()
    assert [length - SHORTEST for _, length in await read_by(conversations, meanwhile=go_on)] == [1, 2, 3]


async def test_a_slow_engine_holds_a_version_up_for_a_limited_time(monkeypatch):
    monkeypatch.setattr(module, "LONGEST_S", 0.2)
    conversations, begun = ActiveConversations(), []
    for session in "ab":
        remember(conversations, "", session, LONG, 0)

    async def never_done(session, _):
        begun.append(session)
        await asyncio.Event().wait()

    await conversations.warm_up("", 0, never_done)
    assert "b" not in begun
