"""The `local` backend: one process, one device."""

from collections.abc import Sequence

import torch

from openclaw.config import Config
from openclaw.records import Sample
from openclaw.training.backends.base import Checkpoint, Means
from openclaw.training.backends.policy import Policy
from openclaw.training.backends.prefix_groups import prefix_groups
from openclaw.training.backends.workload import PackedWorkload, RankGroup, Workload, set_up_update


class LocalBackend:
    """A `Backend` that trains in this process with plain AdamW."""

    def __init__(self, config: Config) -> None:
        self._config = config.train
        self._device = config.model.device
        self._policy = Policy(config)
        self._adapter = self._policy.adapter()
        self._optimizer = torch.optim.AdamW(
            self._adapter.values(), self._config.lr, weight_decay=self._config.weight_decay
        )
        self._work: Workload | PackedWorkload | None = None

    def state(self) -> Checkpoint:
        return self._policy.checkpoint(self._optimizer)

    def restore(self, state: Checkpoint) -> None:
        self._policy.restore(state, self._optimizer)

    def begin(self, samples: Sequence[Sample], rate: float = 1.0) -> None:
        set_up_update(self._policy, self._optimizer, self._config, rate)
        self._weight = 1 / len(samples)
        if PackedWorkload.suits(self._policy, samples, self._config):
            self._work = PackedWorkload(self._policy, samples)
        else:
            self._work = Workload(self._policy, [*map(RankGroup, prefix_groups(samples))], self._config)

    def train_pass(self) -> dict[str, float]:
        assert self._work is not None
        means = Means()
        self._optimizer.zero_grad()
        for loss in self._work.losses(means, self._weight):
            loss.backward()  # type: ignore[no-untyped-call]
        norm = torch.nn.utils.clip_grad_norm_(self._adapter.values(), self._config.grad_clip)
        self._optimizer.step()
        return means.result() | {"grad_norm": norm.item()}

    def score(self, prompt_ids: list[int], reply_ids: list[int], *, frozen: bool = False) -> list[float]:
        return self._policy.score(prompt_ids, reply_ids, frozen=frozen)

    def acquire_gpu(self) -> None:
        self._policy.to(self._device)

    def release_gpu(self) -> None:
        self._work = None
        self._optimizer.zero_grad()
        self._policy.to("cpu")
        torch.cuda.empty_cache()

    def close(self) -> None:
        self._work = None
