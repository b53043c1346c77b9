"""What we rely on from any engine. It runs against the built-in server and against real vLLM."""

import asyncio
import json
import secrets
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from pytest import approx
from tokenizers import Tokenizer

from openclaw.engine.client import UNIX, EngineClient, EngineError
from openclaw.engine.protocol import completion_body, joined, read_adapters
from openclaw.records import Sampling, Structure
from tests.engine.reference import logprob_rows, prompt, reply_logprobs
from tests.support.engines import launched_stage, vllm_python
from tests.support.ports import WEB_PAGE, listening, process_tree

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(2400)]  # the first test may have to install vLLM

GREEDY = Sampling(max_tokens=6, temperature=0)
SEEDED = Sampling(max_tokens=6, seed=3)
CLOSE = {"abs": 1e-3}


@pytest.fixture(scope="module", params=["builtin", pytest.param("vllm", marks=pytest.mark.slow)])
def stage(request, tiny_model):
    python = str(vllm_python()) if request.param == "vllm" else None
    with launched_stage(tiny_model, kind=request.param, python=python) as stage:
        yield stage


@pytest.fixture
def address(stage):
    return stage[1]


@pytest.fixture
async def client(address):
    async with EngineClient(address) as client:
        yield client


@pytest.fixture
def base(tiny_model):
    return str(tiny_model.resolve())


@asynccontextmanager
async def loaded(client, folder):
    name = secrets.token_hex(4)
    await client.load_adapter(name, folder)
    yield name
    await client.unload_adapter(name)


async def test_it_names_its_model_and_window(client, base):
    await client.check_health()
    info = await client.info()
    assert (info.model, info.max_context) == (base, 32768)


async def test_no_port_of_a_launched_engine_serves_a_stranger_or_a_web_page(stage, client, base):
    process, address = stage
    ports = listening(process_tree(process.pid))
    assert all(port.is_loopback for port in ports)
    routes = [
        ("GET", "/health"),
        ("POST", "/sleep"),
        ("POST", "/collective_rpc"),
        ("POST", "/v1/completions"),
    ]
    if address.url.startswith(UNIX):  # what is left is PyTorch's, and speaks no HTTP
        asking = [asyncio.to_thread(port.status, "POST", "/sleep", WEB_PAGE) for port in ports]
        assert not any(await asyncio.gather(*asking))
        sockets = [each.laddr for one in process_tree(process.pid) for each in one.net_connections("unix")]
        assert {Path(path).parent.stat().st_mode & 0o777 for path in sockets if path} == {0o700}
    else:
        [port] = ports
        assert {port.status(*route, headers) for route in routes for headers in ({}, WEB_PAGE)} == {401}
    await client.probe(base)


async def test_a_launched_engine_refuses_a_wrong_key(address):
    async with EngineClient(replace(address, key="wrong")) as stranger:
        with pytest.raises(EngineError) as refusal:
            await stranger.info()
    assert refusal.value.status == 401


@pytest.mark.parametrize(
    "settings",
    [{}, {"temperature": 0}, {"temperature": 0.3, "top_p": 0.5}, {"top_k": 3, "frequency_penalty": 2}],
)
async def test_logprobs_are_those_before_temperature_truncation_and_penalties(client, base, settings):
    reply = await client.generate(base, prompt(20), Sampling(max_tokens=6, seed=0, **settings))
    assert reply.logprobs == approx(reply_logprobs(base, prompt(20), reply.ids), **CLOSE)


async def test_a_reply_cut_at_its_limit_gets_no_end_token(client, base):
    reply = await client.generate(base, prompt(20), GREEDY)
    assert reply.finish_reason == "length"
    assert reply.ids == logprob_rows(base, prompt(20) + reply.ids[:-1], 6).argmax(-1).tolist()


async def test_plain_and_streamed_agree_with_each_other_and_with_usage(client, base):
    streamed = await client.generate(base, prompt(20), GREEDY)
    plain = await client.complete(completion_body(base, prompt(20), GREEDY))
    (choice,) = plain["choices"]
    assert (choice["prompt_token_ids"], choice["token_ids"]) == (prompt(20), streamed.ids)
    assert choice["logprobs"]["token_logprobs"] == approx(streamed.logprobs, **CLOSE)
    assert (plain["usage"]["prompt_tokens"], plain["usage"]["completion_tokens"]) == (20, 6)


