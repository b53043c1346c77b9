"""Means that can be added up across chunks, turns and ranks."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass
class Means:
    totals: dict[str, float] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)

    def add(self, values: Mapping[str, float], weight: float = 1) -> None:
        for name, value in values.items():
            self.totals[name] = self.totals.get(name, 0.0) + value * weight
            self.weights[name] = self.weights.get(name, 0.0) + weight

    def merge(self, other: "Means") -> None:
        for name, value in other.result().items():
            self.add({name: value}, other.weights[name])

    def result(self) -> dict[str, float]:
        return {name: total / self.weights[name] for name, total in self.totals.items()}
