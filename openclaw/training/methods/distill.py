"""`distill`, the default: KL to the hinted teacher over the whole vocabulary, with two additions.

Fresh samples. A stored reply shows the teacher only prefixes that ignored the hint. Trained on those alone, a
model learns to open with "Ahoy!" but not what follows it, and says it again after each paragraph. So a step
also trains on the start of the reply that the teacher itself would have given.

Earlier hints. A teacher that sees only the latest hint would undo what those before it taught. So each of
those has a teacher too, and each position of the reply follows the one whose hint matters most there.
"""

from __future__ import annotations

import zlib
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, ClassVar

from openclaw.config.train import LossConfig, TrainConfig
from openclaw.records import JudgedTurn, Sample, Sampling, Verdict
from openclaw.runtime.concurrency import gather_all
from openclaw.training.batch import Batch, Signal
from openclaw.training.losses import LossInputs, LossOutputs, TeacherInputs, kl
from openclaw.training.methods import Method, longest_hint

if TYPE_CHECKING:
    from torch import Tensor

    from openclaw.training.teacher import Teacher

_FRESH_TEMPERATURE = 0.5
_SEARCHED = 32
"""How many of the latest corrections are read, in search of different hints."""
_HEAD_START = 0.1
"""How much more probability an earlier hint must move than the new one, to keep a position."""
_SURVIVING = 1 / 3
"""An earlier hint counts in full if this share of its effect outlasts the hints after it."""


class Distill(Method):
    defaults: ClassVar = {"lr": 1e-4, "passes": 2}
    learns_lessons = True
    needs_hints = True  # approved turns only hold it in place: alone, Adam would amplify their noise

    def signal(self, verdict: Verdict) -> Signal:
        hints = longest_hint(verdict)
        return Signal(hints=hints) if hints else Signal(reward=max(verdict.reward, 0.0))

    async def prepare(self, batch: Batch, teacher: Teacher, config: TrainConfig) -> list[Sample]:
        hints = earlier_hints(batch, config.earlier_hints)
        samples = [
            _with_earlier_hints(sample, judged, hints, teacher, config)
            for sample, judged in zip(batch.samples, batch.turns, strict=True)
        ]
        return samples + await _fresh_samples(samples, teacher, config)

    def rate_teachers(self, x: TeacherInputs, at: slice, config: LossConfig) -> list[Tensor]:
        """Rate each hint by how much probability it moves at each position."""
        base_TV = x.base(at)
        (new_TV,) = x.own(at, base_TV)
        earlier = (_lasting_effect(base_TV, alone_TV, followed_TV) for alone_TV, followed_TV in x.earlier(at))
        return [_effect(base_TV, new_TV) + _HEAD_START, *earlier]

    def loss(self, x: LossInputs, config: LossConfig) -> LossOutputs:
        """KL(teacher ‖ policy) on a hinted turn. On an approved one KL(old ‖ policy), to hold what works."""
        if x.teacher_TV is None:
            return LossOutputs(kl(x.old_TV, x.policy_TV).sum())
        return LossOutputs(kl((x.teacher_TV / config.teacher_temperature).log_softmax(-1), x.policy_TV).sum())


def earlier_hints(batch: Batch, limit: int) -> list[str]:
    """The user's distinct corrections that trained the current version, latest first."""
    corrections = batch.recall(_SEARCHED) if limit else []
    hints = (hint for judged in corrections for hint in longest_hint(judged.verdict))
    return list(dict.fromkeys(hints))[:limit]


def _with_earlier_hints(
    sample: Sample, judged: JudgedTurn, hints: list[str], teacher: Teacher, config: TrainConfig
) -> Sample:
    """Add two teacher prompts for each earlier hint: with it alone, and with the later hints after it."""
    if not (said := list(longest_hint(judged.verdict))):
        return sample
    pairs = []
    for hint in (hint for hint in hints if hint != said[-1]):
        said.insert(0, hint)
        alone, followed = teacher.prompt(judged.turn, hint), teacher.prompt(judged.turn, " ".join(said))
        if len(followed) + len(sample.response_ids) > config.max_tokens:
            break
        pairs.append((alone, followed))
    return replace(sample, earlier_prompts=tuple(pairs))


async def _fresh_samples(samples: list[Sample], teacher: Teacher, config: TrainConfig) -> list[Sample]:
    """Copies of the hinted samples, with a reply that the teacher generates in place of the stored one."""
    hinted = [sample for sample in samples if sample.teacher_prompts]
    if not (teacher.can_generate and config.fresh_tokens and hinted):
        return []
    limit = min(await teacher.window(), config.max_tokens)

    async def draw(number: int) -> Sample | None:
        sample = hinted[number % len(hinted)]
        (prompt,) = sample.teacher_prompts
        longest_prompt = max(map(len, chain([prompt], *sample.earlier_prompts)))
        if (room := min(config.fresh_tokens, limit - longest_prompt)) < 1:
            return None
        sampling = Sampling(room, _FRESH_TEMPERATURE, seed=zlib.crc32(repr((number, prompt)).encode()))
        if (reply := await teacher.generate(prompt, sampling)) is None:
            return None
        return replace(sample, response_ids=reply.ids, sampler_logprobs=reply.logprobs, fresh=True)

    drawn = await gather_all(map(draw, range(max(len(hinted), config.fresh_samples))))
    return [sample for sample in drawn if sample]


def _effect(base_TV: Tensor, hinted_TV: Tensor) -> Tensor:
    """The probability that a hint moves at each position, which is the total variation from the base."""
    return (hinted_TV.exp() - base_TV.exp()).clamp(min=0).sum(-1)


def _lasting_effect(base_TV: Tensor, alone_TV: Tensor, followed_TV: Tensor) -> Tensor:
    """An earlier hint's effect, reduced where the later hints cancel it."""
    surviving_T = _effect(base_TV, alone_TV.minimum(followed_TV))
    return _effect(base_TV, alone_TV).minimum(surviving_T / _SURVIVING)


METHOD = Distill()
