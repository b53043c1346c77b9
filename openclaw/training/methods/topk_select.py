"""`topk_select`: the reward, and the teacher over the top K tokens under the best of up to three hints."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING, ClassVar

from openclaw.config.train import LossConfig
from openclaw.records import Verdict
from openclaw.training.batch import Signal
from openclaw.training.losses import LossInputs, LossOutputs, TeacherInputs, ppo, ppo_on_sampled, top_tokens
from openclaw.training.methods import Method, shortest_first

if TYPE_CHECKING:
    from torch import Tensor

_MAX_HINTS = 3


class TopkSelect(Method):
    defaults: ClassVar = {"lr": 2e-4, "passes": 4}

    def signal(self, verdict: Verdict) -> Signal:
        return Signal(verdict.reward, shortest_first(verdict)[:_MAX_HINTS])

    def rate_teachers(self, x: TeacherInputs, at: slice, config: LossConfig) -> list[Tensor]:
        """How many of the old policy's top K are in each teacher's."""
        old_TV = x.old(at)
        student_TK = top_tokens(old_TV, config.select_k)
        return [
            _is_among(student_TK, top_tokens(teacher_TV, config.select_k)).sum(-1)
            for teacher_TV in x.own(at, old_TV)
        ]

    def choose_teachers(self, ratings_HT: Tensor, config: LossConfig) -> Tensor:
        """Hints come shortest first, so a tie goes to the shorter."""
        if config.selection == "token_optimal":
            return ratings_HT.argmax(0)
        best = ratings_HT.new_zeros(()) if config.selection == "shortest" else ratings_HT.sum(1).argmax()
        return best.expand(ratings_HT.shape[1])

    def loss(self, x: LossInputs, config: LossConfig) -> LossOutputs:
        """w_rl·PPO(r, ρ) + w_opd·Σ over v in S of PPO(A_v, ρ_v).

        A_v = softmax_S(ℓold)(v)·clip(ℓT(v) − ℓold(v), ±1).
        """
        total = LossOutputs(x.policy_TV.new_zeros(()))
        if x.reward:
            total = total.plus(config.rl_weight, ppo_on_sampled(x.reward, x, config))
        if x.teacher_TV is None:
            return total
        student_TK, teacher_TK = (top_tokens(each, config.select_k) for each in (x.old_TV, x.teacher_TV))
        shared_TK = _is_among(student_TK, teacher_TK)
        support_TK = teacher_TK if config.support == "teacher" else student_TK
        inside_TK = shared_TK if config.support == "overlap" else shared_TK.new_ones(shared_TK.shape)

        policy_TK, old_TK, taught_TK = (
            each.gather(-1, support_TK) for each in (x.policy_TV, x.old_TV, x.teacher_TV)
        )
        weight_TK = old_TK.masked_fill(~inside_TK, -inf).softmax(-1).nan_to_num()  # S may be empty
        advantage_TK = weight_TK * (taught_TK - old_TK).clamp(-1, 1)
        loss, clipped = ppo(advantage_TK, policy_TK, old_TK, inside_TK, config)
        metrics = {"overlap": shared_TK.float().mean().item(), "teacher_clip_fraction": clipped}
        return total.plus(config.opd_weight, LossOutputs(loss, metrics))


def _is_among(these_TK: Tensor, those_TK: Tensor) -> Tensor:
    return (these_TK[:, :, None] == those_TK[:, None, :]).any(-1)


METHOD = TopkSelect()
