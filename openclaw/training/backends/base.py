"""The interface of a backend, and the checkpoint and metrics that cross it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from openclaw.config.train import LoraConfig
from openclaw.errors import UserError
from openclaw.records import Json, Sample


@dataclass(frozen=True)
class Checkpoint:
    """The trained state as plain tensors: what a version's folder holds, and what travels to Ray workers."""

    adapter_config: Json
    adapter: dict[str, Tensor]
    """The LoRA weights, under PEFT's names."""
    optimizer: dict[str, Tensor]
    """AdamW's `step`, `exp_avg` and `exp_avg_sq`, each as `<parameter>/<name>`. Empty before any step."""

    def save(self, folder: Path) -> None:
        """Write the files. PEFT and vLLM load the folder as an adapter, unchanged."""
        (folder / "adapter_config.json").write_text(json.dumps(self.adapter_config, indent=2, default=sorted))
        try:
            save_file(self.adapter, folder / "adapter_model.safetensors", {"format": "pt"})
            save_file(self.optimizer, folder / "optimizer.safetensors")
        except SafetensorError as error:  # how it reports a full disk
            raise OSError(str(error)) from error

    @classmethod
    def load(cls, folder: Path, lora: LoraConfig) -> "Checkpoint":
        """Read a saved checkpoint. One that is unreadable or does not match `lora` is a `UserError`."""
        try:
            config = json.loads((folder / "adapter_config.json").read_text())
            loaded = cls(
                config,
                load_file(folder / "adapter_model.safetensors"),
                load_file(folder / "optimizer.safetensors"),
            )
        except (OSError, ValueError, SafetensorError) as error:
            raise UserError(
                f"Version {folder.name} cannot be read ({error}). Restore {folder} from a backup."
            ) from error
        if (config["r"], config["lora_alpha"]) != (lora.rank, lora.alpha):
            raise UserError(
                f"Version {folder.name} has another shape. To go on from it, set "
                f"train.lora.rank={config['r']} train.lora.alpha={config['lora_alpha']}; "
                "to start afresh, set another data_dir."
            )
        return loaded


class Backend(Protocol):
    """Holds the model and the optimizer. Every call blocks."""

    def state(self) -> Checkpoint:
        """A copy of the adapter and the optimizer state, on the CPU."""

    def restore(self, state: Checkpoint) -> None: ...

    def begin(self, samples: Sequence[Sample], rate: float = 1.0) -> None:
        """Take the batch that the following passes train on.

        Its updates use `rate` times the learning rate.
        """

    def train_pass(self) -> dict[str, float]:
        """One optimizer update. The metrics include `loss` and `grad_norm`, the norm before clipping."""

    def score(self, prompt_ids: list[int], reply_ids: list[int], *, frozen: bool = False) -> list[float]:
        """The log-probability of each token of a reply, under the adapter or the frozen base."""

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
