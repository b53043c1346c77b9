"""A turn's teachers, one for each hint, and which of them each position of the reply follows."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from openclaw.records import ServedTeacher
from openclaw.training.policy import Policy


class Panel:
    """A teacher is the hidden states that the frozen base gave the reply, or what a served model said."""

    def __init__(
        self, policy: Policy, teachers: Sequence[Tensor | ServedTeacher], reply_ids: list[int]
    ) -> None:
        self._policy = policy
        self._teachers = teachers
        self._reply_ids = reply_ids
        self.chosen_T = torch.zeros(len(reply_ids), dtype=torch.long, device=policy.device)

    def __len__(self) -> int:
        return len(self._teachers)

    def rate(self, at: slice, old_TV: Tensor, measure: Callable[[Tensor], Tensor]) -> Tensor:
        """[teachers, positions]: a figure from each teacher's log-probabilities, one teacher at a time."""
        positions = list(range(at.start, at.stop))
        return torch.stack([measure(self._logprobs(each, positions, old_TV)) for each in self._teachers])

    def logprobs(self, at: slice, old_TV: Tensor) -> Tensor:
        """At each position, those of its chosen teacher."""
        teacher_TV = torch.empty_like(old_TV)
        for number in self.chosen_T[at].unique().tolist():
            rows = (self.chosen_T[at] == number).nonzero()[:, 0]
            teacher_TV[rows] = self._logprobs(
                self._teachers[number], (at.start + rows).tolist(), old_TV[rows]
            )
        return teacher_TV

    def _logprobs(self, teacher: Tensor | ServedTeacher, positions: list[int], old_TV: Tensor) -> Tensor:
        if isinstance(teacher, Tensor):
            return self._policy.logprobs(teacher[positions])
        return torch.stack(
            [
                _filled_in(teacher.top[at], {self._reply_ids[at]: teacher.reply_logprobs[at]}, old_V)
                for at, old_V in zip(positions, old_TV, strict=True)
            ]
        )


def _filled_in(top: dict[int, float], sampled: dict[int, float], old_V: Tensor) -> Tensor:
    """A served teacher names only its top tokens and the sampled one. The probability that those leave is
    shared among the rest as the old policy shares it, with none above the least of the top tokens."""
    named = top | sampled
    ids, known = torch.tensor(list(named), device=old_V.device), old_V.new_tensor(list(named.values()))
    left = (1 - known.exp().sum()).clamp(min=1e-7).log()
    rest_V = old_V.index_fill(0, ids, -torch.inf).log_softmax(-1) + left
    return rest_V.clamp(max=min(top.values())).index_copy(0, ids, known)
