"""Group the turns whose prompts start alike, and compute each group's prefix once.

The turns attend to detached copies of the prefix's keys and values, in which their gradients add up. One
backward pass then takes that sum through the prefix. By the chain rule this is the gradient of the turns run
whole, and only one turn's activations are in memory beside the prefix's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import AttentionInterface, PreTrainedModel

from openclaw.model.loading import attention

_PASS_COST = 64
"""The fixed cost of one more pass through the model, in tokens."""
_ATTENTION = "openclaw_shared"
_FEW_ROWS = 768
"""Below this many positions, the CPU's attention kernel works in small blocks."""
_ARCHITECTURES = {
    "granite",
    "granitemoe",
    "granitemoehybrid",
    "llama",
    "ministral3",
    "mistral",
    "qwen2",
    "qwen3",
    "qwen3_moe",
}


class _Prompted(Protocol):
    @property
    def prompt_ids(self) -> list[int]: ...


_T = TypeVar("_T", bound=_Prompted)


@dataclass(frozen=True)
class PrefixGroup(Generic[_T]):
    """Samples or teacher passes, and the token ids that all their prompts start with."""

    members: list[_T]
    prefix: list[int] = field(default_factory=list)


def prefix_groups(work: Sequence[_T]) -> list[PrefixGroup[_T]]:
    """Split `work` into the groups that save the most computation.

    Members that share too little with any other go in a last group, whose prefix is empty.
    """
    groups = _best_groups(sorted(work, key=lambda one: one.prompt_ids))[1] if work else []
    shared = [PrefixGroup(group, _common(group)) for group in groups if len(group) > 1]
    alone = [group[0] for group in groups if len(group) == 1]
    return shared + ([PrefixGroup(alone)] if alone else [])


def _best_groups(ordered: list[_T]) -> tuple[int, list[list[_T]]]:
    """The most tokens that grouping these sorted prompts can save, and the groups that save them.

    They either stay one group, or are split where neighbours share least, and each part is solved in turn.
    """
    if len(ordered) == 1:
        return 0, [ordered]
    shared = [len(_common(pair)) for pair in pairwise(ordered)]
    least = min(shared)
    cuts = [0, *(at for at, length in enumerate(shared, 1) if length == least), len(ordered)]
    parts = [_best_groups(ordered[start:end]) for start, end in pairwise(cuts)]
    apart, together = sum(saved for saved, _ in parts), (len(ordered) - 1) * least - _PASS_COST
    if together > apart:
        return together, [ordered]
    return apart, [group for _, groups in parts for group in groups]


def _common(ordered: Sequence[_Prompted]) -> list[int]:
    """The common prefix of sorted prompts. Each keeps its last token, which predicts the reply's first."""
    first, last = ordered[0].prompt_ids, ordered[-1].prompt_ids
    limit = min(len(one.prompt_ids) for one in ordered) - 1
    return first[: next((at for at in range(limit) if first[at] != last[at]), limit)]


class Prefix:
    """The keys and values of a group's prefix, as each layer's attention computed them."""

    def __init__(self, length: int, layers: int) -> None:
        self.length = length
        self._layers = self._unrecorded = layers
        self._computed: dict[int, tuple[Tensor, Tensor]] = {}
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}
        self._mask = torch.empty(0)
        self.output: Tensor | None = None
        """Kept under FSDP, which gathers a layer's weights only for a gradient through its output."""

    def record(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
        """The attention function of the prefix's own pass. It saves each layer's keys and values."""
        layer = module.layer_idx
        if self._unrecorded:  # a recomputation's keys would keep its activations alive
            self._unrecorded -= 1
            self._computed[layer] = key, value
            self._copies[layer] = _copy(key), _copy(value)
        if layer == self._layers - 1:  # nothing reads the prefix's output, so any tensor of its shape will do
            return query.transpose(1, 2)
        return _causal(query, key, value, scaling)

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
        """The attention function of the tokens after the prefix, which also see its saved keys and values."""
        own = query.shape[2]
        keys, values = (
            torch.cat(pair, 2) for pair in zip(self._copies[module.layer_idx], (key, value), strict=True)
        )
        if own > self.length:  # the causal kernel skips more work than these idle rows add
            padded = pad(query, (0, 0, self.length, 0))
            return _causal(padded, keys, values, scaling)[:, self.length :]
        # Heads that share keys are reshaped into more positions of one head, which fills the kernel's blocks.
        fold = query.shape[1] // key.shape[1] if own < _FEW_ROWS else 1
        if self._mask.shape[-2:] != (fold * own, self.length + own):
            mask = query.new_full((own, self.length + own), -torch.inf).triu_(self.length + 1)
            self._mask = mask.repeat(1, 1, fold, 1)
        folded = query.reshape(1, -1, fold * own, query.shape[3])
        output = attention(folded, keys, values, self._mask, scaling)
        return output.reshape(query.shape).transpose(1, 2).contiguous()

    def loss(self) -> Tensor:
        """A scalar whose backward pass sends the turns' summed gradients through the prefix.

        Call it once, after the backward pass of every turn of the group.
        """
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
    """Install the attention function that shares prefixes, and return whether the model supports it.

    It does if a prefix's only effect on later tokens is through each layer's keys and values.
    """
    config = model.config.get_text_config()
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
