"""Divide a batch and a checkpoint among the ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from openclaw.config.train import TrainConfig
from openclaw.records import Sample
from openclaw.training.checkpoint import Checkpoint
from openclaw.training.objective import frozen_prompts


@dataclass(frozen=True)
class Share:
    """One rank's part of a batch.

    Each pass through the model gathers weights from every rank, so all must run the same number. A rank with
    less to do makes up the difference with idle passes.
    """

    samples: list[Sample]
    config: TrainConfig
    slots: int
    """Forward and backward passes for each update. Those beyond `samples` are idle."""
    idle_reads: int
    """Idle passes to add to those of the frozen base."""
    weight: float
    """Of each turn's loss. FSDP averages over ranks, and this turns that into the mean over turns."""


def deal(samples: Sequence[Sample], ranks: int, config: TrainConfig) -> list[Share]:
    """In order of length, so that the turns which run side by side take about as long."""
    ordered = sorted(samples, key=lambda sample: len(sample.prompt_ids) + len(sample.response_ids))
    hands = [ordered[rank::ranks] for rank in range(ranks)]
    reads = [sum(len(frozen_prompts(sample, config)) for sample in hand) for hand in hands]
    return [
        Share(hand, config, len(hands[0]), max(reads) - own_reads, ranks / len(samples))
        for hand, own_reads in zip(hands, reads, strict=True)
    ]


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
