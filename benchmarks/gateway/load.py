"""The client. It builds its requests before it starts the clock, and checks the replies afterwards."""

import asyncio
import random
import re
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp
import orjson

from benchmarks.gateway.contenders import Contender
from benchmarks.gateway.traffic import Request

_TOKEN = re.compile(rb'"content": ?"[^"]')


@dataclass(frozen=True)
class Latency:
    first_token_ms: float
    whole_reply_ms: float

    def __sub__(self, other: "Latency") -> "Latency":
        return Latency(self.first_token_ms - other.first_token_ms, self.whole_reply_ms - other.whole_reply_ms)


@dataclass(frozen=True)
class Throughput:
    requests_a_second: float
    cpu_ms_a_request: float


async def one_at_a_time(
    http: aiohttp.ClientSession, contenders: Sequence[Contender], requests: Sequence[Request]
) -> list[Latency]:
    """The medians of each contender. All get one request, in a random order, before any gets the next."""
    rng = random.Random(0)
    taken: dict[Contender, list[Latency]] = {contender: [] for contender in contenders}
    for request in requests:
        for contender in rng.sample(contenders, len(contenders)):
            latency, frames = await _ask(http, contender, request)
            _check(frames, request)
            taken[contender].append(latency)
            await _until_idle(contender)
    return [
        Latency(
            statistics.median(each.first_token_ms for each in latencies),
            statistics.median(each.whole_reply_ms for each in latencies),
        )
        for latencies in taken.values()
    ]


async def all_at_once(
    http: aiohttp.ClientSession, contender: Contender, conversations: Sequence[Sequence[Request]]
) -> Throughput:
    """Work that it leaves until after the last byte counts as CPU time, and not against its rate."""

    async def converse(requests: Sequence[Request]) -> list[tuple[bytes, Request]]:
        return [((await _ask(http, contender, request))[1], request) for request in requests]

    cpu_s, started = contender.cpu_s(), time.perf_counter()
    streams = await asyncio.gather(*map(converse, conversations))
    seconds = time.perf_counter() - started
    await _until_idle(contender, quiet_s=0.2)
    replies = [reply for stream in streams for reply in stream]
    for frames, request in replies:
        _check(frames, request)
    return Throughput(len(replies) / seconds, 1000 * (contender.cpu_s() - cpu_s) / len(replies))


async def _ask(http: aiohttp.ClientSession, contender: Contender, request: Request) -> tuple[Latency, bytes]:
    url = contender.url + contender.route.format(request.session_id)
    headers = {"content-type": "application/json", "x-session-id": request.session_id}
    frames, started = b"", time.perf_counter()
    async with http.post(url, data=request.body, headers=headers, raise_for_status=True) as response:
        while not _TOKEN.search(frames):
            assert not response.content.at_eof(), frames
            frames += await response.content.readany()
        first_token = time.perf_counter()
        frames += await response.content.read()
        ended = time.perf_counter()
    contender.served.append(request.session_id)
    return Latency(1000 * (first_token - started), 1000 * (ended - started)), frames


def _check(frames: bytes, request: Request) -> None:
    *chunks, done = (frame.removeprefix(b"data: ") for frame in frames.strip().split(b"\n\n"))
    text = "".join(orjson.loads(chunk)["choices"][0]["delta"].get("content", "") for chunk in chunks)
    assert (text, done) == (request.reply, b"[DONE]"), frames[-500:]


async def _until_idle(contender: Contender, quiet_s: float = 0.02) -> None:
    """What one contender does after its reply must not slow the next."""
    before = None
    while before != (before := contender.cpu_s()):
        await asyncio.sleep(quiet_s)
