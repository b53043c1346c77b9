"""What the built-in server does beyond the contract."""

import asyncio
import math
import shutil
import threading
from collections import Counter
from contextlib import aclosing, asynccontextmanager

import pytest
import torch
from pytest import approx
from safetensors.torch import load_file, save_file

from openclaw.engine.builtin.job import Completion, Sampler
from openclaw.engine.builtin.prefix_cache import BLOCK
from openclaw.engine.client import EngineClient, EngineError
from openclaw.engine.protocol import Priority, completion_body
from openclaw.errors import UserError
from openclaw.model.hub import model_folder
from openclaw.records import Drop, Sampling
from openclaw.store.locks import Address
from tests.engine.reference import prompt, reply_logprobs, save_adapter
from tests.engine.small import ALIGNED, ENDLESS, VOCABULARY, engine_on, save_model
from tests.support.engines import serving
from tests.support.models import GRANITE
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

GREEDY = Sampling(max_tokens=4, temperature=0)
GRANITE_LIKE = {"num_local_experts": 0, "mamba_n_heads": 4, "position_embedding_type": "rope"}


def ids(length, seed=0):
    return prompt(length, seed, VOCABULARY)


@asynccontextmanager
async def running(folder, **limits):
    engine = engine_on(folder, **limits)
    with serving(engine) as url:
        async with EngineClient(Address(url)) as client:
            yield engine, client


def record_passes(engine):
    passes, logprobs = [], engine._model.logprobs
    engine._model.logprobs = lambda segments, interrupt: (
        passes.append(segments) or logprobs(segments, interrupt)
    )
    return passes


async def cached_tokens(client, prompt_ids, model="base", **extra):
    answer = await client.complete(completion_body(model, prompt_ids, Sampling(max_tokens=1)) | extra)
    return answer["usage"]["prompt_tokens_details"]["cached_tokens"]


async def assert_matches_transformers(folder, adapter, tolerance):
    """Prompts in slices, a reused prefix and mixed adapters, all in the same passes."""
    cases = [("base", ids(70), None), ("tuned", ids(70), adapter), ("base", ids(70)[:50] + ids(9, 1), None)]
    async with running(folder, prompt_tokens=24) as (_, client):
        await client.load_adapter("tuned", adapter)
        replies = await asyncio.gather(*(client.generate(name, given, GREEDY) for name, given, _ in cases))
    for (_, given, source), reply in zip(cases, replies, strict=True):
        assert reply.logprobs == approx(reply_logprobs(folder, given, reply.ids, source), abs=tolerance)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"attention_bias": True}),
        ("qwen3", {"head_dim": 16}),
        ("mistral", {"sliding_window": 12}),
        ("granitemoehybrid", GRANITE_LIKE | {"layer_types": ["attention"] * 2, "logits_scaling": 4.0}),
    ],
)
async def test_an_architecture_matches_transformers(tmp_path, kind, settings):
    folder = save_model(tmp_path / "model", kind, **settings)
    await assert_matches_transformers(folder, save_adapter(folder, tmp_path / "adapter", 0), 1e-4)


SCALED = {
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.5,
    "attention_multiplier": 0.1,
    "logits_scaling": 4.0,
}


@pytest.mark.parametrize(
    ("kind", "settings", "is_lean"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}, True),
        ("llama", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e4}}, True),
        ("llama", {"dtype": "float32"}, True),
        ("llama", {"hidden_act": "gelu"}, False),
        ("qwen2", {}, True),
        ("qwen3", {"head_dim": 32}, True),
        ("mistral", {"sliding_window": None}, True),
        ("mistral", {"sliding_window": 12}, False),
        ("gemma3_text", {"sliding_window": 12}, False),
        ("granite", SCALED, True),
        ("granitemoehybrid", GRANITE_LIKE | SCALED | {"layer_types": ["attention"] * 2}, True),
    ],
)
async def test_compact_weights_match_transformers_in_float32(tmp_path, kind, settings, is_lean):
    folder = save_model(tmp_path / "model", kind, **{"dtype": "bfloat16"} | ALIGNED | settings)
    assert bool(engine_on(folder)._model._dense) == is_lean
    await assert_matches_transformers(folder, save_adapter(folder, tmp_path / "adapter", 0), 2e-4)


