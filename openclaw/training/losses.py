"""The losses, each summed over a run of one reply's positions.

Suffixes give shapes: T positions, V vocabulary, K chosen tokens, H hints. Every log-probability is taken
before temperature, as the engine reports it, and only the policy's has a gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from omegaconf import DictConfig
from torch import Tensor
from verl.trainer.ppo.core_algos import compute_policy_loss_vanilla, kl_penalty
from verl.trainer.ppo.rollout_corr_helper import compute_rollout_correction_weights

from openclaw.config.train import LossConfig, Method


@dataclass(frozen=True)
class LossInputs:
    tokens_T: Tensor
    policy_TV: Tensor
    old_TV: Tensor
    """The policy before this step."""
    sampler_T: Tensor
    """What the engine gave when it sampled the tokens, perhaps from an older version."""
    reward: float
    teacher_TV: Tensor | None = None
    """None for a turn with no hint."""
    base_T: Tensor | None = None
    """None unless the KL to the base has a weight."""

    def sampled(self, logprobs_TV: Tensor) -> Tensor:
        return logprobs_TV.gather(-1, self.tokens_T[:, None])[:, 0]


@dataclass(frozen=True)
class LossOutputs:
    loss: Tensor
    metrics: dict[str, float] = field(default_factory=dict)
    """Means over these positions."""

    def plus(self, weight: float, other: "LossOutputs") -> "LossOutputs":
        return LossOutputs(self.loss + weight * other.loss, self.metrics | other.metrics)


def rl(x: LossInputs, config: LossConfig) -> LossOutputs:
    """PPO(r, ρ). There is no baseline: centring would erase a batch whose rewards agree."""
    return _ppo_on_sampled(torch.full_like(x.sampler_T, x.reward), x, config)


def opd(x: LossInputs, config: LossConfig) -> LossOutputs:
    """PPO(ℓT − ℓold, ρ), or KL(policy ‖ teacher) over the teacher's top K and one bucket for the rest."""
    assert x.teacher_TV is not None
    if not config.opd_top_k:
        return _ppo_on_sampled(x.sampled(x.teacher_TV) - x.sampled(x.old_TV), x, config)
    top_TK = _top(x.teacher_TV, config.opd_top_k)
    return LossOutputs(kl(_bucketed(x.policy_TV, top_TK), _bucketed(x.teacher_TV, top_TK)).sum())


def combine(x: LossInputs, config: LossConfig) -> LossOutputs:
    """PPO(w_opd·(ℓT − ℓold) + w_rl·r, ρ)."""
    advantage_T = torch.full_like(x.sampler_T, config.rl_weight * x.reward)
    if x.teacher_TV is not None:
        advantage_T += config.opd_weight * (x.sampled(x.teacher_TV) - x.sampled(x.old_TV))
    return _ppo_on_sampled(advantage_T, x, config)


def topk_select(x: LossInputs, config: LossConfig) -> LossOutputs:
    """w_rl·PPO(r, ρ) + w_opd·Σ over v in S of PPO(A_v, ρ_v).

    A_v = softmax_S(ℓold)(v)·clip(ℓT(v) − ℓold(v), ±1).
    """
    total = LossOutputs(x.policy_TV.new_zeros(()))
    if x.reward:
        total = total.plus(config.rl_weight, rl(x, config))
    if x.teacher_TV is None:
        return total
    student_TK, teacher_TK = _top(x.old_TV, config.select_k), _top(x.teacher_TV, config.select_k)
    shared_TK = _is_among(student_TK, teacher_TK)
    support_TK = teacher_TK if config.support == "teacher" else student_TK
    inside_TK = shared_TK if config.support == "overlap" else torch.ones_like(shared_TK)

    policy_TK, old_TK, taught_TK = (
        each.gather(-1, support_TK) for each in (x.policy_TV, x.old_TV, x.teacher_TV)
    )
    weight_TK = old_TK.masked_fill(~inside_TK, -torch.inf).softmax(-1).nan_to_num()  # S may be empty
    loss, clipped = _ppo(weight_TK * (taught_TK - old_TK).clamp(-1, 1), policy_TK, old_TK, inside_TK, config)
    metrics = {"overlap": shared_TK.float().mean().item(), "teacher_clip_fraction": clipped}
    return total.plus(config.opd_weight, LossOutputs(loss, metrics))


