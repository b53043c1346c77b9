"""The `verl` backend's side in the trainer process. It can replace failed workers at any point of a step."""

import copy
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import torch
from ray.exceptions import RayError

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.records import Sample
from openclaw.training.backends.base import Checkpoint, Means
from openclaw.training.backends.verl import hooks
from openclaw.training.backends.verl.cluster import connection, own_cluster
from openclaw.training.backends.verl.worker import RankBatch
from openclaw.training.backends.verl.worker_group import (
    WorkerGroup,
    split_batch,
)

ATTEMPTS = 3
"""A call raises once it has failed on this many groups in a row."""

log = logging.getLogger(__name__)
_T = TypeVar("_T")


@dataclass
class _Begun:
    """A batch, by rank, and how many updates on it have finished."""

    parts: list[RankBatch]
    passes: int = 0


class VerlBackend:
    """A `Backend` that forwards each call to a group of Ray workers, and retries it if one fails.

    The workers' state is always `_committed` plus the updates in `_since`. After any failure the whole group
    is stopped and a new one is brought to that state, so no update is applied twice. The checkpoint therefore
    leaves the workers only when it is asked for, however many minibatches a step has.
    """

    def __init__(self, config: Config) -> None:
        _check(config)
        self._config = config
        self._ranks = config.ray.workers
        self._group: WorkerGroup | None = None
        self._committed: Checkpoint | None = None
        self._since: list[_Begun] = []
        with ExitStack() as stack:
            self._local_folder = _enter_cluster(stack, config)
            stack.callback(self._drop_group)
            self._commit()
            self._open = stack.pop_all()

    def state(self) -> Checkpoint:
        return copy.deepcopy(self._commit())

    def restore(self, state: Checkpoint) -> None:
        has_moved, self._since = self._has_moved(), []
        if self._committed and not has_moved and _same_tensors(state, self._committed):
            return  # the usual case: a step goes on from the one before it
        self._committed = copy.deepcopy(state)
        self._if_alive(lambda group: group.restore(state))

    def begin(self, samples: Sequence[Sample], rate: float = 1.0) -> None:
        parts = [replace(part, rate=rate) for part in split_batch(samples, self._ranks, self._config.train)]
        self._run(lambda group: group.scatter("begin", parts))
        self._since.append(_Begun(parts))

    def train_pass(self) -> dict[str, float]:
        results: list[tuple[Means, float]] = self._run(lambda group: group.call("train_pass"))
        self._since[-1].passes += 1
        means = Means()
        for part, _ in results:
            means.merge(part)
        return means.result() | {"grad_norm": results[0][1]}

    def score(self, prompt_ids: list[int], reply_ids: list[int], *, frozen: bool = False) -> list[float]:
        scores: list[list[float]] = self._run(
            lambda group: group.call("score", prompt_ids, reply_ids, frozen)
        )
        return scores[0]

    def acquire_gpu(self) -> None:
        self._run(lambda group: group.call("acquire_gpu"))

    def release_gpu(self) -> None:
        self._commit()
        self._since = []
        self._if_alive(lambda group: group.call("release_gpu"))

    def close(self) -> None:
        self._open.close()

    def _commit(self) -> Checkpoint:
        """Fetch the workers' state if it has changed, and make it the one that a new group starts from."""
        if self._committed is None or self._has_moved():
            self._committed = self._run(lambda group: group.state())
            self._since = [_Begun(last.parts) for last in self._since[-1:]]
        return self._committed

    def _has_moved(self) -> bool:
        return any(batch.passes for batch in self._since)

    def _run(self, work: Callable[[WorkerGroup], _T], attempts: int = ATTEMPTS) -> _T:
        """Run `work` on the group, and again on a new group if Ray fails."""
        try:
            return work(self._group or self._rebuild())
        except (UserError, torch.OutOfMemoryError):
            self._abandon_step()
            raise
        except RayError as error:
            if attempts == 1:
                self._abandon_step()
                raise
            self._lose_group(error)
        return self._run(work, attempts - 1)

    def _if_alive(self, work: Callable[[WorkerGroup], object]) -> None:
        """Run `work` only if a group exists: the engine may have the GPU, so that none could start."""
        try:
            if self._group:
                work(self._group)
        except RayError as error:
            self._lose_group(error)

    def _rebuild(self) -> WorkerGroup:
        group = self._group = WorkerGroup(self._config)
        group.start(self._local_folder)
        if self._committed:
            group.restore(self._committed)
        for batch in self._since:
            group.scatter("begin", batch.parts)
            for _ in range(batch.passes):
                group.call("train_pass")
        return group

    def _lose_group(self, error: RayError) -> None:
        log.warning("A verl worker failed, so all will be replaced: %s", error)
        self._drop_group()

    def _abandon_step(self) -> None:
        self._since = []
        self._drop_group()

    def _drop_group(self) -> None:
        group, self._group = self._group, None
        if group:
            group.stop()


def _same_tensors(one: Checkpoint, other: Checkpoint) -> bool:
    these, those = one.weights | one.optimizer, other.weights | other.optimizer
    return these.keys() == those.keys() and all(torch.equal(these[name], those[name]) for name in these)


def _check(config: Config) -> None:
    if config.train.quantize == "nf4":
        raise UserError(
            "The verl backend cannot shard NF4 weights. Set train.quantize=none or train.backend=local."
        )
    if config.model.device == "mps":
        raise UserError("The verl backend does not run on MPS. Set model.device=cpu or train.backend=local.")
    embedded_on_gpus = config.model.device == "cuda" and not config.ray.address
    if embedded_on_gpus and (gpus := torch.cuda.device_count()) < config.ray.workers:
        raise UserError(
            f"ray.workers={config.ray.workers} needs as many GPUs, and the trainer has {gpus}. "
            "Lower it, or give it more with train.gpus."
        )


def _enter_cluster(stack: ExitStack, config: Config) -> Path | None:
    """Connect to the user's Ray or start our own. For our own, returns a folder that every worker sees."""
    cuda, ranks = config.model.device == "cuda", config.ray.workers
    hook = hooks.on_cuda if cuda else hooks.on_cpu
    variables = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}  # `PolicyWorker` chooses its GPU itself
    runtime_env = {"worker_process_setup_hook": f"{hook.__module__}.{hook.__name__}", "env_vars": variables}
    if config.ray.address:
        stack.enter_context(connection(config.ray.address, {}, runtime_env))
        return None
    cluster = stack.enter_context(own_cluster(cpus=ranks, gpus=ranks if cuda else 0))
    variables["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // ranks))  # or Ray sets 1
    stack.enter_context(connection(cluster.address, cluster.credentials, runtime_env))
    return cluster.folder
