"""`rl`: PPO on the reward alone. With only complaints to go by, it teaches a model to refuse."""

from typing import ClassVar

from openclaw.config.train import LossConfig
from openclaw.records import Verdict
from openclaw.training.batch import Signal
from openclaw.training.losses import LossInputs, LossOutputs, ppo_on_sampled
from openclaw.training.methods import Method


class Rl(Method):
    defaults: ClassVar = {"lr": 1e-4, "passes": 1}
    uses_hints = False

    def signal(self, verdict: Verdict) -> Signal:
        return Signal(reward=verdict.reward)

    def loss(self, x: LossInputs, config: LossConfig) -> LossOutputs:
        """PPO(r, ρ). There is no baseline: centring would erase a batch whose rewards agree."""
        return ppo_on_sampled(x.reward, x, config)


METHOD = Rl()
