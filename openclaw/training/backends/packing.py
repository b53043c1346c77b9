"""Run many short samples in one forward pass.

A pass reads every weight whatever its length, which for a lesson's examples costs as much as their tokens do.
So they are laid out as a tree in a single row: what their prompts share is there once, and each token attends
to its own ancestors only.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from openclaw.model.loading import attention
from openclaw.records import Sample

PACK_TOKENS = 512
"""Attention within a pack is quadratic, and all its activations are kept."""


def tokens_of(sample: Sample) -> list[int]:
    """Those that go through the model. The reply's last one is only predicted."""
    return sample.prompt_ids + sample.response_ids[:-1]


class Pack:
    """The tokens of several samples, as a tree."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.outputs: list[int] = []
        """For each sample in turn, the rows that predict its reply."""
        self._rows: dict[tuple[int, int], int] = {}
        """By the row of its parent and its id, each token's row."""
        self._paths: list[list[int]] = []
        self._mask: Tensor | None = None

    def add(self, sample: Sample) -> None:
        path = [-1]
        for position, id_ in enumerate(tokens_of(sample)):
            path.append(self._rows.setdefault((path[-1], id_), len(self.ids)))
            if path[-1] == len(self.ids):
                self.ids.append(id_)
                self.positions.append(position)
        self.samples.append(sample)
        self.outputs += path[-len(sample.response_ids) :]
        self._paths.append(path[1:])

    def attend(self, _: Any, query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
        """The attention function of the pack's pass."""
        if self._mask is None:
            mask = query.new_full((len(self.ids),) * 2, -torch.inf)
            for path in self._paths:
                rows = torch.tensor(path, device=query.device)
                mask[rows[:, None], rows] = mask.new_full((len(path),) * 2, -torch.inf).triu(1)
            self._mask = mask
        return attention(query, key, value, self._mask, scaling).transpose(1, 2).contiguous()


def packs(samples: Sequence[Sample]) -> Iterator[Pack]:
    """Fill packs with samples whose prompts start alike."""
    pack = Pack()
    for sample in sorted(samples, key=lambda each: each.prompt_ids):
        if pack.samples and len(pack.ids) + len(tokens_of(sample)) > PACK_TOKENS:
            yield pack
            pack = Pack()
        pack.add(sample)
    yield pack
