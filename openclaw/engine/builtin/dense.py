"""The forward pass of Llama and its relatives on a CPU, in a dozen calls for each layer.

Transformers' own makes about a hundred, which for one token take longer than reading the weights. It remains
the definition of the model: the layers here are its layers, and `PackedModel` checks that the two agree.
"""

from typing import Any, Self

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor, from_numpy, nn
from transformers import PreTrainedModel

from openclaw.engine.builtin.batch import Batch
from openclaw.engine.builtin.lora import LoraLayers
from openclaw.model.cpu_linear import CompactLinear
from openclaw.model.cpu_product import Floats, kernel_threads
from openclaw.model.support import is_dense_llama

_SHORT = 384
"""Up to this many positions, PyTorch's attention for one token costs more to call than to compute."""
_REORDER = {"reassoc", "contract"}
"""Sums may be taken in any order. Numba's `fastmath=True` would also assume that there is no NaN."""


class _Norm:
    def __init__(self, module: Any) -> None:
        self._weight, self._epsilon = module.weight.numpy(), module.variance_epsilon

    def __call__(self, x: Floats) -> Floats:
        """It applies to each run of its own width, so to each head if it is a head's."""
        y = np.empty_like(x)
        _rms_norm(
            x.reshape(-1, len(self._weight)), self._weight, self._epsilon, y.reshape(-1, len(self._weight))
        )
        return y


class _Layer:
    """The parts of one of Transformers' layers. Looking each up in its module would take a call."""

    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, getattr(layer, "shared_mlp", None) or layer.mlp
        self.attention_norm, self.mlp_norm = (
            _Norm(layer.input_layernorm),
            _Norm(layer.post_attention_layernorm),
        )
        self.qkv = attention.q_proj, attention.k_proj, attention.v_proj
        self.qk_norms = (
            (_Norm(attention.q_norm), _Norm(attention.k_norm)) if hasattr(attention, "q_norm") else None
        )
        self.scale: float = attention.scaling
        self.out = attention.o_proj
        is_fused = hasattr(mlp, "input_linear")
        self.gate_up = (mlp.input_linear,) if is_fused else (mlp.gate_proj, mlp.up_proj)
        self.down = mlp.output_linear if is_fused else mlp.down_proj


class DenseDecoder:
    """Runs a compact model's layers on NumPy arrays."""

    def __init__(self, model: Any, lora: LoraLayers) -> None:
        self._lora = lora
        self._embed, self._rotary, self._head = (
            model.model.embed_tokens,
            model.model.rotary_emb,
            model.lm_head,
        )
        self._layers = [_Layer(layer) for layer in model.model.layers]
        self._norm = _Norm(model.model.norm)
        self._embedding_scale, self._residual_scale, self._logit_divisor = (
            float(getattr(model.config, name, 1))
            for name in ("embedding_multiplier", "residual_multiplier", "logits_scaling")
        )

    @classmethod
    def of(cls, model: PreTrainedModel, lora: LoraLayers) -> Self | None:
        """None for a model that it cannot run."""
        linear = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
        is_compact = all(isinstance(layer, CompactLinear) for layer in linear)
        return cls(model, lora) if is_compact and is_dense_llama(model.config.to_dict()) else None

    def logits(self, batch: Batch) -> Tensor:
        embedded = self._embed(torch.tensor(batch.ids))
        cos, sin = (each[0].numpy() for each in self._rotary(embedded, torch.tensor([batch.positions])))
        caches = [part.segment.kv.numpy() for part in batch.parts]
        x = embedded.numpy() * self._embedding_scale
        with kernel_threads():
            for number, layer in enumerate(self._layers):
                batch.give_way()
                normed = layer.attention_norm(x)
                q, k, v = [self._project(each, normed) for each in layer.qkv]
                if layer.qk_norms:
                    q, k = layer.qk_norms[0](q), layer.qk_norms[1](k)
                q, k, v = [each.reshape(len(x), -1, cos.shape[1]) for each in (q, k, v)]
                _rotate(q, cos, sin)
                _rotate(k, cos, sin)
                attended = _attend(batch, caches, number, q, k, v, layer.scale).reshape(len(x), -1)
                _add_scaled(x, self._project(layer.out, attended), self._residual_scale)
                _add_scaled(x, self._mlp(layer, layer.mlp_norm(x)), self._residual_scale)
            return from_numpy(self._head.on_rows(self._norm(x[batch.wanted]) / self._logit_divisor))

    def _mlp(self, layer: _Layer, x: Floats) -> Floats:
        both = [from_numpy(self._project(each, x)) for each in layer.gate_up]
        gate, up = both if len(both) == 2 else both[0].chunk(2, 1)
        return self._project(layer.down, nn.functional.silu(gate).mul_(up).numpy())

    def _project(self, layer: CompactLinear, x: Floats) -> Floats:
        y = layer.on_rows(x)
        if self._lora.changes(layer):
            self._lora.add(layer, from_numpy(x), from_numpy(y))
        return y


