"""Several people's versions on one engine: their names, the bound on adapters, and the prefix cache."""

import asyncio
import shutil
from contextlib import aclosing

import pytest
from pytest import approx

from openclaw.engine.client import EngineError
from openclaw.engine.router.client import replica_clients, router_client
from openclaw.records import BASE
from openclaw.store.people import People
from tests.engine.reference import reply_logprobs
from tests.engine.router.rig import LOAD, PROMPT, SHORT, ask, more, publish, router_to, under_load
from tests.engine.small import ENDLESS
from tests.support.waiting import until

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("quick_ticks")]


@pytest.fixture
def people(store):
    return People(store)


@pytest.fixture
def add(people, small_adapters):
    """Makes the store of a new person, who has a version."""

    def add(adapter=small_adapters[0]):
        person, _ = people.add(f"person-{len(people.all())}")
        publish(people.store(person), adapter)
        return people.store(person)

    return add


def chat(router, theirs):
    return ask(router, theirs.versions.current(), person_id=theirs.person_id)


def endless(router, theirs):
    return aclosing(router.stream(theirs.versions.current(), PROMPT, ENDLESS, person_id=theirs.person_id))


def loaded_for(server):
    return {name.partition(":")[0] for name in list(server.engine.adapters)}


async def test_a_version_name_means_that_persons_version(store, server, add, small_model, small_adapters):
    first, second = add(), add()
    name = first.versions.current()
    shutil.copytree(small_adapters[1], second.versions.folder(name))
    async with router_to(store, server) as router:
        for theirs, adapter in zip((first, second), small_adapters, strict=True):
            ids, logprobs = await ask(router, name, person_id=theirs.person_id)
            assert logprobs == approx(reply_logprobs(small_model, PROMPT, ids, adapter), abs=1e-4)
            async with router_client(theirs) as stage, replica_clients(theirs) as (replica,):
                assert (await stage.generate(name, PROMPT, SHORT)).ids == ids
                scores = await replica.score(name, PROMPT + ids, len(PROMPT))
                assert [score.logprob for score in scores] == approx(logprobs, abs=1e-4)
        for version, person_id in [(name, ""), (f"{first.person_id}:{name}", ""), (name, "..")]:
            with pytest.raises(EngineError, match="no version"):
                await ask(router, version, person_id=person_id)


async def test_the_least_recently_used_adapter_makes_room(store, server, add):
    first, second, third = add(), add(), add()
    async with router_to(store, server, max_adapters=2) as router:
        for theirs in (first, second, first, third):
            await chat(router, theirs)
        assert loaded_for(server) == {first.person_id, third.person_id}


async def test_a_request_waits_for_an_adapter_in_use_and_may_give_up(store, server, add):
    first, second, third = add(), add(), add()
    async with router_to(store, server, max_adapters=1) as router:
        async with endless(router, first) as chunks:
            await anext(chunks)
            impatient, waiting = (asyncio.create_task(chat(router, each)) for each in (second, third))
            await ask(router, BASE, person_id=second.person_id)
            impatient.cancel()
            for _ in range(20):
                await anext(chunks)
            assert not waiting.done() and loaded_for(server) == {first.person_id}
        await waiting
        assert loaded_for(server) == {third.person_id}


async def test_busy_people_starve_nobody_and_stay_under_the_bound(store, server, add, small_adapters):
    publish(store, small_adapters[1])
    stores, counts = [store, *(add(adapter) for adapter in small_adapters * 2)], []

    async def count(_):
        counts.append(len(server.engine.adapters) + 1)

    async def answered(theirs):
        return theirs.person_id, tuple((await chat(router, theirs))[0])

    server.before[LOAD] = count
    async with router_to(store, server, max_adapters=2) as router:
        alone = {await answered(theirs) for theirs in stores}
        async with under_load(*[lambda theirs=theirs: answered(theirs) for theirs in stores] * 3) as answers:
            await more(answers, 30)
            await until(lambda: set(answers[-60:]) == alone)
    assert set(answers) == alone and max(counts) == 2


async def test_different_peoples_requests_share_a_pass(store, server, add):
    first, second = add(), add()
    async with (
        router_to(store, server) as router,
        endless(router, first) as one,
        endless(router, second) as two,
    ):
        await asyncio.gather(anext(one), anext(two))
        jobs = list(server.engine.jobs)
        before = [job.reply_length for job in jobs]
        await until(lambda: all(job.reply_length > n + 5 for job, n in zip(jobs, before, strict=True)))
        assert len({job.adapter for job in jobs}) == 2


async def test_no_two_people_share_a_salt_and_none_has_the_judges(store, server, add):
    first, second = add(), add()
    async with router_to(store, server) as router, router_client(store) as judge:
        await judge.generate(BASE, PROMPT, SHORT)
        for theirs in (store, first, second):
            await ask(router, BASE, person_id=theirs.person_id)
        async with router_client(first) as stage:
            await stage.generate(BASE, PROMPT, SHORT)
    *salts, stages = (body.get("cache_salt") for body in server.chats())
    assert len(set(salts)) == 4 and stages == salts[2]


async def test_a_removed_persons_adapters_go(store, server, people, add):
    staying, leaving = add(), add()
    async with router_to(store, server) as router:
        await chat(router, staying)
        await chat(router, leaving)
        people.remove(leaving.person)
        await until(lambda: loaded_for(server) == {staying.person_id})
    people.remove(staying.person)
    async with router_to(store, server):
        await until(lambda: not server.engine.adapters)


async def test_one_persons_damaged_version_fails_nobody_else(store, server, add):
    sound, damaged = add(), add()
    (damaged.versions.folder(damaged.versions.current()) / "adapter_config.json").write_text("{")
    async with router_to(store, server) as router:
        with pytest.raises(EngineError, match="cannot load version"):
            await chat(router, damaged)
        await chat(router, sound)
        assert router.healthy and not store.health.alerts()


@pytest.mark.parametrize("setting", ["versions_path", "people_path"])
async def test_an_external_engine_is_given_its_own_path(store, server, add, tmp_path, setting):
    theirs, mount = add(), tmp_path / "mount"
    mount.symlink_to(store.data_dir)
    async with router_to(store, server, **{setting: str(mount / setting.removesuffix("_path"))}) as router:
        await chat(router, theirs)
    folder = theirs.versions.folder(theirs.versions.current())
    assert dict(server.calls)[LOAD]["lora_path"] == str(mount / folder.relative_to(store.data_dir))
