"""The training methods. Each is one file here, which defines a `Method` and names an instance `METHOD`.

`train.method` is the file's name, and nothing lists them. Reading the settings loads the chosen file in every
process, for its defaults, so a method imports torch and the engine's client only as types or in a function.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, cast

from openclaw.config.train import LossConfig, TrainConfig
from openclaw.records import Sample, Verdict
from openclaw.training.batch import Batch, Signal
from openclaw.training.losses import LossInputs, LossOutputs, TeacherInputs

if TYPE_CHECKING:
    from torch import Tensor

    from openclaw.training.teacher import Teacher


class Method(ABC):
    """A method must give `signal` and `loss`. The rest has defaults."""

    defaults: ClassVar[Mapping[str, float]] = {}
    """Its values for `train.*` settings that the user leaves unset."""
    uses_hints: ClassVar[bool] = True
    """If not, the judge is not asked for any."""
    needs_hints: ClassVar[bool] = False
    """If so, rewards alone teach it nothing, and a batch with no hint makes no update."""

    @abstractmethod
    def signal(self, verdict: Verdict) -> Signal:
        """What it takes of a verdict. A turn of which it takes nothing is excluded."""

    async def prepare(self, batch: Batch, teacher: Teacher, config: TrainConfig) -> list[Sample]:
        """The samples to train on. It may change the batch's, and add others."""
        return batch.samples

    def rate_teachers(self, x: TeacherInputs, at: slice, config: LossConfig) -> list[Tensor]:
        """For a sample with several teachers: a rating of each at these positions, the turn's own first."""
        raise NotImplementedError("A method that gives a sample several teachers must rate them.")

    def choose_teachers(self, ratings_HT: Tensor, config: LossConfig) -> Tensor:
        """The teacher that each position of the whole reply follows. A tie goes to the first."""
        return ratings_HT.argmax(0)

    @abstractmethod
    def loss(self, x: LossInputs, config: LossConfig) -> LossOutputs:
        """Summed over the positions of `x`."""


def method_of(config: TrainConfig) -> Method:
    return cast(Method, config.traits)


def shortest_first(verdict: Verdict) -> tuple[str, ...]:
    """Its different hints."""
    return tuple(sorted(dict.fromkeys(verdict.hints), key=len))


def longest_hint(verdict: Verdict) -> tuple[str, ...]:
    """One hint, or none."""
    return shortest_first(verdict)[-1:]
