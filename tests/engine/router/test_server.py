"""The router at its ordinary work: sleep, swaps and replicas."""

import asyncio
import subprocess
import sys
from contextlib import ExitStack, aclosing

import pytest
from pytest import approx

from openclaw.engine.client import EngineClient, EngineError, EngineUnavailable
from openclaw.engine.router import replica
from openclaw.engine.router.client import GPU_LOCK, ROUTER, engine_asleep, replica_clients, router_client
from openclaw.records import BASE
from openclaw.store.locks import Address
from tests.engine.reference import reply_logprobs
from tests.engine.router.rig import (
    COMPLETIONS,
    LOAD,
    PROMPT,
    SHORT,
    ask,
    failing,
    more,
    publish,
    router_to,
    under_load,
    write_candidate,
)
from tests.engine.small import ENDLESS, WINDOW
from tests.support.waiting import until

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("quick_ticks")]


async def test_twenty_cycles_of_sleep_under_load_lose_no_request(store, server, small_adapters, monkeypatch):
    monkeypatch.setattr(replica, "PROBE_AFTER_S", 0)
    async with router_to(store, server) as router, router_client(store) as judge:
        askers = [lambda: ask(router, store.versions.current())] * 3
        askers += [
            lambda: judge.next_logprobs(BASE, PROMPT, [1]),
            lambda: judge.generate(BASE, PROMPT, SHORT),
        ]
        async with under_load(*askers) as answers:
            for cycle in range(20):
                await more(answers, 5)
                async with engine_asleep(store):
                    assert server.engine.asleep and router.healthy
                    assert await router.max_context() == WINDOW
                    await asyncio.sleep(0.05)
                    publish(store, small_adapters[cycle % 2])
                assert not server.engine.asleep
    assert server.reached_asleep == 0
    assert len(server.chats()) == len(answers)  # none needed a second try


async def test_swaps_under_load_fail_no_request_and_mix_no_versions(
    store, server, small_model, small_adapters
):
    adapter_of = {BASE: None}

    async def ask_current():
        version = store.versions.current()
        return version, await ask(router, version)

    async with router_to(store, server) as router, under_load(*[ask_current] * 4) as answers:
        for adapter in small_adapters * 3:
            await more(answers, 8)
            adapter_of[publish(store, adapter)] = adapter
        await until(lambda: set(server.engine.adapters) == {store.versions.current()})
    for version, (ids, logprobs) in answers:
        assert logprobs == approx(reply_logprobs(small_model, PROMPT, ids, adapter_of[version]), abs=1e-4)


async def test_an_old_version_stays_until_its_requests_end(store, server, small_adapters):
    old = publish(store, small_adapters[0])
    async with router_to(store, server) as router:
        async with aclosing(router.stream(old, PROMPT, ENDLESS)) as chunks:
            await anext(chunks)
            new = publish(store, small_adapters[1])
            await until(lambda: new in server.engine.adapters)
            candidate = write_candidate(store, small_adapters[0])
            await ask(router, candidate)
            await asyncio.sleep(0.2)
            assert set(server.engine.adapters) == {old, new, candidate}
        await until(lambda: set(server.engine.adapters) == {new, candidate} and not server.engine.jobs)
        store.versions.discard_candidate()
        await until(lambda: set(server.engine.adapters) == {new})


async def test_a_new_router_unloads_our_leftovers_and_not_other_peoples(store, server, small_adapters):
    old, current = (publish(store, adapter) for adapter in small_adapters)
    async with EngineClient(Address(server.url)) as owner:
        for name in (old, current, "theirs"):
            await owner.load_adapter(name, small_adapters[0])
    async with router_to(store, server) as router:
        await ask(router, current)
        assert set(server.engine.adapters) == {current, "theirs"}


@pytest.mark.parametrize("version", ["v9-missing", "..", "../versions", ""])
async def test_a_version_that_does_not_exist_is_refused_without_asking_the_engine(store, server, version):
    async with router_to(store, server) as router:
        with pytest.raises(EngineError) as refusal:
            await ask(router, version)
    assert refusal.value.status == 404
    assert LOAD not in dict(server.calls)


async def test_a_caller_is_refused_after_the_longest_hold(store, server):
    async with router_to(store, server, max_hold_s=0.2) as router, router_client(store) as judge:
        await until(lambda: router.healthy)
        async with engine_asleep(store):
            for asking in (ask(router), judge.probe(BASE)):
                with pytest.raises(EngineUnavailable, match="not ready within"):
                    await asking


