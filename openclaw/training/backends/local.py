"""The `local` backend: one process, one device."""

from collections.abc import Sequence

import torch

from openclaw.config import Config
from openclaw.records import Sample
from openclaw.training.backends.base import Checkpoint, Means
from openclaw.training.backends.policies import load_policy
from openclaw.training.backends.prefix_groups import prefix_groups
from openclaw.training.backends.workload import PackedWorkload, RankGroup, Workload, set_up_update


class LocalBackend:
    """A `Backend` that trains in this process with plain AdamW."""

    def __init__(self, config: Config) -> None:
        self._config = config.train
        self._device = config.model.device
        self._policy = load_policy(config)
        self._optimizer = torch.optim.AdamW(
            self._policy.trained().values(),
            self._config.lr,
            weight_decay=self._config.weight_decay,
            foreach=False if self._config.is_full else None,  # it would need another copy of every weight
        )
        self._work: Workload | PackedWorkload | None = None

    def state(self) -> Checkpoint:
        return self._policy.checkpoint(self._optimizer)

    def restore(self, state: Checkpoint) -> None:
        self._policy.restore(state, self._optimizer)

    def begin(self, samples: Sequence[Sample], rate: float = 1.0) -> None:
        self._optimizer.zero_grad()  # of a pass that failed
        set_up_update(self._policy, self._optimizer, self._config, rate)
        self._weight = 1 / len(samples)
        if PackedWorkload.suits(self._policy, samples, self._config):
            self._work = PackedWorkload(self._policy, samples)
        else:
            self._work = Workload(self._policy, [*map(RankGroup, prefix_groups(samples))], self._config)

    def train_pass(self) -> dict[str, float]:
        assert self._work is not None
        means = Means()
        for loss in self._work.losses(means, self._weight):
            loss.backward()  # type: ignore[no-untyped-call]
        norm = self._policy.clip_gradient(self._config.grad_clip)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return means.result() | {"grad_norm": norm}

    def score(self, prompt_ids: list[int], reply_ids: list[int], *, frozen: bool = False) -> list[float]:
        return self._policy.score(prompt_ids, reply_ids, frozen=frozen)

    def acquire_gpu(self) -> None:
        self._move(self._device)

    def release_gpu(self) -> None:
        self._work = None
        self._optimizer.zero_grad()
        self._move("cpu")
        torch.cuda.empty_cache()

    def close(self) -> None:
        self._work = None

    def _move(self, device: str) -> None:
        self._policy.to(device)
        for state in self._optimizer.state.values():
            state |= {name: moment.to(device) for name, moment in state.items() if moment.ndim}
