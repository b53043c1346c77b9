"""A batch, or one rank's share of it, as the passes through the model that train on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from openclaw.config.train import TrainConfig
from openclaw.records import Sample
from openclaw.training.families import Family, families
from openclaw.training.metrics import Means
from openclaw.training.objective import Objective
from openclaw.training.panel import frozen_prompts
from openclaw.training.policy import Policy

_IDLE_TURN = ([0], [0])


@dataclass(frozen=True, eq=False)
class Read:
    """The frozen base reads a reply after a prompt."""

    prompt_ids: list[int]
    reply_ids: list[int]


def reads_of(sample: Sample, config: TrainConfig) -> list[Read]:
    return [Read(prompt, sample.response_ids) for prompt in frozen_prompts(sample, config)]


@dataclass(frozen=True)
class Part:
    """One rank's turns of a family.

    Each pass through a sharded model gathers weights from every rank, so all must run as many passes of each
    kind. A rank with less to do makes up the difference with idle ones.
    """

    family: Family[Sample]
    idle_turns: int = 0
    idle_reads: int = 0
    idle_prefixes: int = 0
    """These two add to the passes of the frozen base."""


class Workload:
    """Built once for a step, which runs the teachers."""

    def __init__(self, policy: Policy, parts: Sequence[Part], config: TrainConfig) -> None:
        self._policy = policy
        self._parts = [(part, self._objectives(part, config)) for part in parts]

    def __len__(self) -> int:
        """How many losses one update takes."""
        return sum(
            len(objectives) + part.idle_turns + self._policy.shares(part.family.prefix)
            for part, objectives in self._parts
        )

    def losses(self, means: Means, weight: float, *, sharded: bool = False) -> Iterator[Tensor]:
        """Run the backward pass of each before taking the next. `weight` is that of one turn."""
        for part, objectives in self._parts:
            prefix = self._policy.read(part.family.prefix, sharded=sharded)
            for objective in objectives:
                yield weight * objective.loss(means, prefix)
            for _ in range(part.idle_turns):
                yield 0 * self._policy(*_IDLE_TURN).sum()
            if prefix:
                yield prefix.loss()

    def _objectives(self, part: Part, config: TrainConfig) -> list[Objective]:
        policy, samples = self._policy, part.family.members
        reads = [reads_of(sample, config) for sample in samples]
        hidden: dict[Read, Tensor] = {}
        with policy.frozen():
            for family in families([read for own in reads for read in own]):
                prefix = policy.read(family.prefix)
                hidden |= {read: policy(read.prompt_ids, read.reply_ids, prefix) for read in family.members}
            for _ in range(part.idle_reads):
                policy(*_IDLE_TURN)
            for _ in range(part.idle_prefixes):
                policy.read([0])
        return [
            Objective(policy, sample, [hidden[read] for read in own], config)
            for sample, own in zip(samples, reads, strict=True)
        ]
