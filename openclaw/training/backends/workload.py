"""Turn a batch into losses, the same way on either backend.

`Workload` schedules the forward passes of a batch, or of one rank's part of it. `SampleLoss` applies the
method's loss to one sample, and `Teachers` gives it the teacher's distribution at each position. No sample is
padded, so no padding reaches a loss or a metric.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.checkpoint import checkpoint
from verl.trainer.ppo.core_algos import kl_penalty

from openclaw.config.train import TrainConfig
from openclaw.records import Sample, ServedTeacher
from openclaw.training.backends.base import Means
from openclaw.training.backends.packing import PACK_TOKENS, packs, tokens_of
from openclaw.training.backends.policy import Policy
from openclaw.training.backends.prefix_groups import Prefix, PrefixGroup, prefix_groups
from openclaw.training.losses import LossInputs, LossOutputs, Target, kl, target_kl
from openclaw.training.methods import method_of

_Teacher = Tensor | ServedTeacher
"""A teacher's view of a reply: the frozen base's hidden states, or a served model's log-probabilities."""
_IDLE_TURN = ([0], [0])
"""The prompt and reply of a pass that only keeps a rank in step with the others."""


@dataclass(frozen=True, eq=False)
class TeacherPass:
    """One forward pass of the frozen base over a reply, as a rule after a prompt that holds a hint."""

    prompt_ids: list[int]
    reply_ids: list[int]


def teacher_passes(sample: Sample, config: TrainConfig) -> list[TeacherPass]:
    """The passes that a sample needs, in order: under its hints, and with none."""
    own = () if sample.served_teachers else sample.teacher_prompts
    plain = [sample.prompt_ids] if config.loss.kl_weight else []
    return [TeacherPass(ids, sample.response_ids) for ids in (*own, *plain)]


@dataclass(frozen=True)
class RankGroup:
    """One rank's turns of a prefix group.

    Each pass through a sharded model gathers weights from every rank, so all must run as many passes of each
    kind. A rank with less to do makes up the difference with idle ones.
    """

    group: PrefixGroup[Sample]
    idle_turns: int = 0
    idle_teacher_passes: int = 0
    idle_teacher_prefixes: int = 0


class Workload:
    """The losses of one step. Building it runs the teacher passes once, and every update reuses them."""

    def __init__(self, policy: Policy, groups: Sequence[RankGroup], config: TrainConfig) -> None:
        self._policy = policy
        policy.remember_head()
        self._groups = [(part, self._sample_losses(part, config)) for part in groups]

    def __len__(self) -> int:
        """How many losses one update takes."""
        return sum(
            len(sample_losses) + part.idle_turns + self._policy.shares(part.group.prefix)
            for part, sample_losses in self._groups
        )

    def losses(self, means: Means, weight: float, *, sharded: bool = False) -> Iterator[Tensor]:
        """Yield the losses of one update, each sample's scaled by `weight`, and add the metrics to `means`.

        The caller must run the backward pass of each loss before it takes the next.
        """
        weight *= self._policy.loss_scale
        for part, sample_losses in self._groups:
            prefix = self._policy.compute_prefix(part.group.prefix, sharded=sharded)
            for sample_loss in sample_losses:
                yield weight * sample_loss.loss(means, prefix)
            for _ in range(part.idle_turns):
                yield 0 * self._policy(*_IDLE_TURN).sum()
            if prefix:
                yield prefix.loss()

    def _sample_losses(self, part: RankGroup, config: TrainConfig) -> list["SampleLoss"]:
        policy, samples = self._policy, part.group.members
        passes = [teacher_passes(sample, config) for sample in samples]
        hidden: dict[TeacherPass, Tensor] = {}
        with policy.frozen():
            for group in prefix_groups([each for own in passes for each in own]):
                prefix = policy.compute_prefix(group.prefix)
                hidden |= {each: policy(each.prompt_ids, each.reply_ids, prefix) for each in group.members}
            for _ in range(part.idle_teacher_passes):
                policy(*_IDLE_TURN)
            for _ in range(part.idle_teacher_prefixes):
                policy.compute_prefix([0])
        return [
            SampleLoss(policy, sample, [hidden[each] for each in own], config)
            for sample, own in zip(samples, passes, strict=True)
        ]


