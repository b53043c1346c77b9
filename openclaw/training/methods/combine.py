"""`combine`: the reward and the hinted teacher in one advantage."""

from typing import ClassVar

from openclaw.config.train import LossConfig
from openclaw.records import Verdict
from openclaw.training.batch import Signal
from openclaw.training.losses import LossInputs, LossOutputs, ppo_on_sampled
from openclaw.training.methods import Method, longest_hint


class Combine(Method):
    defaults: ClassVar = {"lr": 2e-4, "passes": 4}

    def signal(self, verdict: Verdict) -> Signal:
        return Signal(verdict.reward, longest_hint(verdict))

    def loss(self, x: LossInputs, config: LossConfig) -> LossOutputs:
        """PPO(w_opd·(ℓT − ℓold) + w_rl·r, ρ)."""
        reward = config.rl_weight * x.reward
        if x.teacher_TV is None:
            return ppo_on_sampled(reward, x, config)
        taught_T = x.sampled(x.teacher_TV) - x.sampled(x.old_TV)
        return ppo_on_sampled(config.opd_weight * taught_T + reward, x, config)


METHOD = Combine()
