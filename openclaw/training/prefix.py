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
_FEW_ROWS = 768
"""Below this many positions, the CPU's attention kernel works in small blocks."""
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
        return _causal(query, key, value, scaling)

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
        """The attention of the tokens that follow the prefix."""
        own = query.shape[2]
        keys, values = (
            torch.cat(pair, 2) for pair in zip(self._copies[module.layer_idx], (key, value), strict=True)
        )
        if own > self.length:  # the causal kernel skips more work than these idle rows add
            padded = pad(query, (0, 0, self.length, 0))
            return _causal(padded, keys, values, scaling)[:, self.length :]
        # Heads that share keys pose as further positions of one head, which fills the kernel's blocks.
        fold = query.shape[1] // key.shape[1] if own < _FEW_ROWS else 1
        if self._mask.shape[-2:] != (fold * own, self.length + own):
            mask = query.new_full((own, self.length + own), -torch.inf).triu_(self.length + 1)
            self._mask = mask.repeat(1, 1, fold, 1)
        folded = query.reshape(1, -1, fold * own, query.shape[3])
        output = attention(folded, keys, values, self._mask, scaling)
        return output.reshape(query.shape).transpose(1, 2).contiguous()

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
    return _causal(query, key, value, scaling), None


def _causal(query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
    return attention(query, key, value, None, scaling).transpose(1, 2).contiguous()


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().requires_grad_(tensor.requires_grad)