async def test_the_engine_wakes_when_the_trainer_is_killed(store, server):
    trainer = """if True:
        import asyncio, pathlib, sys
        from openclaw.engine.router.client import engine_asleep
        from openclaw.store import Store

        async def step():
            async with engine_asleep(Store(pathlib.Path(sys.argv[1]))):
                await asyncio.sleep(600)

        asyncio.run(step())
    """
    async with router_to(store, server) as router:
        with subprocess.Popen([sys.executable, "-c", trainer, store.data_dir]) as process:
            try:
                await until(lambda: server.engine.asleep)
                held = asyncio.create_task(ask(router))
            finally:
                process.kill()
        await held
    assert server.reached_asleep == 0


async def test_a_new_router_leaves_the_engine_asleep_until_the_step_ends(store, server):
    async with EngineClient(Address(server.url)) as earlier_router:
        await earlier_router.sleep()
    with ExitStack() as step:
        step.enter_context(store.processes.hold(GPU_LOCK))
        async with router_to(store, server) as router:
            held = asyncio.create_task(ask(router))
            await until(lambda: router.healthy)
            await asyncio.sleep(0.2)
            assert server.engine.asleep and not held.done()
            step.close()
            await held
    assert server.reached_asleep == 0


async def test_a_new_router_wakes_an_engine_that_nobody_needs_asleep(store, server):
    async with EngineClient(Address(server.url)) as earlier_router:
        await earlier_router.sleep()
    async with router_to(store, server) as router:
        await ask(router)
    assert server.reached_asleep == 0


async def test_without_a_gateway_the_other_stages_are_told_to_retry(store):
    for block in (engine_asleep, replica_clients):
        with pytest.raises(EngineUnavailable):
            async with block(store):
                pass
    assert not store.processes.is_held(GPU_LOCK)


async def test_three_routes_serve_the_base_and_a_version_is_never_faked(store, new_server, small_adapters):
    server = new_server(routes=[COMPLETIONS, "GET /health", "GET /v1/models"])
    async with router_to(store, server) as router:
        await ask(router)
        assert router.healthy and not store.health.alerts()
        version = publish(store, small_adapters[0])
        with pytest.raises(EngineError, match="cannot load version"):
            await ask(router, version)
        await until(lambda: "engine.versions_path" in store.health.alerts().get("engine", ""))
        assert not router.healthy
        await ask(router)


async def test_an_external_engine_is_given_its_own_path_to_a_version(store, server, small_adapters, tmp_path):
    (tmp_path / "mount").symlink_to(store.data_dir / "versions")
    version = publish(store, small_adapters[0])
    async with router_to(store, server, versions_path=str(tmp_path / "mount")) as router:
        await ask(router, version)
    assert dict(server.calls)[LOAD]["lora_path"] == str(tmp_path / "mount" / version)


async def all_up(store, count):
    while True:
        async with replica_clients(store) as clients:
            if len(clients) == count:
                return
        await asyncio.sleep(0.02)


async def test_a_session_sticks_to_its_replica_and_a_dead_one_is_passed_over(store, new_server):
    servers = [new_server() for _ in range(3)]

    async def homes():
        found = []
        for session in range(24):
            before = [len(server.chats()) for server in servers]
            await ask(router, session=str(session))
            found += [server for server, n in zip(servers, before, strict=True) if len(server.chats()) > n]
        return found

    async with router_to(store, *servers) as router:
        await all_up(store, 3)
        first = await homes()
        assert set(first) == set(servers) and await homes() == first
        servers[1].stop()
        moved = [old for old, new in zip(first, await homes(), strict=True) if old is not new]
        assert set(moved) == {servers[1]} and router.healthy
        await all_up(store, 2)
        await until(lambda: set(store.health.alerts()) == {"engine-2"})


async def test_a_version_is_served_only_by_replicas_that_have_loaded_it(store, new_server, small_adapters):
    blind, seeing = new_server(), new_server()
    blind.before[LOAD] = failing(10**9, 404)
    version = publish(store, small_adapters[0])
    async with router_to(store, blind, seeing) as router:
        await all_up(store, 2)
        for session in range(8):
            await ask(router, version, session=str(session))
        assert router.healthy and (len(blind.chats()), len(seeing.chats())) == (0, 8)
        async with replica_clients(store) as (to_blind, to_seeing):
            assert len(await to_seeing.score(version, PROMPT, 1)) == 2
            with pytest.raises(EngineError, match="cannot load version"):
                await to_blind.score(version, PROMPT, 1)


async def test_the_router_refuses_a_caller_without_its_key(store, server):
    async with router_to(store, server), EngineClient(Address(store.processes.find(ROUTER).url)) as stranger:
        with pytest.raises(EngineError) as refusal:
            await stranger.sleep()
    assert refusal.value.status == 401


async def test_hanging_up_on_the_router_aborts_in_the_engine(store, server):
    async with router_to(store, server), router_client(store) as judge:
        async with aclosing(judge.stream(BASE, PROMPT, ENDLESS)) as chunks:
            await anext(chunks)
        await until(lambda: not server.engine.jobs)