class PackedWorkload:
    """The losses that `Workload` gives for short samples with targets, from far fewer passes."""

    def __init__(self, policy: Policy, samples: Sequence[Sample]) -> None:
        self._policy = policy
        self._packs = list(packs(samples))

    @staticmethod
    def suits(policy: Policy, samples: Sequence[Sample], config: TrainConfig) -> bool:
        short = all(sample.targets and len(tokens_of(sample)) <= PACK_TOKENS for sample in samples)
        return short and policy.can_share and not config.loss.kl_weight

    def losses(self, means: Means, weight: float) -> Iterator[Tensor]:
        """Yield one loss for each pack. The head's backward passes run here, so that no logits are kept."""
        for pack in self._packs:
            hidden_TD = self._policy.forward_pack(pack)
            detached_TD, total = hidden_TD.detach().requires_grad_(), 0.0
            targets = [each for sample in pack.samples for each in sample.targets]
            weights = [each for sample in pack.samples for each in sample.weights]
            for at in self._policy.chunks(len(targets)):
                policy_TV = self._policy.logprobs(detached_TD[at], self._policy.head)
                loss = target_kl(_padded(targets[at], weights[at], policy_TV), policy_TV).sum()
                (weight * self._policy.loss_scale * loss).backward()  # type: ignore[no-untyped-call]
                total += loss.item()
            means.add({"loss": total / len(pack.samples)}, len(pack.samples))
            assert detached_TD.grad is not None
            yield (hidden_TD * detached_TD.grad).sum()


def set_up_update(policy: Policy, optimizer: Optimizer, config: TrainConfig, rate: float) -> None:
    """Apply the method's choices, and `rate` times the learning rate, to the updates that follow."""
    method = method_of(config)
    optimizer.param_groups[0].update(lr=rate * config.lr, betas=method.betas)
    policy.freeze(method.frozen_depth)


def total_loss(x: LossInputs, config: TrainConfig) -> LossOutputs:
    """The method's loss, plus the KL to the base if that is on."""
    outputs = method_of(config).loss(x, config.loss)
    if x.base_T is None:
        return outputs
    kl_T = kl_penalty(x.sampled(x.policy_TV), x.base_T, "low_var_kl")
    return outputs.plus(config.loss.kl_weight, LossOutputs(kl_T.sum(), {"base_kl": kl_T.mean().item()}))


class SampleLoss:
    """One sample's loss in each update of a step. `frozen` has the result of each of its `teacher_passes`."""

    def __init__(self, policy: Policy, sample: Sample, frozen: list[Tensor], config: TrainConfig) -> None:
        self._policy = policy
        self._sample = sample
        self._config = config
        self._tokens_T = torch.tensor(sample.response_ids, device=policy.device)
        self._sampler_T = torch.tensor(sample.sampler_logprobs, device=policy.device)
        self._chunks = policy.chunks(len(sample.response_ids))
        self._frozen = frozen
        self._base_T = (
            policy.token_logprobs(frozen[-1], sample.response_ids, policy.base_head)
            if config.loss.kl_weight
            else None
        )
        self._first_pass = True

    def loss(self, means: Means, prefix: Prefix | None) -> Tensor:
        """The loss, averaged over a turn's tokens or summed over an example's. Its metrics go to `means`."""
        hidden_TD = self._policy(self._sample.prompt_ids, self._sample.response_ids, prefix)
        first, self._first_pass = self._first_pass, False
        if first:  # the policy as it is now stays the old one for the whole step
            self._teachers = Teachers(
                self._policy, self._sample, self._frozen, hidden_TD.detach(), self._config
            )
        total: Tensor = hidden_TD.new_zeros((), dtype=torch.float32)
        for at in self._chunks:
            if at is self._chunks[-1]:
                loss, metrics = self._chunk_loss(hidden_TD[at], at, first)
            else:  # keep no logits: the backward pass computes them again
                loss, metrics = checkpoint(self._chunk_loss, hidden_TD[at], at, first, use_reentrant=False)
            total = total + loss
            means.add(metrics, at.stop - at.start)
        if not self._sample.targets:  # a lesson may turn on one token, however long the reply
            total = total / len(self._tokens_T)
        means.add({"loss": total.item()})
        tokens = len(self._sample.prompt_ids) + len(self._tokens_T)
        means.add({"shared_fraction": prefix.length / tokens if prefix else 0.0}, tokens)
        return total

    def _chunk_loss(self, hidden_TD: Tensor, at: slice, first: bool) -> tuple[Tensor, dict[str, float]]:
        policy_TV = self._policy.logprobs(hidden_TD, self._policy.head)
        old_TV = policy_TV.detach() if first else self._teachers.old(at)
        targets = self._sample.targets[at]
        inputs = LossInputs(
            tokens_T=self._tokens_T[at],
            policy_TV=policy_TV,
            old_TV=old_TV,
            sampler_T=self._sampler_T[at],
            reward=self._sample.reward,
            teacher_TV=self._teachers.logprobs(at, old_TV),
            base_T=None if self._base_T is None else self._base_T[at],
            target=_padded(targets, self._sample.weights[at], policy_TV) if targets else None,
        )
        outputs = total_loss(inputs, self._config)
        return outputs.loss, outputs.metrics | (self._diagnostics(inputs) if first and not targets else {})

    @torch.no_grad()
    def _diagnostics(self, x: LossInputs) -> dict[str, float]:
        found_T = {"entropy": -x.old_TV.clamp(min=-60).exp_().mul_(x.old_TV).sum(-1)}  # denormals are slow
        if x.teacher_TV is not None:
            found_T["teacher_kl"] = kl(x.teacher_TV, x.old_TV)
        if self._sample.staleness == 0:
            found_T["sampler_gap"] = (x.sampled(x.old_TV) - x.sampler_T).abs()
        return {name: values_T.mean().item() for name, values_T in found_T.items()} | {
            "staleness": self._sample.staleness
        }


