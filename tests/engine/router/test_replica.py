"""The router in front of an engine that restarts, fails, hangs or refuses it."""

import asyncio
import threading
from collections import Counter
from contextlib import aclosing

import pytest

from openclaw.engine.client import EngineError
from openclaw.engine.router import replica, watchdog
from openclaw.engine.router import server as router_server
from openclaw.engine.router.client import ENGINE, HUNG, router_client
from openclaw.engine.router.server import Router
from openclaw.records import BASE, Sampling
from openclaw.store.locks import Address
from tests.engine.router.rig import (
    COMPLETIONS,
    LOAD,
    PROMPT,
    ask,
    failing,
    publish,
    router_to,
)
from tests.engine.small import ENDLESS
from tests.support.engines import engine_config
from tests.support.waiting import until

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("quick_ticks")]

ONE = Sampling(max_tokens=1)


async def test_after_a_restart_the_adapter_is_restored_before_held_callers_go_in(
    store, server, small_adapters
):
    version = publish(store, small_adapters[0])
    async with router_to(store, server) as router:
        before = await ask(router, version)
        server.stop()
        held = asyncio.create_task(ask(router))
        await until(lambda: "out of service" in store.health.alerts().get("engine", ""))
        assert not router.healthy and not held.done()
        server.calls.clear()
        server.start()
        await held
        loads_and_chats = [r for r, body in server.calls if r == LOAD or body.get("prompt") == PROMPT]
        assert loads_and_chats == [LOAD, COMPLETIONS]
        assert await ask(router, version) == before
        await until(lambda: not store.health.alerts())


async def test_a_restart_that_the_router_missed_costs_no_request(store, server, small_adapters, monkeypatch):
    monkeypatch.setattr(router_server, "TICK_S", 600)
    version = publish(store, small_adapters[0])
    async with router_to(store, server) as router:
        before = await ask(router, version)
        server.engine.adapters.clear()
        assert await ask(router, version) == before


async def test_a_failure_before_the_first_token_is_retried(store, server):
    server.before[COMPLETIONS] = failing(2)
    async with router_to(store, server) as router:
        await ask(router)
    assert len(server.chats()) == 3


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (400, 1)])
async def test_a_request_that_keeps_failing_leaves_the_engine_in_service(store, server, status, tries):
    server.before[COMPLETIONS] = failing(tries, status)
    async with router_to(store, server) as router:
        with pytest.raises(EngineError, match="on purpose"):
            await ask(router)
        assert router.healthy and len(server.chats()) == tries
        await ask(router)
    assert not store.health.alerts()


async def test_a_reply_that_has_begun_is_never_started_again(store, server):
    async with router_to(store, server) as router:
        with pytest.raises(EngineError):
            async for _ in router.stream(BASE, PROMPT, ENDLESS):
                server.stop()
    assert len(server.chats()) == 1


async def test_an_engine_that_answers_http_but_generates_nothing_is_not_ready(store, server):
    server.before[COMPLETIONS] = lambda _: asyncio.Future()
    async with router_to(store, server, timeout_s=0.5) as router:
        await until(lambda: "generates nothing" in store.health.alerts().get("engine", ""))
        assert not router.healthy
        server.before.clear()
        await until(lambda: router.healthy and not store.health.alerts())


@pytest.mark.parametrize(
    "routes", [[COMPLETIONS], [COMPLETIONS, "GET /health"], [COMPLETIONS, "GET /v1/models"]]
)
async def test_a_hang_during_a_request_raises_the_alert_until_tokens_come(store, server, routes, monkeypatch):
    monkeypatch.setattr(watchdog, "SILENCE_S", 0.3)
    going_on = threading.Event()
    async with router_to(store, server) as router:
        await ask(router)
        server.before = dict.fromkeys(routes, lambda _: until(going_on.is_set))
        asking = asyncio.create_task(ask(router))
        await until(lambda: "stopped giving tokens" in store.health.alerts().get("engine", ""))
        assert not router.healthy
        going_on.set()
        await asking
        await until(lambda: router.healthy and not store.health.alerts())


async def test_a_prompt_that_explains_the_silence_raises_no_alert(store, server, monkeypatch):
    monkeypatch.setattr(watchdog, "SILENCE_S", 0.05)
    monkeypatch.setattr(watchdog, "CPU_TOKENS_PER_S", 0.01)
    async with router_to(store, server) as router, router_client(store) as stage:
        await ask(router)
        server.before[COMPLETIONS] = lambda _: asyncio.sleep(0.4)
        for request in (stage.generate(BASE, PROMPT, ONE), anext(router.stream(BASE, PROMPT, ONE))):
            asking = asyncio.ensure_future(request)
            await asyncio.sleep(0.3)
            assert router.healthy and not store.health.alerts()
            await asking


async def test_an_engine_too_busy_for_a_probe_is_not_judged_dead(store, server, monkeypatch):
    async with router_to(store, server, timeout_s=2) as router:
        async with aclosing(router.stream(BASE, PROMPT, ENDLESS)) as chunks:
            await anext(chunks)
            server.calls.clear()
            server.before[COMPLETIONS] = lambda _: asyncio.Future()
            monkeypatch.setattr(replica, "PROBE_AFTER_S", 0)
            while Counter(route for route, _ in server.calls)[COMPLETIONS] < 2:
                await anext(chunks)
                assert router.healthy
        assert not store.health.alerts()


async def test_a_launched_engine_is_found_in_the_store_and_its_hang_is_reported(store, new_server):
    server = new_server(key="secret")
    server.before[COMPLETIONS] = lambda _: asyncio.Future()
    async with Router(engine_config(store.data_dir, "base", timeout_s=0.5), store) as router:
        await asyncio.sleep(0.1)
        assert not router.healthy and not store.health.alerts()  # it is still starting
        with store.processes.announce(ENGINE, Address(server.url, "secret")):
            await until(lambda: store.health.note(HUNG) == server.url)
        successor = new_server(key="another")
        with store.processes.announce(ENGINE, Address(successor.url, "another")):
            await ask(router)


async def test_a_refused_key_raises_an_alert_that_does_not_show_it(store, new_server):
    async with router_to(store, new_server(key="right"), api_key="hunter2") as router:
        await until(store.health.alerts)
        assert not router.healthy
    assert "refuses our key" in store.health.alerts()["engine"]
    assert "hunter2" not in store.health.alerts()["engine"]


async def test_an_engine_with_no_usable_model_raises_an_alert(store, server):
    server.engine.info = type(server.engine.info)("base", None)
    async with router_to(store, server):
        await until(lambda: "lists no model" in store.health.alerts().get("engine", ""))


async def test_the_alert_of_a_replica_that_is_no_longer_configured_is_cleared(store, server):
    store.health.alert("engine-2", "It is out of service.")
    async with router_to(store, server):
        assert not store.health.alerts()