async def test_a_reply_keeps_its_numbers_where_attention_changes_kernels(tmp_path):
    async with running(save_model(tmp_path, dtype="bfloat16", **ALIGNED)) as (_, client):
        reply = await client.generate("base", ids(370), Sampling(max_tokens=30, seed=0))
    assert reply.logprobs == approx(reply_logprobs(tmp_path, ids(370), reply.ids), abs=2e-4)


@pytest.mark.slow
async def test_granite_matches_transformers(tmp_path):
    folder = model_folder(GRANITE, weights=True)
    await assert_matches_transformers(folder, save_adapter(folder, tmp_path, 0), 1e-3)


def test_a_model_with_recurrent_layers_is_refused_by_name(tmp_path):
    save_model(tmp_path, "granitemoehybrid", **GRANITE_LIKE | {"layer_types": ["mamba", "attention"]})
    with pytest.raises(UserError, match="cannot serve GraniteMoeHybridForCausalLM"):
        engine_on(tmp_path)


async def test_a_reply_that_outgrows_its_room_keeps_its_numbers(small_model):
    async with running(small_model) as (_, client):
        reply = await client.generate("base", ids(5), Sampling(max_tokens=300, seed=0))
    assert reply.logprobs == approx(reply_logprobs(small_model, ids(5), reply.ids), abs=1e-4)


async def test_replies_share_passes_and_a_long_prompt_stalls_nobody(small_model):
    async with running(small_model, prompt_tokens=8) as (engine, client):
        passes = record_passes(engine)
        async with aclosing(client.stream("base", ids(3), ENDLESS)) as chatting:
            await anext(chatting)
            long = asyncio.create_task(client.score("base", ids(1600), 1))
            await until(lambda: len(engine.jobs) == 2)
            await client.probe("base")
            assert not long.done()
            assert len(await long) == 1599
    with_long_prompt = [segments for segments in passes if any(len(one.ids) == 8 for one in segments)]
    assert all(len(segments) > 1 for segments in with_long_prompt)
    assert max(sum(one.outputs for one in segments) for segments in passes) <= 8 + 1


async def test_requests_beyond_the_limit_wait_their_turn_but_a_probe_does_not(small_model):
    async with running(small_model, sequences=1) as (engine, client):
        async with aclosing(client.stream("base", ids(20), ENDLESS)) as first:
            await anext(first)
            second = asyncio.create_task(client.generate("base", ids(20), GREEDY))
            await until(lambda: len(engine.jobs) == 2)
            await client.probe("base")
            assert not second.done()
        assert len((await second).ids) == 4


async def test_a_prefix_that_arrives_many_times_at_once_is_computed_once(small_model):
    async with running(small_model, prompt_tokens=64) as (engine, client):
        passes = record_passes(engine)
        await asyncio.gather(*(client.next_logprobs("base", [*ids(640), n], [1]) for n in range(6)))
    assert sum(len(one.ids) for segments in passes for one in segments) < 2 * 640


def in_background(prompt_ids, sampling=GREEDY):
    return completion_body("base", prompt_ids, sampling) | {"priority": Priority.BACKGROUND}


@pytest.mark.parametrize("sizes", [{}, ALIGNED])
async def test_chat_interrupts_other_work_which_then_goes_on_unharmed(tmp_path, sizes):
    async with running(save_model(tmp_path, **sizes), patience_s=math.inf, sequences=1) as (engine, client):
        logprobs, begun, finished = engine._model.logprobs, threading.Event(), []

        def until_interrupted(segments, interrupt):
            if not begun.is_set():
                begun.set()
                interrupt.wait(60)
            result = logprobs(segments, interrupt)
            finished.extend(len(one.ids) for one in segments)
            return result

        engine._model.logprobs = until_interrupted
        work = asyncio.create_task(client.complete(in_background(ids(40))))
        await until(begun.is_set)
        await client.generate("base", ids(20, 1), GREEDY)
        (choice,) = (await work)["choices"]
    assert finished == [20, 1, 1, 1, 40, 1, 1, 1]
    expected = reply_logprobs(tmp_path, ids(40), choice["token_ids"])
    assert choice["logprobs"]["token_logprobs"] == approx(expected, abs=1e-4)