class Teachers:
    """A sample's teachers, one for each hint, and which of them each position of the reply follows.

    The method makes that choice. It reads the teachers through `TeacherInputs`, which this class implements.
    """

    def __init__(
        self, policy: Policy, sample: Sample, frozen: list[Tensor], old_TD: Tensor, config: TrainConfig
    ) -> None:
        self._policy = policy
        self._reply_ids = sample.response_ids
        self._old_TD = old_TD
        self._own: list[_Teacher] = [*sample.served_teachers] or [*frozen[: len(sample.teacher_prompts)]]
        self.chosen_T = self._choose(config)

    def logprobs(self, at: slice, old_TV: Tensor) -> Tensor | None:
        """The chosen teacher's log-probabilities at each position. None for a turn with no hint."""
        if not self._own:
            return None
        teacher_TV = torch.empty_like(old_TV)
        for number in set(self.chosen_T[at].tolist()):
            rows = (self.chosen_T[at] == number).nonzero()[:, 0]
            teacher_TV[rows] = self._logprobs(self._own[number], (at.start + rows).tolist(), old_TV[rows])
        return teacher_TV

    def old(self, at: slice) -> Tensor:
        return self._policy.logprobs(self._old_TD[at], self._policy.old_head)

    def own(self, at: slice, filler_TV: Tensor) -> Iterator[Tensor]:
        for teacher in self._own:
            yield self._logprobs(teacher, list(range(at.start, at.stop)), filler_TV)

    def _choose(self, config: TrainConfig) -> Tensor:
        if len(self._own) < 2:
            return torch.zeros(len(self._reply_ids), dtype=torch.long, device=self._policy.device)
        method, chunks = method_of(config), self._policy.chunks(len(self._reply_ids))
        ratings = [torch.stack(method.rate_teachers(self, at, config.loss)) for at in chunks]
        return method.choose_teachers(torch.cat(ratings, 1), config.loss)

    def _logprobs(self, teacher: _Teacher, positions: list[int], old_TV: Tensor) -> Tensor:
        if isinstance(teacher, Tensor):
            return self._policy.logprobs(teacher[positions], self._policy.base_head)
        return torch.stack(
            [
                _full_distribution(teacher.top[at], {self._reply_ids[at]: teacher.reply_logprobs[at]}, old_V)
                for at, old_V in zip(positions, old_TV, strict=True)
            ]
        )


def _padded(targets: Sequence[dict[int, float]], weights: Sequence[float], like: Tensor) -> Target:
    width = max(map(len, targets))
    tokens = [[*each, *[0] * (width - len(each))] for each in targets]
    probs = [[*each.values(), *[0.0] * (width - len(each))] for each in targets]
    return Target(torch.tensor(tokens, device=like.device), like.new_tensor(probs), like.new_tensor(weights))


def _full_distribution(top: dict[int, float], sampled: dict[int, float], old_V: Tensor) -> Tensor:
    """Extend a served teacher's log-probabilities to the whole vocabulary.

    It reports only its top tokens and the sampled one. The remaining probability is shared among the other
    tokens as the old policy shares it, with none above the least of the top tokens.
    """
    named = top | sampled
    ids, known = torch.tensor(list(named), device=old_V.device), old_V.new_tensor(list(named.values()))
    left = (1 - known.exp().sum()).clamp(min=1e-7).log()
    rest_V = old_V.index_fill(0, ids, -torch.inf).log_softmax(-1) + left
    return rest_V.clamp(max=min(top.values())).index_copy(0, ids, known)
