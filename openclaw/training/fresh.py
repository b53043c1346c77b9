"""Fresh samples: for each hinted turn, the start of the reply that the teacher itself would have given.

A stored reply shows the teacher only prefixes that ignored the hint. Trained on those alone, a model learns
to open with "Ahoy!" but not what follows it, and to say it again after each paragraph.
"""

import zlib
from dataclasses import replace
from itertools import chain

from openclaw.codec import Codec
from openclaw.concurrency import together
from openclaw.config import Config
from openclaw.engine.client import EngineClient
from openclaw.records import Sample, Sampling
from openclaw.redact import has_secret
from openclaw.training.teacher import teacher_limit

_TEMPERATURE = 0.5


async def fresh_samples(
    teacher: EngineClient, model: str, samples: list[Sample], codec: Codec, config: Config
) -> list[Sample]:
    """To train on beside `samples`. Only `distill` can use them: its loss does not ask who drew a token."""
    hinted = [sample for sample in samples if sample.teacher_prompts]
    if config.train.method != "distill" or not config.train.fresh_tokens or not hinted:
        return []
    limit = min((await teacher.info()).max_context - 1, teacher_limit(config), config.train.max_tokens)

    async def draw(number: int) -> Sample | None:
        sample = hinted[number % len(hinted)]
        (prompt,) = sample.teacher_prompts
        longest_prompt = max(map(len, chain([prompt], *sample.earlier_prompts)))
        if (room := min(config.train.fresh_tokens, limit - longest_prompt)) < 1:
            return None
        sampling = Sampling(room, _TEMPERATURE, seed=zlib.crc32(repr((number, prompt)).encode()))
        reply = await teacher.generate(model, prompt, sampling, stop_ids=codec.stop_ids)
        if has_secret(codec.decode(reply.ids)):
            return None
        return replace(sample, response_ids=reply.ids, sampler_logprobs=reply.logprobs, fresh=True)

    drawn = await together(map(draw, range(max(len(hinted), config.train.fresh_samples))))
    return [sample for sample in drawn if sample]