def distill(x: LossInputs, config: LossConfig) -> LossOutputs:
    """KL(teacher ‖ policy) on a hinted turn. On an approved one KL(old ‖ policy), which holds what works."""
    if x.teacher_TV is None:
        return LossOutputs(kl(x.old_TV, x.policy_TV).sum())
    return LossOutputs(kl((x.teacher_TV / config.teacher_temperature).log_softmax(-1), x.policy_TV).sum())


LOSSES: dict[Method, Callable[[LossInputs, LossConfig], LossOutputs]] = {
    "rl": rl,
    "opd": opd,
    "combine": combine,
    "topk_select": topk_select,
    "distill": distill,
}


def method_loss(method: Method, x: LossInputs, config: LossConfig) -> LossOutputs:
    """The method's loss, plus the KL to the base if that is on."""
    outputs = LOSSES[method](x, config)
    if x.base_T is None:
        return outputs
    kl_T = kl_penalty(x.sampled(x.policy_TV), x.base_T, "low_var_kl")
    return outputs.plus(config.kl_weight, LossOutputs(kl_T.sum(), {"base_kl": kl_T.mean().item()}))


def kl(p_TV: Tensor, q_TV: Tensor) -> Tensor:
    """KL(p ‖ q) at each position."""
    return (p_TV.exp() * (p_TV - q_TV)).sum(-1)


def overlap(old_TV: Tensor, teacher_TV: Tensor, k: int) -> Tensor:
    """How many of the old policy's top K are in the teacher's, at each position."""
    return _is_among(_top(old_TV, k), _top(teacher_TV, k)).sum(-1)


def select_hints(overlap_HT: Tensor, config: LossConfig) -> Tensor:
    """The hint to follow at each position. Hints come shortest first, and a tie goes to the shorter."""
    if config.selection == "token_optimal":
        return overlap_HT.argmax(0)
    best = overlap_HT.sum(1).argmax() if config.selection == "sequence_optimal" else overlap_HT.new_zeros(())
    return best.expand(overlap_HT.shape[1])


def _ppo_on_sampled(advantage_T: Tensor, x: LossInputs, config: LossConfig) -> LossOutputs:
    """Only these terms depend on which token was drawn, so only these take an importance weight."""
    policy_1T, old_1T = x.sampled(x.policy_TV)[None], x.sampled(x.old_TV)[None]
    everywhere_1T = torch.ones_like(old_1T)
    weight_1T, _ = compute_rollout_correction_weights(
        old_1T - x.sampler_T, everywhere_1T, "token", config.importance_cap
    )
    loss, clipped = _ppo(weight_1T * advantage_T, policy_1T, old_1T, everywhere_1T, config)
    return LossOutputs(loss, {"clip_fraction": clipped, "importance_weight": weight_1T.mean().item()})


def _ppo(
    advantage: Tensor, policy: Tensor, old: Tensor, mask: Tensor, config: LossConfig
) -> tuple[Tensor, float]:
    """Σ max(−A·ρ, −A·clip(ρ, 1 − low, 1 + high)), and the share of terms that were clipped."""
    clipping = {
        "clip_ratio": config.clip_low,
        "clip_ratio_low": config.clip_low,
        "clip_ratio_high": config.clip_high,
        "clip_ratio_c": 1e9,  # above ρ's ceiling of e^20, which turns verl's dual clip off
        "global_batch_info": {},
    }
    loss, metrics = compute_policy_loss_vanilla(
        old, policy, advantage, mask, "token-sum", DictConfig(clipping)
    )
    return loss, metrics["actor/pg_clipfrac"]


def _top(logprobs_TV: Tensor, k: int) -> Tensor:
    return logprobs_TV.topk(min(k, logprobs_TV.shape[-1] - 1)).indices


def _is_among(these_TK: Tensor, those_TK: Tensor) -> Tensor:
    return (these_TK[:, :, None] == those_TK[:, None, :]).any(-1)


def _bucketed(logprobs_TV: Tensor, top_TK: Tensor) -> Tensor:
    tail_T1 = logprobs_TV.scatter(-1, top_TK, -torch.inf).logsumexp(-1, keepdim=True)
    return torch.cat([logprobs_TV.gather(-1, top_TK), tail_T1], -1)
