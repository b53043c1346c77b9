"""The trained state as plain tensors: what a version's folder holds, and what travels to Ray workers."""

import json
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from openclaw.config.train import LoraConfig
from openclaw.errors import UserError
from openclaw.records import Json


@dataclass(frozen=True)
class Checkpoint:
    adapter_config: Json
    adapter: dict[str, Tensor]
    """By PEFT's names."""
    optimizer: dict[str, Tensor]
    """AdamW's `step`, `exp_avg` and `exp_avg_sq`, each as `<parameter>/<name>`. Empty before any step."""

    def save(self, folder: Path) -> None:
        """The folder is then an adapter that PEFT and vLLM load as it is."""
        (folder / "adapter_config.json").write_text(json.dumps(self.adapter_config, indent=2, default=sorted))
        try:
            save_file(self.adapter, folder / "adapter_model.safetensors", {"format": "pt"})
            save_file(self.optimizer, folder / "optimizer.safetensors")
        except SafetensorError as error:  # how it reports a full disk
            raise OSError(str(error)) from error

    @classmethod
    def load(cls, folder: Path, lora: LoraConfig) -> "Checkpoint":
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
