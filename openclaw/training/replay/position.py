"""How far a replay has come. It is committed in one folder with the weights and the optimizer state."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from openclaw.store import serial
from openclaw.training.metrics import Means

_FILE = "position.json"
TRAINED = "trained"


@dataclass
class Position:
    outcomes: list[str]
    """For each turn of the plan: `trained`, the reason why not, or nothing yet."""
    parent_depth: int
    done: int = 0
    """Turns dealt with, over all epochs."""
    steps: int = 0
    means: Means = field(default_factory=Means)
    """Of the latest epoch."""
    agreement: Means = field(default_factory=Means)
    corrupt: dict[str, str] = field(default_factory=dict)
    version: str | None = None
    """The result's name. It is committed before the version is written, so a retry makes no second one."""

    def mark(self, turn: int, outcome: str) -> None:
        """A turn that any epoch trained on is in the weights, whatever the others make of it."""
        if self.outcomes[turn] != TRAINED:
            self.outcomes[turn] = outcome

    def trained(self) -> list[int]:
        return [turn for turn, outcome in enumerate(self.outcomes) if outcome == TRAINED]

    def left_out(self) -> Counter[str]:
        return Counter(str(outcome) for outcome in self.outcomes if outcome != TRAINED)

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_bytes(serial.dumps(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = serial.loads((folder / _FILE).read_bytes())
        return cls(**saved | {name: Means(**saved[name]) for name in ("means", "agreement")})
