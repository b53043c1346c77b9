"""A batch, or one rank's part of it, as the passes through the model that train on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from openclaw.config.train import TrainConfig
from openclaw.records import Sample
from openclaw.training.backends.base import Means
from openclaw.training.backends.objective import Objective, frozen_prompts
from openclaw.training.backends.policy import Policy
from openclaw.training.backends.prefix_groups import PrefixGroup, prefix_groups

_IDLE_TURN = ([0], [0])


@dataclass(frozen=True, eq=False)
class TeacherPass:
    """One forward pass of the frozen base, over a reply after one of its `frozen_prompts`."""

    prompt_ids: list[int]
    reply_ids: list[int]


def teacher_passes(sample: Sample, config: TrainConfig) -> list[TeacherPass]:
    return [TeacherPass(prompt, sample.response_ids) for prompt in frozen_prompts(sample, config)]


@dataclass(frozen=True)
class RankGroup:
    """One rank's turns of a prefix group.

    Each pass through a sharded model gathers weights from every rank, so all must run as many passes of each
    kind. A rank with less to do makes up the difference with idle ones.
    """

    group: PrefixGroup[Sample]
    idle_turns: int = 0
    idle_teacher_passes: int = 0
    idle_teacher_prefixes: int = 0


class Workload:
    """Built once for a step. Building it runs the teacher passes, whose results every update then uses."""

    def __init__(self, policy: Policy, groups: Sequence[RankGroup], config: TrainConfig) -> None:
        self._policy = policy
        self._groups = [(ours, self._objectives(ours, config)) for ours in groups]

    def __len__(self) -> int:
        """How many losses one update takes."""
        return sum(
            len(objectives) + ours.idle_turns + self._policy.shares(ours.group.prefix)
            for ours, objectives in self._groups
        )

    def losses(self, means: Means, weight: float, *, sharded: bool = False) -> Iterator[Tensor]:
        """Run the backward pass of each before taking the next. `weight` is that of one turn."""
        for ours, objectives in self._groups:
            prefix = self._policy.compute_prefix(ours.group.prefix, sharded=sharded)
            for objective in objectives:
                yield weight * objective.loss(means, prefix)
            for _ in range(ours.idle_turns):
                yield 0 * self._policy(*_IDLE_TURN).sum()
            if prefix:
                yield prefix.loss()

    def _objectives(self, ours: RankGroup, config: TrainConfig) -> list[Objective]:
        policy, samples = self._policy, ours.group.members
        passes = [teacher_passes(sample, config) for sample in samples]
        hidden: dict[TeacherPass, Tensor] = {}
        with policy.frozen():
            for group in prefix_groups([each for own in passes for each in own]):
                prefix = policy.compute_prefix(group.prefix)
                hidden |= {each: policy(each.prompt_ids, each.reply_ids, prefix) for each in group.members}
            for _ in range(ours.idle_teacher_passes):
                policy(*_IDLE_TURN)
            for _ in range(ours.idle_teacher_prefixes):
                policy.compute_prefix([0])
        return [
            Objective(policy, sample, [hidden[each] for each in own], config)
            for sample, own in zip(samples, passes, strict=True)
        ]
