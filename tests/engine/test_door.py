"""The door in front of real built-in servers, some of whose routes are watched or broken."""

import asyncio
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, aclosing, asynccontextmanager
from urllib.parse import urlsplit

import pytest
from pytest import approx

from openclaw.engine import names, replica, watch
from openclaw.engine.client import EngineClient, EngineError, EngineUnavailable
from openclaw.engine.door import Door
from openclaw.engine.remote import door_client, engine_asleep, replica_clients
from openclaw.records import BASE, Sampling, Version
from openclaw.store.runtime import Address
from tests.engine.reference import reply_logprobs
from tests.engine.small import ENDLESS, WINDOW, engine_on
from tests.support.engines import engine_config, serving
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

PROMPT = [5, 6, 7]
SHORT = Sampling(max_tokens=4, temperature=0)
COMPLETIONS = "POST /v1/completions"
LOAD = "POST /v1/load_lora_adapter"


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(watch, "TICK_S", 0.03)


class Server:
    """A built-in engine that can be restarted on its port. `before[route]` runs ahead of that route."""

    def __init__(self, model, key=None, routes=None):
        self.before = {}
        self.calls = []
        self.reached_asleep = 0
        self._model, self._key, self._routes = model, key, routes
        self._running = ExitStack()
        self.url = None
        self.start()

    def start(self):
        self.engine = engine_on(self._model)
        port = urlsplit(self.url).port if self.url else 0
        self.url = self._running.enter_context(
            serving(self.engine, port=port, key=self._key, wrap=self._wrap)
        )

    def stop(self):
        self._running.close()

    def chats(self):
        return [body for route, body in self.calls if route == COMPLETIONS and body["prompt"] == PROMPT]

    def _wrap(self, routes):
        def watched(route):
            async def handler(body):
                self.calls.append((route, body))
                self.reached_asleep += self.engine.asleep and route in (COMPLETIONS, LOAD)
                if route in self.before:
                    await self.before[route](body)
                return await routes[route](body)

            return handler

        return {route: watched(route) for route in self._routes or routes}


@pytest.fixture
def new_server(small_model):
    with ExitStack() as stack:

        def start(**options):
            server = Server(small_model, **options)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def server(new_server):
    return new_server()


def door_to(store, *servers, **engine):
    return Door(engine_config(store.data_dir, "base", url=[s.url for s in servers], **engine), store)


def write_candidate(store, adapter):
    with store.versions.write_candidate(store.versions.current()) as (name, folder):
        shutil.copytree(adapter, folder, dirs_exist_ok=True)
    return name


def publish(store, adapter):
    name = write_candidate(store, adapter)
    store.versions.publish(Version(name, store.versions.current(), 1, time.time(), "rl", 0, {}), [])
    return name


def failing(times, status=500):
    async def fail(body):
        nonlocal times
        if body.get("prompt", PROMPT) == PROMPT and times:
            times -= 1
            raise EngineError("Broken on purpose.", status=status)

    return fail


async def ask(door, version=BASE, **options):
    """The reply's ids and log-probabilities."""
    chunks = [chunk async for chunk in door.stream(version, PROMPT, SHORT, **options)]
    return [id_ for c in chunks for id_ in c.ids], [logprob for c in chunks for logprob in c.logprobs]


@asynccontextmanager
async def under_load(*askers):
    """Call each of `askers` over and over, and collect the answers. One failure fails the test."""
    answers, stopping = [], False

    async def repeat(asker):
        while not stopping:
            answers.append(await asker())

    async with asyncio.TaskGroup() as group:
        for asker in askers:
            group.create_task(repeat(asker))
        yield answers
        stopping = True


async def more(answers, count):
    target = len(answers) + count
    await until(lambda: len(answers) >= target)


