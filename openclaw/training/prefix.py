"""A prefix's keys and values, computed once for all the turns that start with it.

The turns attend to detached copies, in which their gradients add up. One backward pass then takes that sum
through the prefix. By the chain rule this is the gradient of the turns run whole, and only one turn's
activations are in memory beside the prefix's.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import AttentionInterface, PreTrainedModel

from openclaw.modeling import attention

_ATTENTION = "openclaw_shared"
_ARCHITECTURES = {
    "granite",
    "granitemoe",
    "granitemoehybrid",
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "qwen3_moe",
}


class Prefix:
    def __init__(self, length: int, layers: int) -> None:
        self.length = length
        self._layers = self._unrecorded = layers
        self._computed: dict[int, tuple[Tensor, Tensor]] = {}
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}
        self._mask = torch.empty(0)
        self.output: Tensor | None = None
        """Kept under FSDP, which gathers a layer's weights only for a gradient through its output."""

    def record(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
        """The attention of the prefix's own pass, and of its recomputation."""
        layer = module.layer_idx
        if self._unrecorded:  # a recomputation's keys would keep its activations alive
            self._unrecorded -= 1
            self._computed[layer] = key, value
            self._copies[layer] = _copy(key), _copy(value)
        if layer == self._layers - 1:  # nothing reads the prefix's output, so any tensor of its shape will do
            return query.transpose(1, 2)
        return _attention(query, key, value, None, scaling)

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
        """The attention of the tokens that follow the prefix."""
        own = query.shape[2]
        keys, values = (
            torch.cat(pair, 2) for pair in zip(self._copies[module.layer_idx], (key, value), strict=True)
        )
        if own > self.length:  # the causal kernel skips more work than these idle rows add
            padded = pad(query, (0, 0, self.length, 0))
            return _attention(padded, keys, values, None, scaling)[:, self.length :]
        if self._mask.shape != (shape := (1, 1, own, self.length + own)):
            self._mask = query.new_full(shape, -torch.inf).triu_(self.length + 1)
        return _attention(query, keys, values, self._mask, scaling)

    def loss(self) -> Tensor:
        """Once the turns are done: a scalar whose gradient is what they owe to the prefix."""
        terms = [
            (computed * copy.grad).sum()
            for layer, pair in self._computed.items()
            for computed, copy in zip(pair, self._copies[layer], strict=True)
            if copy.grad is not None
        ]
        if self.output is not None:
            terms.append(0 * self.output.sum())
        self._computed.clear()
        self._copies.clear()
        return torch.stack(terms).sum()


def enable_sharing(model: PreTrainedModel) -> bool:
    """False for an architecture in which a prefix is more than each layer's keys and values."""
    config = model.config
    plain = (
        config.model_type in _ARCHITECTURES
        and set(getattr(config, "layer_types", None) or ()) <= {"attention", "full_attention"}
        and not getattr(config, "sliding_window", None)
        # These two change every position's angle with the length of the sequence.
        and (getattr(config, "rope_parameters", None) or {}).get("rope_type") not in ("dynamic", "longrope")
    )
    if plain:
        AttentionInterface.register(_ATTENTION, _dispatch)
        model.set_attn_implementation(_ATTENTION)
    return plain


def _dispatch(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, scaling: float, **options: Any
) -> tuple[Tensor, None]:
    if attend := options.get("attend"):
        return attend(module, query, key, value, scaling), None
    return _attention(query, key, value, None, scaling), None


def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scaling: float) -> Tensor:
    return attention(query, key, value, mask, scaling).transpose(1, 2).contiguous()


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().requires_grad_(tensor.requires_grad)