async def test_a_seed_repeats_its_reply_among_other_requests(client, base):
    def ask(seed):
        return client.generate(base, prompt(20), Sampling(max_tokens=6, seed=seed))

    alone = await ask(7)
    other, again = await asyncio.gather(ask(8), ask(7))
    assert again.ids == alone.ids != other.ids


@pytest.mark.parametrize("settings", [{"top_k": 1}, {"top_p": 1e-6}])
async def test_the_narrowest_truncation_is_greedy(client, base, settings):
    narrow = await client.generate(base, prompt(20), Sampling(max_tokens=6, **settings))
    assert narrow.ids == (await client.generate(base, prompt(20), GREEDY)).ids


async def test_penalties_count_the_reply_and_not_the_prompt(client, base):
    sampling = Sampling(max_tokens=24, temperature=0, presence_penalty=-2, frequency_penalty=-1)
    reply = await client.generate(base, prompt(20), sampling)
    for index, row in enumerate(logprob_rows(base, prompt(20) + reply.ids[:-1], 24)):
        for id_ in set(reply.ids[:index]):
            row[id_] += 2 + reply.ids[:index].count(id_)
        assert reply.ids[index] == row.argmax()
    assert len(set(reply.ids)) < 24


async def test_a_stop_id_ends_the_reply_and_belongs_to_it(client, base):
    whole = await client.generate(base, prompt(20), SEEDED)
    reply = await client.generate(base, prompt(20), SEEDED, stop_ids=[whole.ids[2]])
    assert (reply.ids, reply.finish_reason) == (whole.ids[:3], "stop")


async def test_a_stop_string_across_tokens_ends_the_reply_at_the_token_that_completes_it(client, base):
    tokenizer = Tokenizer.from_file(f"{base}/tokenizer.json")
    whole = await client.generate(base, prompt(20), SEEDED)
    stop = tokenizer.decode(whole.ids[2:3]) + tokenizer.decode(whole.ids[3:4])[0]
    reply = await client.generate(base, prompt(20), replace(SEEDED, stop=(stop,)))
    assert (reply.ids, reply.finish_reason) == (whole.ids[:4], "stop")


@pytest.mark.parametrize("forced_call", [False, True], ids=["answer", "call"])
async def test_a_grammar_shapes_the_reply_and_each_token_has_a_logprob(client, base, codec, forced_call):
    city = {"city": {"$ref": "#/$defs/city"}}
    schema = {"type": "object", "properties": city, "required": ["city"], "additionalProperties": False}
    schema["$defs"] = {"city": {"enum": ["Oslo", "Tromsø"]}}
    tools = [{"type": "function", "function": {"name": "go", "parameters": schema}}] * forced_call
    grammar = codec.grammar(Structure(None if forced_call else schema), tools, parallel=False)
    chunks = client.stream(base, prompt(20), Sampling(64, seed=0), stop_ids=codec.stop_ids, grammar=grammar)
    reply = joined([chunk async for chunk in chunks])
    parser = codec.reply_parser(prompt(20), tools, structured=True)
    parser.feed(reply.ids)
    parser.finish()
    said = parser.message
    written = said["tool_calls"][0]["function"]["arguments"] if forced_call else json.loads(said["content"])
    assert written in ({"city": "Oslo"}, {"city": "Tromsø"})
    assert (reply.finish_reason, reply.ids[-1] in codec.stop_ids) == ("stop", True)
    # vLLM gives the probability among the allowed tokens, and the built-in server that among all.
    free = reply_logprobs(base, prompt(20), reply.ids)
    assert all(own - 1e-3 <= given <= 1e-3 for own, given in zip(free, reply.logprobs, strict=True))


async def test_a_faulty_grammar_gets_400_and_the_engine_goes_on(client, base):
    with pytest.raises(EngineError) as refusal:
        await client.complete(completion_body(base, prompt(5), GREEDY, grammar="start: missing"))
    assert refusal.value.status == 400
    await client.probe(base)


async def test_next_logprobs_gives_the_chosen_tokens_however_unlikely(client, base):
    chosen = [500, 17, 99_000, 17, *range(30)]
    (row,) = logprob_rows(base, prompt(40), 1)
    assert await client.next_logprobs(base, prompt(40), chosen) == approx(row[chosen].tolist(), **CLOSE)


