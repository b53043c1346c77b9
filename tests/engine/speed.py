"""The built-in engine's speed on Granite, for one core: `python -m tests.engine.speed`.

It counts CPU time, so that other work on the machine disturbs it less.
"""

import asyncio
import time

import torch

from openclaw.engine.client import EngineClient
from openclaw.records import Sampling
from openclaw.store.runtime import Address
from tests.engine.reference import prompt
from tests.support.engines import builtin_engine
from tests.support.models import GRANITE


async def timed(*requests):
    started = time.process_time()
    answers = await asyncio.gather(*requests)
    return answers, time.process_time() - started


async def measure(url):
    async with EngineClient(Address(url)) as client:
        await client.probe(GRANITE)
        for count in (1, 8, 16):
            asks = [client.generate(GRANITE, prompt(2, n), Sampling(32, seed=n)) for n in range(count)]
            replies, seconds = await timed(*asks)
            print(f"{count} at once: {sum(len(reply.ids) for reply in replies) / seconds:.0f} tokens/s")
        for ending, state in enumerate(["new", "cached"]):
            _, seconds = await timed(client.next_logprobs(GRANITE, [*prompt(1024), ending], [1, 2]))
            print(f"A {state} prompt of 1,024 tokens: {seconds:.2f} s")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with builtin_engine(GRANITE) as url:
        asyncio.run(measure(url))