async def test_twenty_cycles_of_sleep_under_load_lose_no_request(store, server, small_adapters, monkeypatch):
    monkeypatch.setattr(replica, "PROBE_AFTER_S", 0)
    async with door_to(store, server) as door, door_client(store) as judge:
        askers = [lambda: ask(door, store.versions.current())] * 3
        askers += [
            lambda: judge.next_logprobs(BASE, PROMPT, [1]),
            lambda: judge.generate(BASE, PROMPT, SHORT),
        ]
        async with under_load(*askers) as answers:
            for cycle in range(20):
                await more(answers, 5)
                async with engine_asleep(store):
                    assert server.engine.asleep and door.healthy
                    assert await door.max_context() == WINDOW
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
        return version, await ask(door, version)

    async with door_to(store, server) as door, under_load(*[ask_current] * 4) as answers:
        for adapter in small_adapters * 3:
            await more(answers, 8)
            adapter_of[publish(store, adapter)] = adapter
        await until(lambda: set(server.engine.adapters) == {store.versions.current()})
    for version, (ids, logprobs) in answers:
        assert logprobs == approx(reply_logprobs(small_model, PROMPT, ids, adapter_of[version]), abs=1e-4)


async def test_an_old_version_stays_until_its_requests_end(store, server, small_adapters):
    old = publish(store, small_adapters[0])
    async with door_to(store, server) as door:
        async with aclosing(door.stream(old, PROMPT, ENDLESS)) as chunks:
            await anext(chunks)
            new = publish(store, small_adapters[1])
            await until(lambda: new in server.engine.adapters)
            candidate = write_candidate(store, small_adapters[0])
            await ask(door, candidate)
            await asyncio.sleep(0.2)
            assert set(server.engine.adapters) == {old, new, candidate}
        await until(lambda: set(server.engine.adapters) == {new, candidate} and not server.engine.jobs)
        store.versions.discard_candidate()
        await until(lambda: set(server.engine.adapters) == {new})


async def test_a_new_door_unloads_our_leftovers_and_not_other_peoples(store, server, small_adapters):
    old, current = (publish(store, adapter) for adapter in small_adapters)
    async with EngineClient(Address(server.url)) as owner:
        for name in (old, current, "theirs"):
            await owner.load_adapter(name, small_adapters[0])
    async with door_to(store, server) as door:
        await ask(door, current)
        assert set(server.engine.adapters) == {current, "theirs"}


@pytest.mark.parametrize("version", ["v9-missing", "..", "../versions", ""])
async def test_a_version_that_does_not_exist_is_refused_without_asking_the_engine(store, server, version):
    async with door_to(store, server) as door:
        with pytest.raises(EngineError) as refusal:
            await ask(door, version)
    assert refusal.value.status == 404
    assert LOAD not in dict(server.calls)


async def test_a_caller_is_refused_after_the_longest_hold(store, server):
    async with door_to(store, server, max_hold_s=0.2) as door, door_client(store) as judge:
        await until(lambda: door.healthy)
        async with engine_asleep(store):
            for asking in (ask(door), judge.probe(BASE)):
                with pytest.raises(EngineUnavailable, match="not ready within"):
                    await asking


async def test_the_engine_wakes_when_the_trainer_is_killed(store, server):
    trainer = """if True:
        import asyncio, pathlib, sys
        from openclaw.engine.remote import engine_asleep
        from openclaw.store import Store

        async def step():
            async with engine_asleep(Store(pathlib.Path(sys.argv[1]))):
                await asyncio.sleep(600)

        asyncio.run(step())
    """
    async with door_to(store, server) as door:
        with subprocess.Popen([sys.executable, "-c", trainer, store.data_dir]) as process:
            try:
                await until(lambda: server.engine.asleep)
                held = asyncio.create_task(ask(door))
            finally:
                process.kill()
        await held
    assert server.reached_asleep == 0


async def test_a_new_door_leaves_the_engine_asleep_until_the_step_ends(store, server):
    async with EngineClient(Address(server.url)) as earlier_door:
        await earlier_door.sleep()
    with ExitStack() as step:
        step.enter_context(store.runtime.hold(names.CARD))
        async with door_to(store, server) as door:
            held = asyncio.create_task(ask(door))
            await until(lambda: door.healthy)
            await asyncio.sleep(0.2)
            assert server.engine.asleep and not held.done()
            step.close()
            await held
    assert server.reached_asleep == 0