@pytest.mark.parametrize("top_k", [0, 4])
async def test_score_gives_every_position_even_of_a_cached_prompt(client, base, top_k):
    ids = prompt(300, seed=1)
    await client.generate(base, ids, GREEDY)
    scores = await client.score(base, ids, 250, top_k)
    assert [score.logprob for score in scores] == approx(reply_logprobs(base, ids[:250], ids[250:]), **CLOSE)
    for score, row in zip(scores, logprob_rows(base, ids[:-1], 50), strict=True):
        top = row.topk(top_k)
        assert score.top == approx(dict(zip(top.indices.tolist(), top.values.tolist(), strict=True)), **CLOSE)


async def test_adapters_and_the_base_in_flight_together_each_match_peft(client, base, adapters):
    async with loaded(client, adapters[0]) as first, loaded(client, adapters[1]) as second:
        assert read_adapters(await client.get("/v1/models")) == {
            first: str(adapters[0]),
            second: str(adapters[1]),
        }
        assert (await client.info()).model == base
        cases = [(first, adapters[0]), (base, None), (second, adapters[1])] * 2
        replies = await asyncio.gather(*(client.generate(name, prompt(50), GREEDY) for name, _ in cases))
    for (_, folder), reply in zip(cases, replies, strict=True):
        assert reply.logprobs == approx(reply_logprobs(base, prompt(50), reply.ids, folder), **CLOSE)
    assert len({tuple(reply.ids) for reply in replies}) == 3


async def test_prompts_are_scored_beside_other_requests(client, base, adapters):
    async with loaded(client, adapters[0]) as name:
        prompts = [prompt(40, seed=seed) for seed in range(3)]
        chat = client.generate(name, prompt(5), Sampling(max_tokens=24, temperature=0))
        _, *scored = await asyncio.gather(chat, *(client.score(name, ids, 30) for ids in prompts))
    for ids, scores in zip(prompts, scored, strict=True):
        expected = reply_logprobs(base, ids[:30], ids[30:], adapters[0])
        assert [score.logprob for score in scores] == approx(expected, **CLOSE)


async def test_a_prefix_is_reused_but_never_across_adapters_or_salts(client, base, adapters):
    async def cached_tokens(model, ending, **fields):
        ids = [*prompt(300, seed=2), ending]
        answer = await client.complete(completion_body(model, ids, GREEDY) | fields)
        return (answer["usage"].get("prompt_tokens_details") or {}).get("cached_tokens", 0)

    assert await cached_tokens(base, 5) == 0
    assert await cached_tokens(base, 6) >= 256
    async with loaded(client, adapters[0]) as name:
        assert await cached_tokens(name, 7) == 0
        assert await cached_tokens(name, 8) >= 256
    for salt in ("one", "another"):
        assert await cached_tokens(base, 9, cache_salt=salt) == 0
        assert await cached_tokens(base, 10, cache_salt=salt) >= 256


async def test_an_adapter_loads_once_and_is_gone_after_unloading(client, adapters, tmp_path):
    async with loaded(client, adapters[0]) as name:
        with pytest.raises(EngineError) as twice:
            await client.load_adapter(name, adapters[1])
    with pytest.raises(EngineError) as gone:
        await client.generate(name, prompt(5), GREEDY)
    with pytest.raises(EngineError):
        await client.load_adapter("empty", tmp_path)
    assert (twice.value.status, gone.value.status) == (400, 404)
    assert read_adapters(await client.get("/v1/models")) == {}


@pytest.mark.parametrize("ids", [[], [10**7], [5] * 32768], ids=["empty", "no such token", "too long"])
async def test_a_bad_prompt_gets_400_and_the_engine_goes_on(client, base, ids):
    with pytest.raises(EngineError) as refusal:
        await client.generate(base, ids, GREEDY)
    assert refusal.value.status == 400
    await client.probe(base)


async def test_a_closed_stream_leaves_the_engine_working(client, base):
    async with aclosing(client.stream(base, prompt(5), Sampling(max_tokens=30_000))) as chunks:
        assert (await anext(chunks)).finish_reason is None
    await client.probe(base)
