"""The built-in engine over HTTP, beside Transformers' `generate` in this process, on granite-4.0-350m."""

import asyncio
import statistics
import time

import torch
from transformers import AutoModelForCausalLM

from benchmarks.figure import Figure
from openclaw.engine.client import EngineClient
from openclaw.engine.protocol import completion_body
from openclaw.records import Sampling
from tests.engine.reference import prompt
from tests.support.engines import launched_engine
from tests.support.models import GRANITE

PROMPT, REPLY = 32, 64
STREAMS = 8
CONVERSATION, FOLLOW_UP = 4000, 32
TEMPERATURE = 0.7
ROUNDS = 3


def measure():
    model = AutoModelForCausalLM.from_pretrained(GRANITE, dtype=torch.float32)
    with launched_engine(GRANITE, kind="builtin") as address, asyncio.Runner() as runner:
        client = EngineClient(address)
        rounds = [  # the contenders take turns, and no prompt comes twice
            (
                generate(model, seed),
                runner.run(streams(client, 1, seed)),
                runner.run(streams(client, STREAMS, seed + 1)),
                *runner.run(two_turns(client, seed + 99)),
            )
            for seed in range(0, 100 * ROUNDS, 100)
        ]
        runner.run(client.close())
    plain, one, many, first, second = map(statistics.median, zip(*rounds, strict=True))
    yield Figure("One stream, against `generate`", one, plain, "tokens/s", at_least=1)
    yield Figure(f"{STREAMS} streams in all, against the same", many, plain, "tokens/s", at_least=3)
    name = f"First token of the second turn of {CONVERSATION:,} tokens, against the first turn's"
    yield Figure(name, second, first, "s", at_most=0.1)


def generate(model, seed):
    started = time.perf_counter()
    lengths = {"min_new_tokens": REPLY, "max_new_tokens": REPLY}
    model.generate(torch.tensor([prompt(PROMPT, seed)]), do_sample=True, temperature=TEMPERATURE, **lengths)
    return REPLY / (time.perf_counter() - started)


async def streams(client, count, seed):
    started = time.perf_counter()
    replies = await asyncio.gather(*(reply(client, prompt(PROMPT, seed + n), REPLY) for n in range(count)))
    return sum(len(ids) for ids, _ in replies) / (time.perf_counter() - started)


async def two_turns(client, seed):
    opening = prompt(CONVERSATION, seed)
    ids, first_s = await reply(client, opening, 16)
    _, second_s = await reply(client, opening + ids + prompt(FOLLOW_UP, -seed), 1)
    return first_s, second_s


async def reply(client, prompt_ids, tokens):
    """Its ids, and the seconds to the first."""
    body = completion_body(GRANITE, prompt_ids, Sampling(tokens, TEMPERATURE, seed=0)) | {"ignore_eos": True}
    started, ids, first_s = time.perf_counter(), [], None
    async for chunk in client.stream_body(body):
        first_s = first_s or time.perf_counter() - started
        ids += chunk.ids
    return ids, first_s
