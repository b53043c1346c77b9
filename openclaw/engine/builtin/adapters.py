"""LoRA adapters as PEFT saves them, applied row by row so that one pass can serve several."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import PreTrainedModel

from openclaw.engine.protocol import EngineError

_PREFIX = "base_model.model."


@dataclass(frozen=True, eq=False)
class Adapter:
    """Compared by identity, so that a name that is used again shares nothing with its past."""

    factors: dict[str, tuple[Tensor, Tensor]]
    """For each layer, `down` [in, rank] and `up` [rank, out], in float32, with the scale in `up`."""


class AdaptedLayers:
    """Hooks every linear projection. `spans` says which rows of the next pass get which adapter."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.spans: Sequence[tuple[Adapter, slice]] = ()
        head = model.get_output_embeddings()  # type: ignore[no-untyped-call]
        self._layers = {
            name: layer
            for name, layer in model.named_modules()
            if isinstance(layer, nn.Linear) and layer is not head
        }
        for name, layer in self._layers.items():
            layer.register_forward_hook(partial(self._add_updates, name))

    def read(self, folder: Path) -> Adapter:
        """Every tensor in the folder must find its layer: an adapter is applied whole or refused."""
        try:
            settings = json.loads((folder / "adapter_config.json").read_text())
            tensors = load_file(folder / "adapter_model.safetensors")
            rank = settings["r"]
            scale = settings["lora_alpha"] / (math.sqrt(rank) if settings.get("use_rslora") else rank)
        except FileNotFoundError as error:
            raise EngineError(f"There is no adapter in {folder}.", status=404) from error
        except (OSError, ValueError, LookupError, TypeError, ZeroDivisionError, SafetensorError) as error:
            raise EngineError(f"The adapter in {folder} cannot be read: {error}", status=400) from error
        if settings.get("alpha_pattern"):
            raise EngineError("Adapters with an alpha_pattern are not supported.", status=400)
        factors = {}
        for name, layer in self._layers.items():
            down, up = (tensors.pop(f"{_PREFIX}{name}.lora_{part}.weight", None) for part in "AB")
            if down is None and up is None:
                continue
            shapes = (rank, layer.in_features), (layer.out_features, rank)
            if down is None or up is None or (down.shape, up.shape) != shapes:
                raise EngineError(f"The adapter does not fit this model's {name}.", status=400)
            place = layer.weight.device, torch.float32
            factors[name] = (
                down.T.to(*place, copy=True).contiguous(),  # a copy, because the file is only mapped
                (up.T.to(*place) * scale).contiguous(),
            )
        if tensors or not factors:
            stray = min(tensors, default="an empty file")
            raise EngineError(f"The adapter matches no linear projection of this model: {stray}", status=400)
        return Adapter(factors)

    def _add_updates(self, name: str, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        for adapter, rows in self.spans:
            if name in adapter.factors:
                down, up = adapter.factors[name]
                x = inputs[0].reshape(-1, down.shape[0])
                output.view(-1, up.shape[1])[rows].add_(x[rows].float() @ down @ up)