async def test_a_new_door_wakes_an_engine_that_nobody_needs_asleep(store, server):
    async with EngineClient(Address(server.url)) as earlier_door:
        await earlier_door.sleep()
    async with door_to(store, server) as door:
        await ask(door)
    assert server.reached_asleep == 0


async def test_without_a_gateway_the_other_stages_are_told_to_retry(store):
    for block in (engine_asleep, replica_clients):
        with pytest.raises(EngineUnavailable):
            async with block(store):
                pass
    assert not store.runtime.is_held(names.CARD)


async def test_after_a_restart_the_adapter_is_restored_before_held_callers_go_in(
    store, server, small_adapters
):
    version = publish(store, small_adapters[0])
    async with door_to(store, server) as door:
        before = await ask(door, version)
        server.stop()
        held = asyncio.create_task(ask(door))
        await until(lambda: "out of service" in store.health.alerts().get("engine", ""))
        assert not door.healthy and not held.done()
        server.calls.clear()
        server.start()
        await held
        loads_and_chats = [r for r, body in server.calls if r == LOAD or body.get("prompt") == PROMPT]
        assert loads_and_chats == [LOAD, COMPLETIONS]
        assert await ask(door, version) == before
        await until(lambda: not store.health.alerts())


async def test_a_restart_that_the_door_missed_costs_no_request(store, server, small_adapters, monkeypatch):
    monkeypatch.setattr(watch, "TICK_S", 600)
    version = publish(store, small_adapters[0])
    async with door_to(store, server) as door:
        before = await ask(door, version)
        server.engine.adapters.clear()
        assert await ask(door, version) == before


async def test_a_failure_before_the_first_token_is_retried(store, server):
    server.before[COMPLETIONS] = failing(2)
    async with door_to(store, server) as door:
        await ask(door)
    assert len(server.chats()) == 3


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (400, 1)])
async def test_a_request_that_keeps_failing_leaves_the_engine_in_service(store, server, status, tries):
    server.before[COMPLETIONS] = failing(tries, status)
    async with door_to(store, server) as door:
        with pytest.raises(EngineError, match="on purpose"):
            await ask(door)
        assert door.healthy and len(server.chats()) == tries
        await ask(door)
    assert not store.health.alerts()


async def test_a_reply_that_has_begun_is_never_started_again(store, server):
    async with door_to(store, server) as door:
        with pytest.raises(EngineError):
            async for _ in door.stream(BASE, PROMPT, ENDLESS):
                server.stop()
    assert len(server.chats()) == 1


async def test_an_engine_that_answers_http_but_generates_nothing_is_not_ready(store, server):
    server.before[COMPLETIONS] = lambda _: asyncio.Future()
    async with door_to(store, server, timeout_s=0.5) as door:
        await until(lambda: "generates nothing" in store.health.alerts().get("engine", ""))
        assert not door.healthy
        server.before.clear()
        await until(lambda: door.healthy and not store.health.alerts())


async def test_an_engine_too_busy_for_a_probe_is_not_judged_dead(store, server, monkeypatch):
    async with door_to(store, server, timeout_s=2) as door:
        async with aclosing(door.stream(BASE, PROMPT, ENDLESS)) as chunks:
            await anext(chunks)
            server.calls.clear()
            server.before[COMPLETIONS] = lambda _: asyncio.Future()
            monkeypatch.setattr(replica, "PROBE_AFTER_S", 0)
            while Counter(route for route, _ in server.calls)[COMPLETIONS] < 2:
                await anext(chunks)
                assert door.healthy
        assert not store.health.alerts()