def _attend(
    batch: Batch, caches: list[Floats], layer: int, q: Floats, k: Floats, v: Floats, scale: float
) -> Floats:
    """Each segment's attention. The arrays are [row, head, dimension]."""
    output, kv = np.empty_like(q), None
    for part, cache in zip(batch.parts, caches, strict=True):
        row, position = part.rows.start, part.segment.start
        if part.rows.stop == row + 1 and position < _SHORT:
            _attend_from_one(q[row], k[row], v[row], cache[layer], position, scale, output[row])
        else:
            kv = from_numpy(np.stack([k, v])).transpose(1, 2) if kv is None else kv
            attended = part.attend(layer, from_numpy(q[None]).transpose(1, 2), kv, scale, None)
            from_numpy(output[part.rows]).copy_(attended[0].transpose(0, 1))
    return output


@njit(parallel=True, nogil=True, cache=True, fastmath=_REORDER)
def _attend_from_one(
    q: Floats, k: Floats, v: Floats, cache: Floats, position: int, scale: float, output: Floats
) -> None:
    """Cache one token's keys and values at `position`, and attend from it."""
    for shared in prange(len(k)):
        _attend_in_group(q, k, v, cache, position, scale, output, shared)


@njit(cache=True, fastmath=_REORDER, error_model="numpy")
def _attend_in_group(
    q: Floats, k: Floats, v: Floats, cache: Floats, position: int, scale: float, output: Floats, shared: int
) -> None:
    keys, values, size, group = cache[0, shared], cache[1, shared], q.shape[1], len(q) // len(k)
    for i in range(size):
        keys[position, i], values[position, i] = k[shared, i], v[shared, i]
    weights = np.empty(position + 1, np.float32)
    for head in range(shared * group, (shared + 1) * group):
        for at in range(position + 1):
            score = np.float32(0)
            for i in range(size):
                score += q[head, i] * keys[at, i]
            weights[at] = score * scale
        top, total = weights.max(), np.float32(0)
        output[head] = 0
        for at in range(position + 1):
            weight = np.exp(weights[at] - top)
            total += weight
            for i in range(size):
                output[head, i] += weight * values[at, i]
        for i in range(size):
            output[head, i] /= total


@njit(cache=True, fastmath=_REORDER, error_model="numpy")
def _rms_norm(x: Floats, weight: Floats, epsilon: float, y: Floats) -> None:
    for row in range(len(x)):
        squares = np.float32(0)
        for i in range(len(weight)):
            squares += x[row, i] * x[row, i]
        factor = np.float32(1 / np.sqrt(squares / len(weight) + epsilon))
        for i in range(len(weight)):
            y[row, i] = x[row, i] * factor * weight[i]


@njit(cache=True)
def _rotate(x: Floats, cos: Floats, sin: Floats) -> None:
    """Turn each pair of a head's two halves by its row's angle."""
    half = x.shape[2] // 2
    for row in range(len(x)):
        for head in range(x.shape[1]):
            for i in range(half):
                first, second = x[row, head, i], x[row, head, half + i]
                x[row, head, i] = first * cos[row, i] - second * sin[row, i]
                x[row, head, half + i] = second * cos[row, i] + first * sin[row, i]


@njit(cache=True)
def _add_scaled(x: Floats, update: Floats, scale: float) -> None:
    for row in range(len(x)):
        for i in range(x.shape[1]):
            x[row, i] += np.float32(scale) * update[row, i]
