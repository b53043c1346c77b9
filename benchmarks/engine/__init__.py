"""The built-in engine over HTTP, beside llama.cpp in a process of its own, on granite-4.0-350m.

The contenders take turns, and no prompt comes twice. Ours runs as `up` starts it, and samples.
"""

import asyncio
import os
import statistics
import time
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.engine.precision import bandwidth_gb_s, distances, save_adapter, weights_gb
from benchmarks.engine.rival import Timed, llama_cpp
from benchmarks.figure import Figure
from benchmarks.processes import apart
from openclaw.engine.client import EngineClient
from openclaw.engine.protocol import completion_body
from openclaw.records import Sampling
from openclaw.runtime.environment import CPU_THREADS
from tests.engine.reference import prompt
from tests.support.engines import launched_engine
from tests.support.models import GRANITE

PROMPT, REPLY = 32, 64
STREAMS = 8
TEMPERATURE = 0.7
_seeds = count()


def measure():
    os.environ.update(CPU_THREADS)
    with TemporaryDirectory() as folder:
        apart(save_adapter, adapter := Path(folder))
        yield from in_16_bits(adapter)
        yield from in_8_bits(adapter)


def in_16_bits(adapter):
    with ours("none", adapter) as (base, tuned, scores), llama_cpp("BF16") as rival:
        one, with_adapter, theirs = by_turns(decoding, base, tuned, rival, rounds=7)
        yield Figure("One stream, against BF16", one, theirs, "tokens/s", at_least=1)
        yield Figure("The same, with an adapter on ours", with_adapter, theirs, "tokens/s", at_least=0.9)
        name = "Weights read in that stream, against the memory's bandwidth"
        yield Figure(name, one * weights_gb(), apart(bandwidth_gb_s), "GB/s")
        many = by_turns(partial(decoding, streams=STREAMS), base, rival, rounds=3)
        yield Figure(f"{STREAMS} streams in all", *many, "tokens/s", at_least=1)
        for length, rounds in (256, 7), (4000, 1):
            rates = by_turns(partial(reading, length=length), base, rival, rounds=rounds)
            yield Figure(f"Reading a prompt of {length:,} tokens", *rates, "tokens/s", at_least=1.5)
        yield from distances("none", adapter, scores)


def in_8_bits(adapter):
    with ours("int8", adapter) as (base, _, scores), llama_cpp("Q8_0") as rival:
        rates = by_turns(decoding, base, rival, rounds=7)
        yield Figure("One stream in 8 bits, against Q8_0", *rates, "tokens/s", at_least=1)
        yield from distances("int8", adapter, scores)


def by_turns(work, *contenders, rounds):
    """The median of `work` for each."""
    return map(statistics.median, zip(*([*map(work, contenders)] for _ in range(rounds)), strict=True))


def decoding(contender, streams=1):
    return contender([prompt(PROMPT, next(_seeds)) for _ in range(streams)], REPLY).tokens_per_s


def reading(contender, length):
    return length / contender([prompt(length, next(_seeds))], 1).first_s


@contextmanager
def ours(quantize, adapter):
    """Contenders without the adapter and with it, and a function that samples a reply with it."""
    with launched_engine(GRANITE, quantize=quantize, kind="builtin") as address, asyncio.Runner() as runner:
        client = EngineClient(address)
        runner.run(client.load_adapter("tuned", adapter))
        yield (
            lambda prompts, tokens: runner.run(together(client, GRANITE, prompts, tokens)),
            lambda prompts, tokens: runner.run(together(client, "tuned", prompts, tokens)),
            lambda ids: runner.run(client.generate("tuned", ids, Sampling(REPLY, TEMPERATURE, seed=0))),
        )
        runner.run(client.close())


async def together(client, model, prompts, tokens):
    started, replies, firsts = time.perf_counter(), [[] for _ in prompts], []

    async def write(prompt_ids, reply):
        body = completion_body(model, prompt_ids, Sampling(tokens, TEMPERATURE, seed=0))
        async for chunk in client.stream_body(body | {"ignore_eos": True}):
            reply += chunk.ids
            if reply == chunk.ids:
                firsts.append((time.perf_counter() - started, sum(map(len, replies))))

    await asyncio.gather(*map(write, prompts, replies))
    first_s, by_first = firsts[-1]
    return Timed(replies, first_s, time.perf_counter() - started, by_first)
