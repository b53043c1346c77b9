"""`distill`, the default: it learns lessons, and no turn as such.

`training/course.py` has a teacher write examples inside and outside each lesson's scope. This is their loss.
"""

from __future__ import annotations

from typing import ClassVar

from openclaw.config.train import LossConfig
from openclaw.records import Verdict
from openclaw.training.batch import Signal
from openclaw.training.losses import LossInputs, LossOutputs
from openclaw.training.methods import Method


class Distill(Method):
    defaults: ClassVar = {"lr": 3e-4, "passes": 3}
    needs_hints = True
    learns_lessons = True

    def signal(self, verdict: Verdict) -> Signal:
        return Signal()

    def loss(self, x: LossInputs, config: LossConfig) -> LossOutputs:
        """KL(target ‖ policy), over the target's K tokens and one bucket for all the others."""
        assert x.target is not None
        target_TK, policy_TK = x.target.probs_TK, x.policy_TV.gather(-1, x.target.tokens_TK)
        named_TK = policy_TK.exp() * (target_TK > 0)
        target_rest_T, policy_rest_T = ((1 - p_TK.sum(-1)).clamp(min=1e-6) for p_TK in (target_TK, named_TK))
        named = (target_TK.xlogy(target_TK) - target_TK * policy_TK).sum()
        return LossOutputs(named + (target_rest_T * (target_rest_T / policy_rest_T).log()).sum())


METHOD = Distill()
