"""A turn's teachers, one for each hint, and which of them each position of the reply follows."""

from collections.abc import Callable
from itertools import chain

import torch
from torch import Tensor

from openclaw.config.train import LossConfig, TrainConfig
from openclaw.records import Sample, ServedTeacher
from openclaw.training import losses
from openclaw.training.policy import Policy

_Teacher = Tensor | ServedTeacher
"""The hidden states that the frozen base gave the reply, or what a served model said of it."""

_HEAD_START = 0.1
"""How much more probability an earlier hint must move than the new one, to keep a position."""
_SURVIVING = 1 / 3
"""An earlier hint counts in full if this share of its effect outlasts the hints after it."""


def frozen_prompts(sample: Sample, config: TrainConfig) -> list[list[int]]:
    """What the frozen base reads the reply after: the turn's hints, earlier hints, and no hint."""
    own = () if sample.served_teachers else sample.teacher_prompts
    plain = [sample.prompt_ids] if config.loss.kl_weight or sample.earlier_prompts else []
    return [*own, *chain(*sample.earlier_prompts), *plain]


class Panel:
    """`frozen` has the reply's hidden states after each of `frozen_prompts`."""

    def __init__(self, policy: Policy, sample: Sample, frozen: list[Tensor]) -> None:
        self._policy = policy
        self._reply_ids = sample.response_ids
        read = iter(frozen)
        self._own: list[_Teacher] = [*sample.served_teachers] or [next(read) for _ in sample.teacher_prompts]
        self._earlier = [(next(read), next(read)) for _ in sample.earlier_prompts]
        self._base = next(read, None)
        self.chosen_T = torch.zeros(len(self._reply_ids), dtype=torch.long, device=policy.device)

    def choose(self, old: Callable[[slice], Tensor], config: LossConfig) -> None:
        """`old` gives the old policy's log-probabilities at some positions."""
        chunks = self._policy.chunks(len(self._reply_ids))
        if self._earlier:
            self.chosen_T = torch.cat([self._effects(at) for at in chunks], 1).argmax(0)
        elif len(self._own) > 1:
            overlap_HT = torch.cat([self._overlaps(at, old(at), config.select_k) for at in chunks], 1)
            self.chosen_T = losses.select_hints(overlap_HT, config)

    def logprobs(self, at: slice, old_TV: Tensor) -> Tensor | None:
        """At each position, those of its chosen teacher. None for a turn with no hint."""
        if not (teachers := [*self._own, *(alone for alone, _ in self._earlier)]):
            return None
        teacher_TV = torch.empty_like(old_TV)
        for number in set(self.chosen_T[at].tolist()):
            rows = (self.chosen_T[at] == number).nonzero()[:, 0]
            teacher_TV[rows] = self._logprobs(teachers[number], (at.start + rows).tolist(), old_TV[rows])
        return teacher_TV

    def _overlaps(self, at: slice, old_TV: Tensor, k: int) -> Tensor:
        positions = list(range(at.start, at.stop))
        return torch.stack(
            [losses.overlap(old_TV, self._logprobs(one, positions, old_TV), k) for one in self._own]
        )

    def _effects(self, at: slice) -> Tensor:
        """[hints, positions]: how much each hint matters at each position, the new one first."""
        assert self._base is not None
        base_TV = self._policy.logprobs(self._base[at])
        new_TV = self._logprobs(self._own[0], list(range(at.start, at.stop)), base_TV)
        earlier = (
            lasting_effect(base_TV, self._policy.logprobs(alone[at]), self._policy.logprobs(followed[at]))
            for alone, followed in self._earlier
        )
        return torch.stack([effect(base_TV, new_TV) + _HEAD_START, *earlier])

    def _logprobs(self, teacher: _Teacher, positions: list[int], old_TV: Tensor) -> Tensor:
        if isinstance(teacher, Tensor):
            return self._policy.logprobs(teacher[positions])
        return torch.stack(
            [
                _filled_in(teacher.top[at], {self._reply_ids[at]: teacher.reply_logprobs[at]}, old_V)
                for at, old_V in zip(positions, old_TV, strict=True)
            ]
        )


def effect(base_TV: Tensor, hinted_TV: Tensor) -> Tensor:
    """The probability that a hint moves at each position, which is the total variation from the base."""
    return (hinted_TV.exp() - base_TV.exp()).clamp(min=0).sum(-1)


def lasting_effect(base_TV: Tensor, alone_TV: Tensor, followed_TV: Tensor) -> Tensor:
    """An earlier hint's effect, unless the hints after it have taken it back."""
    surviving_T = effect(base_TV, torch.minimum(alone_TV, followed_TV))
    return torch.minimum(effect(base_TV, alone_TV), surviving_T / _SURVIVING)


def _filled_in(top: dict[int, float], sampled: dict[int, float], old_V: Tensor) -> Tensor:
    """A served teacher names only its top tokens and the sampled one. The probability that those leave is
    shared among the rest as the old policy shares it, with none above the least of the top tokens."""
    named = top | sampled
    ids, known = torch.tensor(list(named), device=old_V.device), old_V.new_tensor(list(named.values()))
    left = (1 - known.exp().sum()).clamp(min=1e-7).log()
    rest_V = old_V.index_fill(0, ids, -torch.inf).log_softmax(-1) + left
    return rest_V.clamp(max=min(top.values())).index_copy(0, ids, known)
