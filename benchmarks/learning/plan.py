"""Which runs there are. The later ones depend on what the earlier ones found."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from openclaw.evaluation.compare_methods import MEMORY

DEFAULT = "distill"
PUBLISHED = ("combine", "topk_select", "opd", "rl")
_FAST = "train.lr=2e-4 train.passes=4 train.batch_size=1"
SETTINGS = {
    "fast": _FAST,
    "other": "train.lr=1e-4 train.passes=2 train.batch_size=1",
    "slow": "train.lr=1e-4 train.passes=1 train.batch_size=4 train.quiet_s=60",
}
"""Every published method tries three. A tie goes to the first."""
VARIANTS = {
    ("opd", "other"): f"{_FAST} train.loss.opd_top_k=50",
    ("topk_select", "other"): f"{_FAST} train.loss.support=teacher",
}
"""A method with a published variant spends one of its three on that."""
TUNING = "short"
FILES = {TUNING: str(Path(__file__).with_name("short.yaml"))}
REPORTED = ("prose", "brief", "opening")
SEEDS = (0, 1, 2)
CAP = 24


@dataclass(frozen=True)
class Run:
    method: str
    """As in `eval.methods`."""
    persona: str
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.method}, {self.persona}, seed {self.seed}"


def tuned(method: str, setting: str | None, persona: str, seed: int = 0) -> Run:
    overrides = VARIANTS.get((method, setting), SETTINGS.get(setting, ""))
    return Run(f"{method} {overrides}".strip(), persona, seed)


def runs(results: dict) -> Iterator[Run]:
    """All that can be named so far, finished or not."""
    yield from reported(DEFAULT, results)
    for method in PUBLISHED:
        yield from (tuned(method, setting, TUNING) for setting in SETTINGS)
        yield from reported(method, results)
    yield from reported(MEMORY, results)


def is_tuned(method: str, results: dict) -> bool:
    return all(tuned(method, setting, TUNING).name in results for setting in SETTINGS)


def best_setting(method: str, results: dict) -> str | None:
    """Ours is reported as it ships."""
    if method not in PUBLISHED:
        return None
    return min(SETTINGS, key=lambda setting: _cost([tuned(method, setting, TUNING)], results))


def reported(method: str, results: dict) -> list[Run]:
    """None until its setting is known."""
    if method in PUBLISHED and not is_tuned(method, results):
        return []
    seeds = SEEDS if method in (DEFAULT, rival(results)) else SEEDS[:1]
    return _on_each_persona(method, seeds, results)


def rival(results: dict) -> str | None:
    """The best published method on the first seed."""
    if not all(is_tuned(method, results) for method in PUBLISHED):
        return None
    first = {method: _on_each_persona(method, SEEDS[:1], results) for method in PUBLISHED}
    if not all(run.name in results for each in first.values() for run in each):
        return None
    return min(first, key=lambda method: _cost(first[method], results))


def _on_each_persona(method: str, seeds: tuple[int, ...], results: dict) -> list[Run]:
    setting = best_setting(method, results)
    return [tuned(method, setting, persona, seed) for seed in seeds for persona in REPORTED]


def _cost(some: list[Run], results: dict) -> tuple[float, float]:
    """Fewest conversations, then most held-out passes."""
    found = [results[run.name] for run in some]
    return fmean(one["conversations"] for one in found), -fmean(one["after"]["held_out"] for one in found)