async def test_a_launched_engine_is_found_in_the_store_and_its_hang_is_reported(store, new_server):
    server = new_server(key="secret")
    server.before[COMPLETIONS] = lambda _: asyncio.Future()
    async with Door(engine_config(store.data_dir, "base", timeout_s=0.5), store) as door:
        await asyncio.sleep(0.1)
        assert not door.healthy and not store.health.alerts()  # it is still starting
        with store.runtime.announce(names.ENGINE, Address(server.url, "secret")):
            await until(lambda: store.health.note(names.HUNG) == server.url)
        successor = new_server(key="another")
        with store.runtime.announce(names.ENGINE, Address(successor.url, "another")):
            await ask(door)


async def test_a_refused_key_raises_an_alert_that_does_not_show_it(store, new_server):
    async with door_to(store, new_server(key="right"), api_key="hunter2") as door:
        await until(store.health.alerts)
        assert not door.healthy
    assert "refuses our key" in store.health.alerts()["engine"]
    assert "hunter2" not in store.health.alerts()["engine"]


async def test_an_engine_with_no_usable_model_raises_an_alert(store, server):
    server.engine.info = type(server.engine.info)("base", None)
    async with door_to(store, server):
        await until(lambda: "lists no model" in store.health.alerts().get("engine", ""))


async def test_three_routes_serve_the_base_and_a_version_is_never_faked(store, new_server, small_adapters):
    server = new_server(routes=[COMPLETIONS, "GET /health", "GET /v1/models"])
    async with door_to(store, server) as door:
        await ask(door)
        assert door.healthy and not store.health.alerts()
        version = publish(store, small_adapters[0])
        with pytest.raises(EngineError, match="cannot load version"):
            await ask(door, version)
        await until(lambda: "engine.versions_path" in store.health.alerts().get("engine", ""))
        assert not door.healthy
        await ask(door)


async def test_an_external_engine_is_given_its_own_path_to_a_version(store, server, small_adapters, tmp_path):
    (tmp_path / "mount").symlink_to(store.data_dir / "versions")
    version = publish(store, small_adapters[0])
    async with door_to(store, server, versions_path=str(tmp_path / "mount")) as door:
        await ask(door, version)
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
            await ask(door, session=str(session))
            found += [server for server, n in zip(servers, before, strict=True) if len(server.chats()) > n]
        return found

    async with door_to(store, *servers) as door:
        await all_up(store, 3)
        first = await homes()
        assert set(first) == set(servers) and await homes() == first
        servers[1].stop()
        moved = [old for old, new in zip(first, await homes(), strict=True) if old is not new]
        assert set(moved) == {servers[1]} and door.healthy
        await all_up(store, 2)
        await until(lambda: set(store.health.alerts()) == {"engine-2"})


async def test_a_version_is_served_only_by_replicas_that_have_loaded_it(store, new_server, small_adapters):
    blind, seeing = new_server(), new_server()
    blind.before[LOAD] = failing(10**9, 404)
    version = publish(store, small_adapters[0])
    async with door_to(store, blind, seeing) as door:
        await all_up(store, 2)
        for session in range(8):
            await ask(door, version, session=str(session))
        assert door.healthy and (len(blind.chats()), len(seeing.chats())) == (0, 8)
        async with replica_clients(store) as (to_blind, to_seeing):
            assert len(await to_seeing.score(version, PROMPT, 1)) == 2
            with pytest.raises(EngineError, match="cannot load version"):
                await to_blind.score(version, PROMPT, 1)


async def test_the_door_refuses_a_caller_without_its_key(store, server):
    async with door_to(store, server), EngineClient(Address(store.runtime.find(names.DOOR).url)) as stranger:
        with pytest.raises(EngineError) as refusal:
            await stranger.sleep()
    assert refusal.value.status == 401


async def test_hanging_up_on_the_door_aborts_in_the_engine(store, server):
    async with door_to(store, server), door_client(store) as judge:
        async with aclosing(judge.stream(BASE, PROMPT, ENDLESS)) as chunks:
            await anext(chunks)
        await until(lambda: not server.engine.jobs)
