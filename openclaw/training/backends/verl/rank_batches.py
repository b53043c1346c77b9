"""Divide a batch and a checkpoint among the ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import sub

import torch
from torch import Tensor

from openclaw.config.train import TrainConfig
from openclaw.records import Sample
from openclaw.training.backends.base import Checkpoint
from openclaw.training.backends.prefix_groups import PrefixGroup, prefix_groups
from openclaw.training.backends.workload import RankGroup, teacher_passes


@dataclass(frozen=True)
class RankBatch:
    """One rank's turns of a batch."""

    groups: list[RankGroup]
    config: TrainConfig
    weight: float
    """Of each turn's loss. FSDP averages over ranks, and this turns that into the mean over turns."""


def split_batch(samples: Sequence[Sample], ranks: int, config: TrainConfig) -> list[RankBatch]:
    """Every rank computes a group's prefix, so sharing it gains only with more turns than ranks."""
    found = prefix_groups(samples)
    kept = [group for group in found if len(group.members) > ranks]
    if alone := [sample for group in found if len(group.members) <= ranks for sample in group.members]:
        kept.append(PrefixGroup(alone))
    by_rank = zip(*(_divide(group, ranks, config) for group in kept), strict=True)
    return [RankBatch(list(groups), config, ranks / len(samples)) for groups in by_rank]


def _divide(group: PrefixGroup[Sample], ranks: int, config: TrainConfig) -> list[RankGroup]:
    """In order of length, so that the turns which run side by side take about as long."""
    ordered = sorted(group.members, key=lambda sample: len(sample.prompt_ids) + len(sample.response_ids))
    by_rank = [ordered[rank::ranks] for rank in range(ranks)]
    passes = [_count_passes(samples, config) for samples in by_rank]
    most = [max(counts) for counts in zip(*passes, strict=True)]
    return [
        RankGroup(replace(group, members=samples), *map(sub, most, own))
        for samples, own in zip(by_rank, passes, strict=True)
    ]


def _count_passes(samples: list[Sample], config: TrainConfig) -> tuple[int, int, int]:
    """How many turns, teacher passes and prefixes of teacher passes a rank runs for these samples."""
    passes = [each for sample in samples for each in teacher_passes(sample, config)]
    return len(samples), len(passes), sum(bool(group.prefix) for group in prefix_groups(passes))


def split_checkpoint(state: Checkpoint, ranks: int) -> list[Checkpoint]:
    """Each rank's rows of every tensor, as FSDP2 shards them: the last ranks may get fewer, or none."""

    def rows(tensors: dict[str, Tensor], rank: int) -> dict[str, Tensor]:
        return {name: _rows(tensor, rank, ranks).clone() for name, tensor in tensors.items()}

    return [
        Checkpoint(state.adapter_config, rows(state.adapter, rank), rows(state.optimizer, rank))
        for rank in range(ranks)
    ]


def join_checkpoint(shards: Sequence[Checkpoint]) -> Checkpoint:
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