async def test_unbroken_chat_does_not_starve_other_work(small_model):
    async with (
        running(small_model, patience_s=0.01, turn_s=0.001) as (_, client),
        aclosing(client.stream("base", ids(3), ENDLESS)) as chatting,
    ):
        await anext(chatting)
        answer = await client.complete(in_background(ids(40)))
        assert (await anext(chatting)).finish_reason is None
    assert len(answer["choices"][0]["token_ids"]) == 4


def tokens_in_cache(engine):
    return BLOCK * sum(map(len, engine._scheduler.cache._pools.values()))


async def test_the_cache_is_bounded_and_chat_judge_and_trainer_never_evict_each_other(small_model):
    kinds = [{}, {"logprob_token_ids": [1, 2]}, {"priority": Priority.BACKGROUND}]
    async with running(small_model, cache_tokens=512) as (
        engine,
        client,
    ):
        for flooding in kinds:
            for kind in kinds:
                await cached_tokens(client, ids(200), **kind)
            for seed, length in enumerate([300, 300, 2000, 300], 1):
                await cached_tokens(client, ids(length, seed), **flooding)
                assert tokens_in_cache(engine) <= 3 * 512
            assert await cached_tokens(client, ids(300, 4), **flooding) == 288
            for kind in kinds:
                assert await cached_tokens(client, ids(200), **kind) == (0 if kind is flooding else 192)


async def test_a_version_that_warms_up_does_not_evict_the_one_that_serves(small_model, small_adapters):
    async with running(small_model, cache_tokens=320) as (engine, client):
        await client.load_adapter("next", small_adapters[0])
        await cached_tokens(client, ids(300))
        await cached_tokens(client, ids(300), "next", priority=Priority.WARM_UP)
        assert await cached_tokens(client, ids(300)) == 288
        assert await cached_tokens(client, ids(300), "next") == 288
        assert tokens_in_cache(engine) == 320


async def test_unloading_frees_an_adapters_prefixes_and_its_name_starts_afresh(small_model, small_adapters):
    async with running(small_model) as (engine, client):
        await client.load_adapter("tuned", small_adapters[0])
        await client.generate("tuned", ids(100), GREEDY)
        await client.unload_adapter("tuned")
        await until(lambda: tokens_in_cache(engine) == 0)
        await client.load_adapter("tuned", small_adapters[1])
        reply = await client.generate("tuned", ids(100), GREEDY)
    assert reply.logprobs == approx(
        reply_logprobs(small_model, ids(100), reply.ids, small_adapters[1]), abs=1e-4
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda tensors: {name.removeprefix("base_model."): value for name, value in tensors.items()},
        lambda tensors: {name: value[:-1] for name, value in tensors.items()},
        lambda tensors: dict(list(tensors.items())[1:]),
        lambda tensors: {},
    ],
    ids=["wrong prefix", "wrong shape", "half a pair", "empty"],
)
async def test_an_adapter_that_does_not_fit_is_refused_not_ignored(
    small_model, small_adapters, tmp_path, spoil
):
    shutil.copy(small_adapters[0] / "adapter_config.json", tmp_path)
    weights = "adapter_model.safetensors"
    save_file(spoil(load_file(small_adapters[0] / weights)), tmp_path / weights)
    async with running(small_model) as (engine, client):
        with pytest.raises(EngineError) as refusal:
            await client.load_adapter("bad", tmp_path)
    assert (refusal.value.status, engine.adapters) == (400, {})


