"""Divide a batch and a checkpoint among the ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import sub

import torch
from torch import Tensor

from openclaw.config.train import TrainConfig
from openclaw.records import Sample
from openclaw.training.checkpoint import Checkpoint
from openclaw.training.families import Family, families
from openclaw.training.workload import Part, reads_of


@dataclass(frozen=True)
class Share:
    """One rank's turns of a batch."""

    parts: list[Part]
    config: TrainConfig
    weight: float
    """Of each turn's loss. FSDP averages over ranks, and this turns that into the mean over turns."""


def deal(samples: Sequence[Sample], ranks: int, config: TrainConfig) -> list[Share]:
    """Every rank computes a family's prefix, so a family that is no larger than the group gains nothing."""
    found = families(samples)
    kept = [family for family in found if len(family.members) > ranks]
    if loners := [sample for family in found if len(family.members) <= ranks for sample in family.members]:
        kept.append(Family(loners))
    by_rank = zip(*(_divide(family, ranks, config) for family in kept), strict=True)
    return [Share(list(parts), config, ranks / len(samples)) for parts in by_rank]


def _divide(family: Family[Sample], ranks: int, config: TrainConfig) -> list[Part]:
    """In order of length, so that the turns which run side by side take about as long."""
    ordered = sorted(family.members, key=lambda sample: len(sample.prompt_ids) + len(sample.response_ids))
    hands = [ordered[rank::ranks] for rank in range(ranks)]
    passes = [_passes(hand, config) for hand in hands]
    most = [max(counts) for counts in zip(*passes, strict=True)]
    return [
        Part(replace(family, members=hand), *map(sub, most, own))
        for hand, own in zip(hands, passes, strict=True)
    ]


def _passes(hand: list[Sample], config: TrainConfig) -> tuple[int, int, int]:
    """Turns, the frozen base's reads, and the prefixes of those."""
    reads = [read for sample in hand for read in reads_of(sample, config)]
    return len(hand), len(reads), sum(bool(family.prefix) for family in families(reads))


def split(state: Checkpoint, ranks: int) -> list[Checkpoint]:
    """Each rank's rows of every tensor, as FSDP2 shards them: the last ranks may get fewer, or none."""

    def rows(tensors: dict[str, Tensor], rank: int) -> dict[str, Tensor]:
        return {name: _rows(tensor, rank, ranks).clone() for name, tensor in tensors.items()}

    return [
        Checkpoint(state.adapter_config, rows(state.adapter, rank), rows(state.optimizer, rank))
        for rank in range(ranks)
    ]


def join(shards: Sequence[Checkpoint]) -> Checkpoint:
    def whole(parts: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        return {
            name: torch.cat([part[name] for part in parts]) if first.ndim else first
            for name, first in parts[0].items()
        }

    return Checkpoint(
        shards[0].adapter_config,
        whole([shard.adapter for shard in shards]),
        whole([shard.optimizer for shard in shards]),
    )


def _rows(tensor: Tensor, rank: int, ranks: int) -> Tensor:
    if not tensor.ndim:  # AdamW's step, which every rank holds
        return tensor
    size = math.ceil(len(tensor) / ranks)
    return tensor[rank * size : (rank + 1) * size]
