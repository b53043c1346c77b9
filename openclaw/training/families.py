"""Sort a batch into families: turns whose prompts start alike, so that the start is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from openclaw.config.train import TrainConfig
from openclaw.records import Sample

_PASS_COST = 64
"""What a further pass through the model costs, in tokens, before it has any to work on."""


@dataclass(frozen=True)
class Family:
    samples: list[Sample]
    prefix: list[int] = field(default_factory=list)
    """Of their prompts. Empty for the turns that share too little."""
    frozen_prefix: list[int] = field(default_factory=list)
    """Of the prompts that the frozen base reads, which part where a hint comes in."""


def frozen_prompts(sample: Sample, config: TrainConfig) -> list[list[int]]:
    """The prompts that the frozen base reads the reply after: one for each hint, then one for the KL."""
    teachers = [] if sample.served_teachers else list(sample.teacher_prompts)
    return teachers + ([sample.prompt_ids] if config.loss.kl_weight else [])


def families(samples: Sequence[Sample], config: TrainConfig) -> list[Family]:
    def family(members: list[Sample], prefix: list[int]) -> Family:
        return Family(members, prefix, _prefix([p for one in members for p in frozen_prompts(one, config)]))

    _, groups = _best_groups(sorted(samples, key=lambda sample: sample.prompt_ids))
    shared = [family(group, _prefix([one.prompt_ids for one in group])) for group in groups if len(group) > 1]
    loners = [group[0] for group in groups if len(group) == 1]
    return shared + ([family(loners, [])] if loners else [])


def _best_groups(ordered: list[Sample]) -> tuple[int, list[list[Sample]]]:
    """The most tokens that can be saved, and how: as one group, or cut where neighbours share least."""
    if len(ordered) == 1:
        return 0, [ordered]
    shared = [len(_common([one.prompt_ids, other.prompt_ids])) for one, other in pairwise(ordered)]
    least = min(shared)
    cuts = [0, *(at for at, length in enumerate(shared, 1) if length == least), len(ordered)]
    parts = [_best_groups(ordered[start:end]) for start, end in pairwise(cuts)]
    apart, together = sum(saved for saved, _ in parts), _saving(len(ordered), least)
    if together > apart:
        return together, [ordered]
    return apart, [group for _, groups in parts for group in groups]


def _prefix(prompts: list[list[int]]) -> list[int]:
    prefix = _common(prompts) if prompts else []
    return prefix if _saving(len(prompts), len(prefix)) > 0 else []


def _common(prompts: list[list[int]]) -> list[int]:
    """Each prompt keeps its last token, whose hidden state predicts the reply's first."""
    first, last = min(prompts), max(prompts)
    limit = min(map(len, prompts)) - 1
    return first[: next((at for at in range(limit) if first[at] != last[at]), limit)]


def _saving(prompts: int, shared: int) -> int:
    return (prompts - 1) * shared - _PASS_COST
