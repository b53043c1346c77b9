"""What our gateway adds to an agent's request, beside rLLM's model gateway on the same scripted engine."""

import asyncio
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import aiohttp

from benchmarks.figure import Figure
from benchmarks.gateway import contenders
from benchmarks.gateway.contenders import Contender
from benchmarks.gateway.lessons import LESSONS
from benchmarks.gateway.load import Latency, Throughput, all_at_once, one_at_a_time
from benchmarks.gateway.traffic import TURNS, Kind, Request, conversation

STREAMS = 32
ROUNDS = 3
PACE_S = 0.01


def measure() -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contenders.engine() as direct,
        contenders.ours(direct.url, Path(folder) / "data") as ours,
        contenders.ours(direct.url, Path(folder) / "taught", LESSONS) as taught,
        contenders.rival(direct.url, Path(folder) / "traces.sqlite") as rival,
    ):
        figures = asyncio.run(_compare(direct, ours, taught, rival))
    yield from figures  # only now that the stores have been checked


async def _compare(direct: Contender, ours: Contender, taught: Contender, rival: Contender) -> list[Figure]:
    everyone = direct, ours, rival
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(keepalive_timeout=3)) as http:
        await one_at_a_time(http, [*everyone, taught], conversation("warm-up"))
        return [
            *await _latency(http, direct, ours, taught, rival),
            *await _throughput(http, everyone),
            *await _paced(http, everyone),
        ]


async def _latency(http: aiohttp.ClientSession, *everyone: Contender) -> list[Figure]:
    """`everyone` is the engine, our gateway without lessons and with them, and the rival."""

    async def added(requests: Iterable[Request]) -> list[Latency]:
        direct, *gateways = await one_at_a_time(http, everyone, [*requests])
        return [gateway - direct for gateway in gateways]

    def first_token(name: str, latencies: list[Latency], at_most: float | None = None) -> list[Figure]:
        ours, taught, rival = (each.first_token_ms for each in latencies)
        return [
            Figure(f"Added to the first token {name}", ours, rival, "ms", at_most=at_most),
            Figure(f"The same with {len(LESSONS)} lessons", taught, rival, "ms", at_most=at_most),
        ]

    chat = await added(chain(*_conversations("chat", 10)))
    tools = await added(chain(*_conversations("tools", 4)))
    edited = await added(chain(*_conversations("edited", 4)))
    unseen = await added(each[TURNS // 2] for each in _conversations("unseen", 15))
    return [
        *first_token("after new words", chat, at_most=1),
        *first_token("after a tool's result", tools),
        *first_token("with a new line in the system prompt", edited, at_most=2),
        *first_token("of a prompt never seen", unseen),
        Figure(
            "Added to the whole reply", chat[0].whole_reply_ms, chat[-1].whole_reply_ms, "ms", at_most=0.5
        ),
    ]


def _conversations(kind: Kind, count: int) -> list[list[Request]]:
    return [conversation(f"{kind}-{number}", kind) for number in range(count)]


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
