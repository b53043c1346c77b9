"""`opd`: on-policy distillation from the hinted teacher, on the sampled token or on the teacher's top K."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from openclaw.config.train import LossConfig
from openclaw.records import Verdict
from openclaw.training.batch import Signal
from openclaw.training.losses import LossInputs, LossOutputs, kl, ppo_on_sampled, top_tokens
from openclaw.training.methods import Method, longest_hint

if TYPE_CHECKING:
    from torch import Tensor


class Opd(Method):
    defaults: ClassVar = {"lr": 1e-4, "passes": 1}
    needs_hints = True

    def signal(self, verdict: Verdict) -> Signal:
        return Signal(hints=longest_hint(verdict))

    def loss(self, x: LossInputs, config: LossConfig) -> LossOutputs:
        """PPO(ℓT − ℓold, ρ), or KL(policy ‖ teacher) over the teacher's top K and one bucket for the rest."""
        assert x.teacher_TV is not None
        if not config.opd_top_k:
            return ppo_on_sampled(x.sampled(x.teacher_TV) - x.sampled(x.old_TV), x, config)
        top_TK = top_tokens(x.teacher_TV, config.opd_top_k)
        return LossOutputs(kl(_bucketed(x.policy_TV, top_TK), _bucketed(x.teacher_TV, top_TK)).sum())


def _bucketed(logprobs_TV: Tensor, top_TK: Tensor) -> Tensor:
    """The log-probabilities of the top K tokens, and of all the others as one."""
    import torch

    tail_T1 = logprobs_TV.scatter(-1, top_TK, -torch.inf).logsumexp(-1, keepdim=True)
    return torch.cat([logprobs_TV.gather(-1, top_TK), tail_T1], -1)


METHOD = Opd()
