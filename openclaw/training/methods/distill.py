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
    defaults: ClassVar = {"lr": 2e-4, "passes": 2}
    needs_hints = True
    learns_lessons = True

    def signal(self, verdict: Verdict) -> Signal:
        return Signal()

    def loss(self, x: LossInputs, config: LossConfig) -> LossOutputs:
        assert x.target is not None
        return LossOutputs(target_kl(x.target, x.policy_TV))


METHOD = Distill()