@pytest.mark.parametrize("streamed", [True, False])
async def test_hanging_up_aborts_the_generation(small_model, streamed):
    async with running(small_model) as (engine, client):
        body = completion_body("base", ids(5), ENDLESS)
        asking = asyncio.create_task(
            client.generate("base", ids(5), ENDLESS) if streamed else client.complete(body)
        )
        await until(lambda: engine.jobs)
        (job,) = engine.jobs
        asking.cancel()
        await until(lambda: not engine.jobs)
    assert job.reply_length < ENDLESS.max_tokens
    assert job.kv is None


async def test_a_request_that_breaks_the_model_fails_alone(small_model):
    async with running(small_model) as (engine, client):
        logprobs = engine._model.logprobs

        def fragile(segments, interrupt):
            if any(list(one.ids) == [13] * 3 for one in segments):
                raise torch.OutOfMemoryError
            return logprobs(segments, interrupt)

        engine._model.logprobs = fragile
        async with aclosing(client.stream("base", ids(5), ENDLESS)) as neighbour:
            await anext(neighbour)
            with pytest.raises(EngineError, match="OutOfMemoryError"):
                await client.generate("base", [13] * 3, GREEDY)
            await client.probe("base")
            assert len(engine.jobs) >= 1 and not engine.jobs[0].ended


async def test_an_adapter_that_gives_nan_fails_only_its_own_requests(small_model, small_adapters, tmp_path):
    shutil.copy(small_adapters[0] / "adapter_config.json", tmp_path)
    tensors = load_file(small_adapters[0] / "adapter_model.safetensors")
    save_file(
        {name: value * torch.nan for name, value in tensors.items()}, tmp_path / "adapter_model.safetensors"
    )
    async with running(small_model) as (_, client):
        await client.load_adapter("nan", tmp_path)
        asks = [client.generate(name, ids(20), GREEDY) for name in ("nan", "base")]
        broken, sound = await asyncio.gather(*asks, return_exceptions=True)
    assert "not finite" in str(broken)
    assert sound.logprobs == approx(reply_logprobs(small_model, ids(20), sound.ids), abs=1e-4)


async def test_sleep_aborts_what_is_in_flight_and_refuses_what_comes(small_model):
    async with running(small_model) as (engine, client):
        in_flight = asyncio.create_task(client.generate("base", ids(5), ENDLESS))
        await until(lambda: engine.jobs)
        await client.sleep()
        assert await client.is_sleeping()
        with pytest.raises(EngineError) as aborted:
            await in_flight
        with pytest.raises(EngineError, match="asleep"):
            await client.probe("base")
        await client.wake()
        await client.probe("base")
    assert aborted.value.drop is Drop.ABORTED


@pytest.mark.parametrize(
    "field", [{"prompt": "text"}, {"n": 2}, {"min_p": 0.1}, {"top_p": 0}, {"stop": [""]}]
)
async def test_what_it_cannot_honour_gets_a_400_that_names_it(small_model, field):
    async with running(small_model) as (_, client):
        with pytest.raises(EngineError, match=next(iter(field))) as refusal:
            await client.complete(completion_body("base", [1], GREEDY) | field)
    assert refusal.value.status == 400


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.5, 0.3, 0.15, 0.05]),
        ({"temperature": 0.5}, [0.25 / 0.365, 0.09 / 0.365, 0.0225 / 0.365, 0.0025 / 0.365]),
        ({"top_p": 0.7}, [0.625, 0.375, 0, 0]),
        ({"top_k": 3}, [0.5 / 0.95, 0.3 / 0.95, 0.15 / 0.95, 0]),
        ({"top_k": 2, "top_p": 0.6}, [1, 0, 0, 0]),
    ],
)
def test_the_sampler_draws_from_the_stated_distribution(settings, expected):
    sampler = Sampler(Completion(model="base", prompt=[1], seed=0, **settings))
    logprobs = torch.tensor([0.5, 0.3, 0.15, 0.05]).log()
    draws = Counter(sampler.choose(logprobs) for _ in range(2000))
    assert [draws[id_] / 2000 for id_ in range(4)] == approx(expected, abs=0.03)
    assert set(draws) == {id_ for id_, share in enumerate(expected) if share}
