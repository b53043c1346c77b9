"""What our gateway adds to an agent's request, beside rLLM's model gateway on the same scripted engine."""

import asyncio
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import aiohttp

from benchmarks.figure import Figure
from benchmarks.gateway import contenders
from benchmarks.gateway.contenders import Contender
from benchmarks.gateway.load import Throughput, all_at_once, one_at_a_time
from benchmarks.gateway.traffic import TURNS, conversation

STREAMS = 32
ROUNDS = 3
PACE_S = 0.01


def measure() -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contenders.engine() as direct,
        contenders.ours(direct.url, Path(folder) / "data") as ours,
        contenders.rival(direct.url, Path(folder) / "traces.sqlite") as rival,
    ):
        figures = asyncio.run(_compare(direct, ours, rival))
    yield from figures  # only now that both stores have been checked


async def _compare(*everyone: Contender) -> list[Figure]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(keepalive_timeout=3)) as http:
        await one_at_a_time(http, everyone, conversation("warm-up"))
        return [
            *await _latency(http, everyone),
            *await _throughput(http, everyone),
            *await _paced(http, everyone),
        ]


async def _latency(http: aiohttp.ClientSession, everyone: tuple[Contender, ...]) -> list[Figure]:
    requests = [request for number in range(10) for request in conversation(f"alone-{number}")]
    direct, *gateways = await one_at_a_time(http, everyone, requests)
    first_token = [gateway.first_token_ms - direct.first_token_ms for gateway in gateways]
    whole_reply = [gateway.whole_reply_ms - direct.whole_reply_ms for gateway in gateways]

    requests = [conversation(f"unseen-{number}", unseen=True)[TURNS // 2] for number in range(15)]
    direct, *gateways = await one_at_a_time(http, everyone, requests)
    unseen = [gateway.first_token_ms - direct.first_token_ms for gateway in gateways]
    return [
        Figure("Added to the first token", *first_token, "ms", at_most=1),
        Figure("Added to the whole reply", *whole_reply, "ms", at_most=0.5),
        Figure("Added to the first token of a prompt never seen", *unseen, "ms"),
    ]


async def _throughput(http: aiohttp.ClientSession, everyone: tuple[Contender, ...]) -> list[Figure]:
    rounds = [await _at_once(http, everyone, f"round-{number}", slice(TURNS)) for number in range(ROUNDS)]
    by_contender = list(zip(*rounds, strict=True))
    direct, *rates = [statistics.median(run.requests_a_second for run in runs) for runs in by_contender]
    _, *cpu = [statistics.median(run.cpu_ms_a_request for run in runs) for runs in by_contender]
    return [
        Figure(f"Requests at {STREAMS} streams", *rates, "a second", at_least=2),
        Figure("The same, beside the engine with no gateway", rates[0], direct, "a second"),
        Figure("CPU time of a request", *cpu, "ms"),
    ]


async def _paced(http: aiohttp.ClientSession, everyone: tuple[Contender, ...]) -> list[Figure]:
    """At a real engine's speed, when no two tokens arrive together."""
    await http.post(f"{everyone[0].url}/pace", json=PACE_S, raise_for_status=True)
    direct, *gateways = await one_at_a_time(http, everyone, conversation("paced"))
    whole_reply = [gateway.whole_reply_ms - direct.whole_reply_ms for gateway in gateways]
    cpu = [run.cpu_ms_a_request for run in await _at_once(http, everyone[1:], "paced", slice(3, 5))]
    apart = f"With tokens {1000 * PACE_S:g} ms apart"
    return [
        Figure(f"{apart}: added to the whole reply", *whole_reply, "ms"),
        Figure(f"{apart}: CPU time of a request", *cpu, "ms"),
    ]


async def _at_once(
    http: aiohttp.ClientSession, among: tuple[Contender, ...], name: str, turns: slice
) -> list[Throughput]:
    conversations = [conversation(f"{name}-{stream}")[turns] for stream in range(STREAMS)]
    return [await all_at_once(http, contender, conversations) for contender in among]
