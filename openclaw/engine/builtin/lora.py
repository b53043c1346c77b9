"""LoRA adapters in the built-in engine: reading one, and applying each to its own rows of a batch."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import PreTrainedModel

from openclaw.engine.protocol import EngineError

_PEFT_PREFIX = "base_model.model."


@dataclass(frozen=True, eq=False)
class Adapter:
    """A LoRA adapter's weights. Compared by identity, so a reused name shares no cached prefixes."""

    folder: Path
    factors: dict[nn.Module, tuple[Tensor, Tensor]]
    """For each layer that it changes, `down` [rank, in] and the scaled `up` [rank, out], in float32."""


Spans = Sequence[tuple[Adapter, slice]]
"""Adapters, each with the rows of a batch that are its."""


def add_update(x: Tensor, down: Tensor, up: Tensor, y: Tensor) -> None:
    """Add an adapter's update to `y`, which its layer gave for `x`."""
    if y.dtype == torch.float32:
        y.addmm_(x.mm(down.T), up)
    else:
        y.add_(x.float().mm(down.T).mm(up))


class LoraLayers:
    """Reads adapters for a model, and applies them in its forward pass by a hook on every linear layer."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._spans: Spans = ()
        head = model.get_output_embeddings()  # type: ignore[no-untyped-call]
        self._layers = {
            name: layer
            for name, layer in model.named_modules()
            if isinstance(layer, nn.Linear) and layer is not head
        }
        for layer in self._layers.values():
            layer.register_forward_hook(self._add_updates)

    @contextmanager
    def applying(self, spans: Spans) -> Iterator[None]:
        self._spans = spans
        try:
            yield
        finally:
            self._spans = ()

    def _add_updates(self, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        for adapter, rows in self._spans:
            if layer in adapter.factors:
                x, y = inputs[0].reshape(-1, inputs[0].shape[-1]), output.view(-1, output.shape[-1])
                add_update(x[rows], *adapter.factors[layer], y[rows])

    def read(self, folder: Path) -> Adapter:
        """Read an adapter in PEFT's format. It is refused unless every tensor matches a layer."""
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
            down, up = (tensors.pop(f"{_PEFT_PREFIX}{name}.lora_{part}.weight", None) for part in "AB")
            if down is None and up is None:
                continue
            shapes = (rank, layer.in_features), (layer.out_features, rank)
            if down is None or up is None or (down.shape, up.shape) != shapes:
                raise EngineError(f"The adapter does not fit this model's {name}.", status=400)
            place = layer.weight.device, torch.float32
            factors[layer] = (
                down.to(*place, copy=True),  # a copy, because the file is only mapped
                (up.T.to(*place) * scale).contiguous(),
            )
        if tensors or not factors:
            unmatched = min(tensors, default="an empty file")
            raise EngineError(
                f"The adapter matches no linear projection of this model: {unmatched}", status=400
            )
        # `distill` leaves half of the layers as they are.
        return Adapter(folder, {layer: (down, up) for layer, (down, up) in factors.items() if up.any()})
