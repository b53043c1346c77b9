"""What a benchmark yields: our measurement beside a baseline from the same run."""

import importlib
from dataclasses import dataclass

HEADING = "| Figure | Ours | Baseline | Ratio | Target |\n|---|---|---|---|---|"


@dataclass(frozen=True)
class Figure:
    name: str
    ours: float
    baseline: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    """Targets for the ratio."""
    limit: float | None = None
    """A target for our measurement itself, where a person waits for it or a disk holds it."""

    @property
    def ratio(self) -> float:
        return self.ours / self.baseline

    @property
    def met(self) -> bool:
        return (
            (self.at_least is None or self.ratio >= self.at_least)
            and (self.at_most is None or self.ratio <= self.at_most)
            and (self.limit is None or self.ours <= self.limit)
        )

    @property
    def row(self) -> str:
        targets = [
            *([f"≥ {self.at_least:g}×"] if self.at_least is not None else []),
            *([f"≤ {self.at_most:g}×"] if self.at_most is not None else []),
            *([f"≤ {self._amount(self.limit)}"] if self.limit is not None else []),
        ]
        target = ", ".join(targets) + ("" if self.met else ", **missed**")
        cells = self.name, self._amount(self.ours), self._amount(self.baseline), f"{_short(self.ratio)}×"
        return f"| {' | '.join(cells)} | {target} |"

    def _amount(self, value: float) -> str:
        return f"{_short(value)} {self.unit}"


def report(name: str) -> bool:
    """Print a benchmark's table as its figures come. True if all targets are met."""
    print(f"\n## {name}\n\n{HEADING}", flush=True)
    met = True
    for figure in importlib.import_module(f"benchmarks.{name}").measure():
        print(figure.row, flush=True)
        met &= figure.met
    return met


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
