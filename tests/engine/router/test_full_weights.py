"""Versions that are whole checkpoints, on real built-in servers that reload them."""

import asyncio
import shutil
from dataclasses import replace
from functools import partial

import pytest
import torch
from pytest import approx
from transformers import AutoModelForCausalLM

from openclaw.engine.client import EngineClient, EngineError
from openclaw.engine.probe import ProbeScores, gap
from openclaw.records import BASE
from openclaw.store.locks import Address
from tests.engine.reference import reply_logprobs
from tests.engine.router.rig import PROMPT, ask, more, publish, router_to, under_load, write_candidate
from tests.engine.small import engine_on
from tests.support.engines import serving
from tests.support.waiting import until

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("quick_ticks")]

RELOAD = "POST /collective_rpc"
PROBE = [9, 8, 7], [20, 21, 22, 23]


@pytest.fixture(scope="module")
def checkpoints(small_model, tmp_path_factory):
    def save(seed):
        model, folder = AutoModelForCausalLM.from_pretrained(small_model), tmp_path_factory.mktemp("full")
        torch.manual_seed(seed)
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        model.save_pretrained(folder)
        scores = (reply_logprobs(each, *PROBE) for each in (folder, small_model))
        ProbeScores(*scores, 0.001, *PROBE).save(folder)
        return folder

    return [save(1), save(2)]


def full_router(store, *servers, **settings):
    return router_to(store, *servers, train={"weights": "full"}, **settings)


async def ask_for(router, version):
    return version, *await ask(router, version)


def assert_whole(answers, folders):
    for version, ids, logprobs in {(version, tuple(ids), tuple(each)) for version, ids, each in answers}:
        assert list(logprobs) == approx(reply_logprobs(folders[version], PROMPT, list(ids)), abs=1e-3)


def labels(servers):
    return sorted(server.engine.weights_label for server in servers)


@pytest.mark.parametrize("replicas", [2, 3])
async def test_swaps_under_load_fail_no_request_and_mix_no_versions(
    store, new_server, small_model, checkpoints, replicas
):
    servers, folders = [new_server() for _ in range(replicas)], {BASE: small_model}
    async with full_router(store, *servers) as router:
        askers = [lambda: ask_for(router, store.versions.current())] * 3
        async with under_load(*askers, partial(ask_for, router, BASE)) as answers:
            for cycle in range(4):
                folders[name := publish(store, checkpoints[cycle % 2])] = checkpoints[cycle % 2]
                await until(lambda: labels(servers).count(name) >= replicas - 1)
                await more(answers, 8)
    assert {version for version, *_ in answers} == folders.keys()
    assert_whole(answers, folders)


async def test_the_base_and_a_candidate_run_on_the_spare_and_leave_the_serving_copy_alone(
    store, new_server, small_model, checkpoints
):
    servers = new_server(), new_server()
    current = publish(store, checkpoints[0])
    async with full_router(store, *servers) as router:
        await ask(router, current)
        [serving] = [server for server in servers if server.engine.weights_label == current]
        serving.calls.clear()
        candidate = write_candidate(store, checkpoints[1])
        answers = [await ask_for(router, version) for version in (candidate, BASE, candidate)]
    assert_whole(answers, {BASE: small_model, candidate: checkpoints[1]})
    assert not serving.chats() and RELOAD not in dict(serving.calls)


@pytest.mark.parametrize("says_so", [True, False], ids=["with an error", "in silence"])
async def test_a_reload_that_goes_wrong_never_serves(store, new_server, small_model, checkpoints, says_so):
    async def load_other_weights(server, body):
        body["kwargs"]["weights_path"] = str(checkpoints[1])
        if says_so:
            await server.engine.reload_weights(str(checkpoints[1]))
            raise EngineError("Out of memory half-way.", status=500)

    servers = new_server(), new_server()
    for server in servers:
        server.before[RELOAD] = partial(load_other_weights, server)
    candidate = write_candidate(store, checkpoints[0])
    async with full_router(store, *servers) as router, under_load(partial(ask_for, router, BASE)) as answers:
        with pytest.raises(EngineError, match="half-way" if says_so else "nats a token from the trainer"):
            await ask(router, candidate)
        await more(answers, 5)
    assert labels(servers) == ["default", "reloading"]

    async with full_router(store, *servers) as router:  # a new router must not take it for the base
        answers += await asyncio.gather(*(ask_for(router, BASE) for _ in range(8)))
    assert_whole(answers, {BASE: small_model})


async def test_the_spare_does_not_reload_between_one_callers_requests(store, new_server, checkpoints):
    async def one_after_another(version):
        for _ in range(8):
            await ask(router, version)
            await asyncio.sleep(0.1)

    servers, current = (new_server(), new_server()), publish(store, checkpoints[0])
    async with full_router(store, *servers) as router:
        await ask(router, current)
        await asyncio.gather(*map(one_after_another, (BASE, write_candidate(store, checkpoints[1]))))
    assert [route for server in servers for route, _ in server.calls].count(RELOAD) <= 6


async def test_a_version_of_a_higher_precision_serves_within_the_engines_limit(
    store, new_server, checkpoints, tmp_path
):
    scores = ProbeScores.load(folder := shutil.copytree(checkpoints[0], tmp_path / "copy"))
    replace(scores, trained=[each + 0.05 for each in scores.trained]).save(folder)
    async with full_router(store, new_server(), new_server(), dtype="bfloat16") as router:
        assert await ask(router, publish(store, folder))


async def test_an_engine_in_bfloat16_reloads_float32_weights(small_model, checkpoints):
    engine = engine_on(small_model, dtype="bfloat16")
    with serving(engine) as url:
        async with EngineClient(Address(url)) as client:
            await client.reload_weights(checkpoints[0])
            scores = ProbeScores.load(checkpoints[0])
            served = await scores.probe.score(client, "base")
    assert 1e-4 < gap(served, scores.trained) < 0.1 < scores.effect


async def test_an_engine_that_restarts_is_given_the_current_version_before_it_serves(
    store, new_server, checkpoints
):
    servers = new_server(), new_server()
    current = publish(store, checkpoints[0])
    async with full_router(store, *servers) as router:
        answers = [await ask_for(router, current)]
        for server in servers:
            server.stop()
            server.start()
        answers += [await ask_for(router, current) for _ in range(3)]
    assert_whole(answers, {current: checkpoints[0]})


async def test_a_version_whose_files_are_cut_short_is_refused_and_chat_goes_on(
    store, new_server, checkpoints, tmp_path
):
    broken = shutil.copytree(checkpoints[0], tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"half")
    async with full_router(store, new_server(), new_server()) as router:
        with pytest.raises(EngineError, match="cannot load version"):
            await ask(router, write_candidate(store, broken))
        assert await ask(router, BASE)
