"""Which runs there are. The later ones depend on what the earlier ones found."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

DEFAULT = "distill"
PUBLISHED = ("combine", "topk_select", "opd", "rl")
MEMORY = "memory"
SETTINGS = {
    "slow": "train.lr=1e-4 train.passes=1 train.batch_size=4 train.quiet_s=60",
    "medium": "train.lr=1e-4 train.passes=2",
    "fast": "train.lr=2e-4 train.passes=4",
}
"""Every method tries the same three. With no batch size, each turn trains at once."""
TUNING = "short"
FILES = {TUNING: str(Path(__file__).with_name("short.yaml"))}
REPORTED = ("prose", "brief", "opening")
SEEDS = (0, 1, 2)
CAP = 24
PAIRS = (("prose", "opening"), ("opening", "prose"))


@dataclass(frozen=True)
class Run:
    kind: str
    """`lesson`, `pair` or `student`."""
    method: str
    """As in `eval.methods`."""
    personas: tuple[str, ...]
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.kind}: {self.method}, {' then '.join(self.personas)}, seed {self.seed}"


def lesson(method: str, setting: str | None, persona: str, seed: int = 0) -> Run:
    return Run("lesson", f"{method} {SETTINGS[setting]}" if setting else method, (persona,), seed)


def runs(results: dict) -> Iterator[Run]:
    """All that can be named so far, finished or not."""
    yield from reported(DEFAULT, results)
    yield from pairs()
    yield STUDENT
    for method in (*PUBLISHED, DEFAULT):
        yield from (lesson(method, setting, TUNING) for setting in SETTINGS)
        yield from reported(method, results)
    yield from reported(MEMORY, results)


def is_tuned(method: str, results: dict) -> bool:
    return all(lesson(method, setting, TUNING).name in results for setting in SETTINGS)


def best_setting(method: str, results: dict) -> str:
    """Ours is reported as it ships, whichever setting did best."""
    if method == DEFAULT:
        return "fast"
    return min(SETTINGS, key=lambda setting: _cost([lesson(method, setting, TUNING)], results))


def reported(method: str, results: dict) -> list[Run]:
    """None until its setting is known."""
    if method in PUBLISHED and not is_tuned(method, results):
        return []
    seeds = SEEDS if method in (DEFAULT, rival(results)) else SEEDS[:1]
    return _lessons(method, seeds, results)


def rival(results: dict) -> str | None:
    """The best published method on the first seed."""
    if not all(is_tuned(method, results) for method in PUBLISHED):
        return None
    first = {method: _lessons(method, SEEDS[:1], results) for method in PUBLISHED}
    if not all(run.name in results for each in first.values() for run in each):
        return None
    return min(first, key=lambda method: _cost(first[method], results))


def pairs() -> list[Run]:
    without = f"{DEFAULT} train.earlier_hints=0"
    return [
        *(Run("pair", DEFAULT, pair, seed) for seed in SEEDS for pair in PAIRS),
        *(Run("pair", without, pair) for pair in PAIRS),
    ]


STUDENT = Run("student", DEFAULT, ("student",))


def _lessons(method: str, seeds: tuple[int, ...], results: dict) -> list[Run]:
    setting = None if method == MEMORY else best_setting(method, results)
    return [lesson(method, setting, persona, seed) for seed in seeds for persona in REPORTED]


def _cost(some: list[Run], results: dict) -> tuple[float, float]:
    """Fewest conversations, then most held-out passes."""
    found = [results[run.name] for run in some]
    return fmean(one["conversations"] for one in found), -fmean(one["after"]["held_out"] for one in found)
