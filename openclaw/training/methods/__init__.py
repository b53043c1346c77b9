"""The training methods. Each is one file here, which subclasses `Method` and names an instance `METHOD`.

Read `rl`, the shortest, then `opd`, `combine`, `topk_select` and `distill`, the default.

`train.method` is the file's name, so there is no registry. Every process loads the chosen file for its
defaults, so a method imports torch only for types or inside a function.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, cast

from openclaw.config.train import LossConfig, TrainConfig
from openclaw.records import Verdict
from openclaw.training.batch import Signal
from openclaw.training.losses import LossInputs, LossOutputs, TeacherInputs

if TYPE_CHECKING:
    from torch import Tensor


class Method(ABC):
    """Which turns to train on, and with which loss. A subclass must define `signal` and `loss`."""

    defaults: ClassVar[Mapping[str, float]] = {}
    """Its values for `train.*` settings that the user leaves unset."""
    uses_hints: ClassVar[bool] = True
    """Whether it trains on hints. If not, the judge is not asked for any."""
    needs_hints: ClassVar[bool] = False
    """Whether it learns nothing from rewards alone, so that a batch with no hint makes no update."""
    learns_lessons: ClassVar[bool] = False
    """Whether lessons are drawn from what people say, and trained in place of the turns themselves."""
    betas: ClassVar[tuple[float, float]] = (0.9, 0.98)
    """Of AdamW."""
    frozen_depth: ClassVar[float] = 0.0
    """The share of the model's layers, from the input on, whose part of the adapter it leaves as it is."""

    @abstractmethod
    def signal(self, verdict: Verdict) -> Signal:
        """The reward and hints to train on. A turn whose signal is empty is excluded."""

    def rate_teachers(self, x: TeacherInputs, at: slice, config: LossConfig) -> list[Tensor]:
        """Rate each of a sample's several teachers at these positions."""
        raise NotImplementedError("A method that gives a sample several teachers must rate them.")

    def choose_teachers(self, ratings_HT: Tensor, config: LossConfig) -> Tensor:
        """The index of the teacher that each position of the reply follows. A tie goes to the first."""
        return ratings_HT.argmax(0)

    @abstractmethod
    def loss(self, x: LossInputs, config: LossConfig) -> LossOutputs:
        """The loss, summed over the positions of `x`."""


def method_of(config: TrainConfig) -> Method:
    """The method that `train.method` names."""
    return cast(Method, config.traits)


def shortest_first(verdict: Verdict) -> tuple[str, ...]:
    """The verdict's distinct hints, shortest first."""
    return tuple(sorted(dict.fromkeys(verdict.hints), key=len))


def longest_hint(verdict: Verdict) -> tuple[str, ...]:
    """The verdict's longest hint as a tuple of one, or an empty tuple."""
    return shortest_first(verdict)[-1:]
