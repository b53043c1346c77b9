"""`distill`, the default: it learns lessons, and no turn as such.

`training/course.py` has a teacher write examples inside and outside each lesson's scope. This is their loss.
"""

from __future__ import annotations

from typing import ClassVar

from openclaw.config.train import LossConfig
from openclaw.records import Verdict
from openclaw.training.batch import Signal
from openclaw.training.losses import LossInputs, LossOutputs, target_kl
from openclaw.training.methods import Method


class Distill(Method):
    defaults: ClassVar = {"lr": 5e-4, "passes": 2}
    needs_hints = True
    learns_lessons = True
    betas = (0.7, 0.98)  # with more momentum, a few updates swing between obeying everywhere and nowhere
    frozen_depth = 0.5  # a small change in the lower layers can cost the model its tool calls

    def signal(self, verdict: Verdict) -> Signal:
        return Signal()

    def loss(self, x: LossInputs, config: LossConfig) -> LossOutputs:
        assert x.target is not None
        return LossOutputs(target_kl(x.target, x.policy_TV).sum())


METHOD = Distill()
