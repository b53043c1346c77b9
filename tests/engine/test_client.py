"""The client against an engine that answers badly."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import fields
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw.engine.client import Chunk, EngineClient, EngineError, EngineUnavailable
from openclaw.engine.http_server import LOOPBACK, bind, json_app, serve, url_of
from openclaw.engine.protocol import FrameReader, completion_body, joined, read_info
from openclaw.errors import UserError
from openclaw.records import Drop, Sampling
from openclaw.store.locks import Address

pytestmark = pytest.mark.anyio

SAMPLING = Sampling(max_tokens=9)
HANG = object()


def frame(ids, logprobs, reason=None, **extra):
    choice = {"token_ids": ids, "logprobs": {"token_logprobs": logprobs}, "finish_reason": reason}
    return {"choices": [choice | extra]}


@asynccontextmanager
async def engine_that_sends(*frames, **options):
    async def script():
        for item in frames:
            yield await asyncio.Future() if item is HANG else item

    async def completions(_):
        return script()

    sock = bind(LOOPBACK, 0)
    server = asyncio.create_task(serve(json_app({"POST /v1/completions": completions}, None), sock))
    try:
        async with EngineClient(Address(url_of(sock)), **options) as client:
            yield client
    finally:
        server.cancel()
        await asyncio.wait([server])


def test_every_sampling_setting_is_sent():
    inherited = {"temperature", "top_p", "top_k", "min_p", "repetition_penalty", "max_tokens"}
    assert inherited | {field.name for field in fields(Sampling)} <= set(completion_body("m", [1], SAMPLING))


async def test_empty_frames_and_a_huge_first_one_lose_no_ids(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    first = frame([7, 8], [-1.0, -2], prompt_token_ids=[100_000] * 200_000)
    rest = frame([], []), {"choices": []}, frame([9], [-0.5]), frame(None, None, "stop")
    async with engine_that_sends(first, *rest) as client:
        assert await client.generate("m", [1], SAMPLING) == Chunk([7, 8, 9], [-1, -2, -0.5], "stop")


@pytest.mark.parametrize(
    ("frames", "drop"),
    [
        ([frame([7, 8], [-1.0], "stop")], Drop.MISALIGNED),
        ([frame(None, [-1.0], "stop")], Drop.MISALIGNED),
        ([frame([7], [None], "stop")], Drop.MISALIGNED),
        ([frame(["7"], [-1.0], "stop")], Drop.MISALIGNED),
        ([frame([], [], "stop")], Drop.MISALIGNED),
        ([frame([7], [-1.0])], Drop.ABORTED),
        ([frame([7], [-1.0], "abort")], Drop.ABORTED),
        ([frame([7], [-1.0]), {"error": {"message": "boom", "code": 500}}], Drop.ENGINE_ERROR),
        ([{"choices": "none"}], Drop.ENGINE_ERROR),
    ],
)
async def test_a_reply_that_is_not_whole_is_an_error_with_its_reason(frames, drop):
    async with engine_that_sends(*frames) as client:
        with pytest.raises(EngineError) as failure:
            await client.generate("m", [1], SAMPLING)
    assert failure.value.drop is drop


def events(*frames):
    return b"".join(b"data: %b\n\n" % json.dumps(each, separators=(",", ":")).encode() for each in frames)


@given(st.sets(st.integers(1, 400)), st.booleans())
def test_how_the_bytes_arrive_changes_no_token(cuts, gather):
    first = frame([7], [-1.0], text='"prompt_token_ids":[', prompt_token_ids=[1, 2, 3])
    data = events(first, frame([8], [-2.0]), frame([9], [-3.0]), frame([10], [-4.0], "length"))
    reader, ends = FrameReader(gather=gather), [*sorted(cut for cut in cuts if cut < len(data)), len(data)]
    chunks = [chunk for start, end in pairwise([0, *ends]) for chunk in reader.read(data[start:end])]
    assert joined([*chunks, reader.last]) == Chunk([7, 8, 9, 10], [-1, -2, -3, -4], "length")


@pytest.mark.parametrize(("gather", "expected"), [(True, [[7], [8, 9]]), (False, [[7], [8], [9]])])
def test_tokens_that_arrive_together_are_joined_bar_the_first_and_come_before_an_error(gather, expected):
    data = events(*(frame([id_], [-1.0]) for id_ in (7, 8, 9)), frame([10], []))
    chunks = FrameReader(gather=gather).read(data)
    assert [next(chunks).ids for _ in expected] == expected
    with pytest.raises(EngineError, match="line up"):
        next(chunks)


async def test_a_generation_that_hangs_ends():
    async with engine_that_sends(frame([7], [-1.0]), HANG, read_timeout_s=0.2) as client:
        with pytest.raises(EngineUnavailable, match="in time"):
            await client.generate("m", [1], SAMPLING)


async def test_an_engine_that_is_not_there_is_unavailable():
    with bind(LOOPBACK, 0) as sock:
        closed = Address(url_of(sock))
    for address in (closed, lambda: None):
        async with EngineClient(address) as client:
            with pytest.raises(EngineUnavailable):
                await client.info()


def test_the_wanted_model_is_found_by_name_or_by_what_it_was_loaded_from():
    entries = [
        {"id": "a", "root": "org/a", "max_model_len": 8},
        {"id": "b", "root": "org/b", "max_model_len": 9},
    ]
    assert read_info({"data": entries}, "org/b").model == read_info({"data": entries}, "b").model == "b"
    assert read_info({"data": entries[:1]}, "/models/a").model == "a"
    with pytest.raises(EngineError, match="none of them"):
        read_info({"data": entries}, "org/c")


def test_a_port_in_use_gives_a_clear_error():
    with bind(LOOPBACK, 0) as taken, pytest.raises(UserError, match="is in use"):
        bind(*taken.getsockname())
