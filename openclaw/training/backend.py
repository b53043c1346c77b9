"""What the trainer needs from a host, and the step that it runs on either one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import torch

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.records import Sample
from openclaw.training.checkpoint import Checkpoint

ADAM_BETAS = (0.9, 0.98)


class Backend(Protocol):
    """Holds the model and the optimizer. Every call blocks."""

    def state(self) -> Checkpoint:
        """A copy, on the CPU."""

    def restore(self, state: Checkpoint) -> None: ...

    def begin(self, samples: Sequence[Sample]) -> None:
        """Take the batch that the following passes train on."""

    def train_pass(self) -> dict[str, float]:
        """One optimizer update. The metrics include `loss` and `grad_norm`, the norm before clipping."""

    def score(self, prompt_ids: list[int], reply_ids: list[int], *, frozen: bool = False) -> list[float]:
        """The log-probability of each token of a reply, under the adapter or the frozen base."""

    def take_card(self) -> None: ...

    def free_card(self) -> None:
        """Move the model off the card, for the engine that shares it."""

    def close(self) -> None: ...


class NonFiniteError(Exception):
    """A step's loss or gradient is NaN or infinite. The backend must be restored."""


def open_backend(config: Config) -> Backend:
    if config.train.backend == "verl":
        from openclaw.training.verl_backend.driver import VerlBackend

        return VerlBackend(config)
    from openclaw.training.local import LocalBackend

    return LocalBackend(config)


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise UserError(
            "Training ran out of memory. Lower train.max_tokens, or set train.quantize=nf4; "
            "`openclaw-rl doctor` estimates what fits."
        ) from None


def train_step(backend: Backend, samples: Sequence[Sample], passes: int) -> dict[str, float]:
    """Returns the first pass's metrics, and the last pass's clip fractions: the first never clips."""
    backend.begin(samples)
    results = []
    for _ in range(passes):
        results.append(backend.train_pass())
        if not (math.isfinite(results[-1]["loss"]) and math.isfinite(results[-1]["grad_norm"])):
            raise NonFiniteError("its loss or gradient was not finite")
    return results[0] | {name: value for name, value in results[-1].items() if name.endswith("clip_fraction")}
