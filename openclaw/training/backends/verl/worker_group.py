"""Start, call and stop all ranks together, and divide batches and checkpoints among them."""

import math
import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace
from operator import sub
from pathlib import Path
from typing import Any

import ray
import torch
from ray.exceptions import RayTaskError
from ray.util.placement_group import placement_group, remove_placement_group
from torch import Tensor
from verl.single_controller.ray.base import RayClassWithInitArgs, RayWorkerGroup, SubRayResourcePool

from openclaw.config import Config
from openclaw.config.train import TrainConfig
from openclaw.errors import UserError
from openclaw.records import Sample
from openclaw.training.backends.base import Checkpoint
from openclaw.training.backends.prefix_groups import PrefixGroup, prefix_groups
from openclaw.training.backends.verl.worker import PolicyWorker, RankBatch
from openclaw.training.backends.workload import RankGroup, teacher_passes


class WorkerGroup:
    """A `RayWorkerGroup` in our own placement group, because verl's would wait for resources for ever."""

    def __init__(self, config: Config) -> None:
        if not ray.is_initialized():  # Ray would start a head by itself, without our private settings
            raise RuntimeError("The backend is closed.")
        self._config = config
        self._cuda = config.model.device == "cuda"
        bundle = {"CPU": 1.0, "GPU": 1.0} if self._cuda else {"CPU": 1.0}
        self._placement = placement_group([bundle] * config.ray.workers, strategy="PACK")

    def start(self, local_folder: Path | None) -> None:
        """Start the ranks and load the model. With `local_folder` they rendezvous there, not on a port."""
        self._wait_for_room()
        ranks = self._config.ray.workers
        pool = SubRayResourcePool(
            [self._placement], 0, ranks, process_on_nodes=[ranks], use_gpu=self._cuda, max_colocate_count=1
        )
        rendezvous: dict[str, Any] = {}
        if local_folder:
            rendezvous = {
                "worker_env": {"DIST_INIT_METHOD": (local_folder / f"ranks-{uuid.uuid4().hex}").as_uri()},
                "master_addr": "127.0.0.1",  # unused, but verl would start a process to choose them
                "master_port": "0",
            }
        keyless = Config(model=self._config.model, train=self._config.train, data_dir=self._config.data_dir)
        self._workers = RayWorkerGroup(
            pool,
            RayClassWithInitArgs(ray.remote(PolicyWorker), keyless),
            name_prefix=f"openclaw-{uuid.uuid4().hex[:8]}-",
            device_name=self._config.model.device,
            **rendezvous,
        ).workers
        self.call("reset")
        self._replicated = self.call("replicated")[0]

    def state(self) -> Checkpoint:
        return join_checkpoint(self.call("state"), self._replicated)

    def restore(self, state: Checkpoint) -> None:
        self.scatter("restore", split_checkpoint(state, len(self._workers), self._replicated))

    def call(self, method: str, *arguments: object) -> list[Any]:
        """Call a method on every rank with the same arguments. Returns the results by rank."""
        return _results([getattr(worker, method).remote(*arguments) for worker in self._workers])

    def scatter(self, method: str, parts: Sequence[object]) -> None:
        """Call each rank with its own part."""
        pairs = zip(self._workers, parts, strict=True)
        _results([getattr(worker, method).remote(part) for worker, part in pairs])

    def stop(self) -> None:
        """Ray kills the workers with their placement group, even in the middle of a call."""
        remove_placement_group(self._placement)

    def _wait_for_room(self) -> None:
        ranks, wait_s = self._config.ray.workers, self._config.ray.wait_s
        if not self._placement.wait(wait_s):
            free = ray.available_resources()
            needed = f"{ranks} CPUs and {ranks} GPUs" if self._cuda else f"{ranks} CPUs"
            raise UserError(
                f"ray.workers={ranks} needs {needed}, but after {wait_s:g} s the Ray cluster has "
                f"{free.get('CPU', 0):g} CPUs and {free.get('GPU', 0):g} GPUs free. "
                "Add nodes, lower ray.workers or raise ray.wait_s."
            )


def _results(calls: list[Any]) -> list[Any]:
    """Wait for the ranks' results. Raise as soon as one fails, since the others may be waiting for it."""
    results, pending = {}, calls
    while pending:
        [done], pending = ray.wait(pending)
        try:
            results[done] = ray.get(done)
        except RayTaskError as error:
            if isinstance(error.cause, UserError | torch.OutOfMemoryError):
                raise error.cause from None
            raise
    return [results[call] for call in calls]


def split_batch(samples: Sequence[Sample], ranks: int, config: TrainConfig) -> list[RankBatch]:
    """Give each rank its part of the batch.

    Every rank computes a group's prefix, so only a group with more turns than ranks keeps one.
    """
    found = prefix_groups(samples)
    kept = [group for group in found if len(group.members) > ranks]
    if alone := [sample for group in found if len(group.members) <= ranks for sample in group.members]:
        kept.append(PrefixGroup(alone))
    by_rank = zip(*(_divide(group, ranks, config) for group in kept), strict=True)
    return [RankBatch(list(groups), config, ranks / len(samples)) for groups in by_rank]


def _divide(group: PrefixGroup[Sample], ranks: int, config: TrainConfig) -> list[RankGroup]:
    """Deal out a group in order of length, so that turns which run side by side take about as long."""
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


def split_checkpoint(state: Checkpoint, ranks: int, replicated: Collection[str] = ()) -> list[Checkpoint]:
    """Each rank's rows of every tensor, as FSDP2 shards them: the last ranks may get fewer, or none."""

    def rows(tensors: dict[str, Tensor], rank: int) -> dict[str, Tensor]:
        return {
            name: (each if _is_whole(name, each, replicated) else _rows(each, rank, ranks)).clone()
            for name, each in tensors.items()
        }

    return [
        replace(state, weights=rows(state.weights, rank), optimizer=rows(state.optimizer, rank))
        for rank in range(ranks)
    ]


def join_checkpoint(shards: Sequence[Checkpoint], replicated: Collection[str] = ()) -> Checkpoint:
    """The inverse of `split_checkpoint`."""

    def whole(parts: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        return {
            name: first if _is_whole(name, first, replicated) else torch.cat([part[name] for part in parts])
            for name, first in parts[0].items()
        }

    weights, optimizer = whole([each.weights for each in shards]), whole([each.optimizer for each in shards])
    return replace(shards[0], weights=weights, optimizer=optimizer)


def _is_whole(name: str, tensor: Tensor, replicated: Collection[str]) -> bool:
    """Whether every rank holds it, as each does AdamW's step."""
    return not tensor.ndim or name.partition("/")[0] in replicated


def _rows(tensor: Tensor, rank: int, ranks: int) -> Tensor:
    size = math.ceil(len(tensor) / ranks)
    return tensor[rank * size : (rank + 1) * size]
