"""What a method's loss takes and returns, and the terms that several methods are built from.

A loss is summed over a run of one reply's positions. Suffixes give shapes: T positions, V vocabulary, K
chosen tokens, H hints. Every log-probability is taken before temperature, as the engine reports it, and only
the policy's has a gradient.

The methods import this, so it imports torch and verl only inside the functions that need them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from omegaconf import DictConfig

from openclaw.config.train import LossConfig

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Target:
    """A sample's `targets`, padded with a probability of 0. The rest belongs to all other tokens."""

    tokens_TK: Tensor
    probs_TK: Tensor
    weights_T: Tensor


@dataclass(frozen=True)
class LossInputs:
    """What a loss may read, for a slice of one reply's positions."""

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
    """The base model's log-probabilities of the tokens. None unless `train.loss.kl_weight` is set."""
    target: Target | None = None
    """None for a turn."""

    def sampled(self, logprobs_TV: Tensor) -> Tensor:
        """Pick the log-probability of the sampled token at each position."""
        return logprobs_TV.gather(-1, self.tokens_T[:, None])[:, 0]


@dataclass(frozen=True)
class LossOutputs:
    """A loss summed over positions, and its metrics."""

    loss: Tensor
    metrics: dict[str, float] = field(default_factory=dict)
    """Means over these positions."""

    def plus(self, weight: float, other: LossOutputs) -> LossOutputs:
        return LossOutputs(self.loss + weight * other.loss, self.metrics | other.metrics)


class TeacherInputs(Protocol):
    """The log-probabilities by which a method rates a sample's teachers. Each is computed on demand."""

    def old(self, at: slice) -> Tensor:
        """The policy before this step."""

    def own(self, at: slice, filler_TV: Tensor) -> Iterator[Tensor]:
        """The teacher under each of the turn's hints. `filler_TV` fills in what a served one leaves out."""


def kl(p_TV: Tensor, q_TV: Tensor) -> Tensor:
    """KL(p ‖ q) at each position."""
    return (p_TV.exp() * (p_TV - q_TV)).sum(-1)


def target_kl(target: Target, policy_TV: Tensor) -> Tensor:
    """KL(target ‖ policy) at each position, times its weight. Tokens beyond the target's K count as one."""
    target_TK, policy_TK = target.probs_TK, policy_TV.gather(-1, target.tokens_TK)
    named_TK = policy_TK.exp() * (target_TK > 0)
    target_rest_T, policy_rest_T = ((1 - p_TK.sum(-1)).clamp(min=1e-6) for p_TK in (target_TK, named_TK))
    named_T = (target_TK.xlogy(target_TK) - target_TK * policy_TK).sum(-1)
    return target.weights_T * (named_T + target_rest_T * (target_rest_T / policy_rest_T).log())


def top_tokens(logprobs_TV: Tensor, k: int) -> Tensor:
    """The ids of the K likeliest tokens at each position. At least one token is always left out."""
    return logprobs_TV.topk(min(k, logprobs_TV.shape[-1] - 1)).indices


def ppo_on_sampled(advantage_T: Tensor | float, x: LossInputs, config: LossConfig) -> LossOutputs:
    """The PPO loss on the sampled tokens, with truncated importance weights for an older sampler.

    Losses over many tokens need no such weight, since they do not depend on which token was drawn.
    """
    from verl.trainer.ppo.rollout_corr_helper import compute_rollout_correction_weights

    policy_1T, old_1T = x.sampled(x.policy_TV)[None], x.sampled(x.old_TV)[None]
    everywhere_1T = old_1T.new_ones(old_1T.shape)
    weight_1T, _ = compute_rollout_correction_weights(
        old_1T - x.sampler_T, everywhere_1T, "token", config.importance_cap
    )
    loss, clipped = ppo(weight_1T * advantage_T, policy_1T, old_1T, everywhere_1T, config)
    return LossOutputs(loss, {"clip_fraction": clipped, "importance_weight": weight_1T.mean().item()})


def ppo(
    advantage: Tensor, policy: Tensor, old: Tensor, mask: Tensor, config: LossConfig
) -> tuple[Tensor, float]:
    """Σ max(−A·ρ, −A·clip(ρ, 1 − low, 1 + high)), and the share of terms that were clipped."""
    from verl.trainer.ppo.core_algos import compute_policy_loss_vanilla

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
