"""Sort work into families whose prompts start alike, so that the start is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Generic, Protocol, TypeVar

_PASS_COST = 64
"""What a further pass through the model costs, in tokens, before it has any to work on."""


class _Prompted(Protocol):
    @property
    def prompt_ids(self) -> list[int]: ...


_T = TypeVar("_T", bound=_Prompted)


@dataclass(frozen=True)
class Family(Generic[_T]):
    members: list[_T]
    prefix: list[int] = field(default_factory=list)
    """Of their prompts. Empty for those that share too little."""


def families(work: Sequence[_T]) -> list[Family[_T]]:
    groups = _best_groups(sorted(work, key=lambda one: one.prompt_ids))[1] if work else []
    shared = [Family(group, _common(group)) for group in groups if len(group) > 1]
    loners = [group[0] for group in groups if len(group) == 1]
    return shared + ([Family(loners)] if loners else [])


def _best_groups(ordered: list[_T]) -> tuple[int, list[list[_T]]]:
    """The most tokens that can be saved, and how: as one group, or cut where neighbours share least."""
    if len(ordered) == 1:
        return 0, [ordered]
    shared = [len(_common(pair)) for pair in pairwise(ordered)]
    least = min(shared)
    cuts = [0, *(at for at, length in enumerate(shared, 1) if length == least), len(ordered)]
    parts = [_best_groups(ordered[start:end]) for start, end in pairwise(cuts)]
    apart, together = sum(saved for saved, _ in parts), (len(ordered) - 1) * least - _PASS_COST
    if together > apart:
        return together, [ordered]
    return apart, [group for _, groups in parts for group in groups]


def _common(ordered: Sequence[_Prompted]) -> list[int]:
    """Each prompt keeps its last token, whose hidden state predicts the reply's first."""
    first, last = ordered[0].prompt_ids, ordered[-1].prompt_ids
    limit = min(len(one.prompt_ids) for one in ordered) - 1
    return first[: next((at for at in range(limit) if first[at] != last[at]), limit)]
