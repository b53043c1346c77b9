"""One turn's loss, on either backend. A turn runs alone, so no padding ever reaches a loss or a metric."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from openclaw.config.train import TrainConfig
from openclaw.records import Sample, ServedTeacher
from openclaw.training import losses
from openclaw.training.metrics import Means
from openclaw.training.policy import Policy
from openclaw.training.prefix import Prefix


class Objective:
    """`frozen` has the reply's hidden states after `frozen_prompts`. The first pass fixes the old policy."""

    def __init__(self, policy: Policy, sample: Sample, frozen: list[Tensor], config: TrainConfig) -> None:
        self._policy = policy
        self._sample = sample
        self._config = config
        self._tokens_T = torch.tensor(sample.response_ids, device=policy.device)
        self._sampler_T = torch.tensor(sample.sampler_logprobs, device=policy.device)
        self._chunks = policy.chunks(len(sample.response_ids))
        self._base_T = (
            policy.token_logprobs(frozen.pop(), sample.response_ids) if config.loss.kl_weight else None
        )
        self._teachers: list[Tensor | ServedTeacher] = [*frozen, *sample.served_teachers]
        self._old_TD: Tensor | None = None
        self._hint_T = torch.zeros_like(self._tokens_T)

    def loss(self, means: Means, prefix: Prefix | None) -> Tensor:
        """The mean over the reply's tokens. Adds this pass's metrics to `means`."""
        hidden_TD = self._policy(self._sample.prompt_ids, self._sample.response_ids, prefix)
        first = self._old_TD is None
        if first:
            self._old_TD = hidden_TD.detach()
            self._select_hints()
        total: Tensor = hidden_TD.new_zeros((), dtype=torch.float32)
        for at in self._chunks:
            if at is self._chunks[-1]:
                loss, metrics = self._chunk_loss(hidden_TD[at], at, first)
            else:  # keep no logits: the backward pass computes them again
                loss, metrics = checkpoint(self._chunk_loss, hidden_TD[at], at, first, use_reentrant=False)
            total = total + loss
            means.add(metrics, at.stop - at.start)
        total = total / len(self._tokens_T)
        means.add({"loss": total.item()})
        tokens = len(self._sample.prompt_ids) + len(self._tokens_T)
        means.add({"shared_fraction": prefix.length / tokens if prefix else 0.0}, tokens)
        return total

    def _chunk_loss(self, hidden_TD: Tensor, at: slice, first: bool) -> tuple[Tensor, dict[str, float]]:
        policy_TV = self._policy.logprobs(hidden_TD)
        old_TV = policy_TV.detach() if first else self._old(at)
        inputs = losses.LossInputs(
            tokens_T=self._tokens_T[at],
            policy_TV=policy_TV,
            old_TV=old_TV,
            sampler_T=self._sampler_T[at],
            reward=self._sample.reward,
            teacher_TV=self._selected_teacher(at, old_TV),
            base_T=None if self._base_T is None else self._base_T[at],
        )
        outputs = losses.method_loss(self._config.method, inputs, self._config.loss)
        return outputs.loss, outputs.metrics | (
            self._diagnostics(inputs) if first and not self._sample.fresh else {}
        )

    @torch.no_grad()
    def _diagnostics(self, x: losses.LossInputs) -> dict[str, float]:
        found_T = {"entropy": -(x.old_TV.exp() * x.old_TV).sum(-1)}
        if x.teacher_TV is not None:
            found_T["teacher_kl"] = losses.kl(x.teacher_TV, x.old_TV)
        if self._sample.staleness == 0:
            found_T["sampler_gap"] = (x.sampled(x.old_TV) - x.sampler_T).abs()
        return {name: values_T.mean().item() for name, values_T in found_T.items()} | {
            "staleness": self._sample.staleness
        }

    def _old(self, at: slice) -> Tensor:
        assert self._old_TD is not None
        return self._policy.logprobs(self._old_TD[at])

    def _teacher(self, hint: int, at: slice, old_TV: Tensor) -> Tensor:
        teacher = self._teachers[hint]
        if isinstance(teacher, Tensor):
            return self._policy.logprobs(teacher[at])
        return _filled_in(teacher, at, self._tokens_T[at], old_TV)

    def _select_hints(self) -> None:
        if len(self._teachers) < 2:
            return
        overlaps = []
        for at in self._chunks:
            old_TV = self._old(at)
            teachers = (self._teacher(hint, at, old_TV) for hint in range(len(self._teachers)))
            overlaps.append(
                torch.stack([losses.overlap(old_TV, t, self._config.loss.select_k) for t in teachers])
            )
        self._hint_T = losses.select_hints(torch.cat(overlaps, 1), self._config.loss)

    def _selected_teacher(self, at: slice, old_TV: Tensor) -> Tensor | None:
        if not self._teachers:
            return None
        first, *others = sorted(set(self._hint_T[at].tolist()))
        teacher_TV = self._teacher(first, at, old_TV)
        for hint in others:
            teacher_TV = torch.where(
                self._hint_T[at, None] == hint, self._teacher(hint, at, old_TV), teacher_TV
            )
        return teacher_TV


def _filled_in(teacher: ServedTeacher, at: slice, tokens_T: Tensor, old_TV: Tensor) -> Tensor:
    """A served teacher names only its top tokens and the sampled one. The probability that those leave is
    shared among the rest as the old policy shares it, with none above the least of the top tokens."""
    teacher_TV = torch.empty_like(old_TV)
    rows = zip(teacher.top[at], tokens_T.tolist(), teacher.reply_logprobs[at], strict=True)
    for position, (top, token, logprob) in enumerate(rows):
        named = top | {token: logprob}
        ids, known = torch.tensor(list(named), device=old_TV.device), old_TV.new_tensor(list(named.values()))
        left = (1 - known.exp().sum()).clamp(min=1e-7).log()
        rest_V = old_TV[position].index_fill(0, ids, -torch.inf).log_softmax(-1) + left
        teacher_TV[position] = rest_V.clamp(max=min(top.values())).index_copy(0, ids, known)
    return teacher_TV
