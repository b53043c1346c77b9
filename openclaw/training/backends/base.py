"""The interface of a backend, and the checkpoint and metrics that cross it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.model.hub import model_folder
from openclaw.model.merging import Merge, plain_name, read_weights
from openclaw.records import Json, Sample
from openclaw.store.version_files import OPTIMIZER_FILES, kind_of


@dataclass(frozen=True)
class Checkpoint(ABC):
    """The trained state as plain tensors: what a version's folder holds, and what travels to Ray workers."""

    settings: Json
    weights: dict[str, Tensor]
    optimizer: dict[str, Tensor]
    """AdamW's `step`, `exp_avg` and `exp_avg_sq`, each as `<parameter>/<name>`. Empty before any step."""

    def save(self, folder: Path) -> None:
        """Write the files. Transformers and vLLM load the folder as it is."""
        try:
            self._save_weights(folder)
            save_file(self.optimizer, folder / OPTIMIZER_FILES[kind_of(folder)])
        except SafetensorError as error:  # how it reports a full disk
            raise OSError(str(error)) from error

    @staticmethod
    def load(folder: Path, config: Config) -> "Checkpoint":
        """Read a saved checkpoint. One that is unreadable or does not match `config` is a `UserError`."""
        kind = kind_of(folder)
        try:
            optimizer = load_file(folder / OPTIMIZER_FILES[kind])
            if kind != config.train.weights:
                raise UserError(f"To go on from version {folder.name}, set train.weights={kind}.")
            return (FullCheckpoint if kind == "full" else LoraCheckpoint).read(folder, config, optimizer)
        except (OSError, ValueError, SafetensorError) as error:
            raise UserError(
                f"Version {folder.name} cannot be read ({error}). Restore {folder} from a backup."
            ) from error

    @abstractmethod
    def _save_weights(self, folder: Path) -> None: ...


class LoraCheckpoint(Checkpoint):
    """`settings` are PEFT's, and `weights` have its names."""

    @classmethod
    def read(cls, folder: Path, config: Config, optimizer: dict[str, Tensor]) -> Self:
        settings, lora = json.loads((folder / "adapter_config.json").read_text()), config.train.lora
        if (settings["r"], settings["lora_alpha"]) != (lora.rank, lora.alpha):
            raise UserError(
                f"Version {folder.name} has another shape. To go on from it, set "
                f"train.lora.rank={settings['r']} train.lora.alpha={settings['lora_alpha']}; "
                "to start afresh, set another data_dir."
            )
        return cls(settings, load_file(folder / "adapter_model.safetensors"), optimizer)

    def _save_weights(self, folder: Path) -> None:
        (folder / "adapter_config.json").write_text(json.dumps(self.settings, indent=2, default=sorted))
        save_file(self.weights, folder / "adapter_model.safetensors", {"format": "pt"})


class FullCheckpoint(Checkpoint):
    """`settings` name the base model, whose layout the files have. `weights` go by their `plain_name`.

    They are kept in float32, since an update is mostly smaller than the step between two numbers in bfloat16.
    """

    @classmethod
    def read(cls, folder: Path, config: Config, optimizer: dict[str, Tensor]) -> Self:
        weights = {plain_name(name): weight for name, weight in read_weights(folder).items()}
        return cls({"base": config.model.name}, weights, optimizer)

    def _save_weights(self, folder: Path) -> None:
        Merge(model_folder(self.settings["base"], weights=True), self.weights).write(folder, torch.float32)


class Backend(Protocol):
    """Holds the model and the optimizer. Every call blocks."""

    def state(self) -> Checkpoint:
        """A copy of the trained weights and the optimizer state, on the CPU."""

    def restore(self, state: Checkpoint) -> None: ...

    def begin(self, samples: Sequence[Sample], rate: float = 1.0) -> None:
        """Take the batch that the following passes train on.

        Its updates use `rate` times the learning rate.
        """

    def train_pass(self) -> dict[str, float]:
        """One optimizer update. The metrics include `loss` and `grad_norm`, the norm before clipping."""

    def score(self, prompt_ids: list[int], reply_ids: list[int], *, frozen: bool = False) -> list[float]:
        """The log-probability of each token of a reply, under the policy or the frozen base."""

    def acquire_gpu(self) -> None:
        """Move the model onto the GPU, once the engine that shares it is asleep."""

    def release_gpu(self) -> None:
        """Move the model off the GPU, for the engine that shares it."""

    def close(self) -> None: ...


@dataclass
class Means:
    """Weighted means of metrics, which can be added up across chunks, turns and ranks."""

    totals: dict[str, float] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)

    def add(self, values: Mapping[str, float], weight: float = 1) -> None:
        for name, value in values.items():
            self.totals[name] = self.totals.get(name, 0.0) + value * weight
            self.weights[name] = self.weights.get(name, 0.0) + weight

    def merge(self, other: "Means") -> None:
        for name, value in other.result().items():
            self.add({name: value}, other.weights[name])

    def result(self) -> dict[str, float]:
        return {name: total / self.weights[name] for name, total in self.totals.items()}
