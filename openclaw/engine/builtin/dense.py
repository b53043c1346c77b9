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
from openclaw.engine.builtin.lora import Spans, add_update
from openclaw.model.cpu_linear import CompactLinear
from openclaw.model.cpu_product import Floats, kernel_threads
from openclaw.model.support import is_dense_llama

_SHORT = 384
"""Up to this many positions, PyTorch's attention for one token costs more to call than to compute."""
_FEW_ROWS = 4
"""And up to this many rows, the same holds for an adapter's two products."""
_QK_NORMS = "q_norm", "k_norm"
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
    """The parts of one of Transformers' layers, which are slow to look up in their modules."""

    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, getattr(layer, "shared_mlp", None) or layer.mlp
        self.scale: float = attention.scaling
        self.out = attention.o_proj
        self._attention_norm = _Norm(layer.input_layernorm)
        self._qkv = attention.q_proj, attention.k_proj, attention.v_proj
        self._qk_norms = [_Norm(getattr(attention, name)) for name in _QK_NORMS if hasattr(attention, name)]
        self._mlp_norm = _Norm(layer.post_attention_layernorm)
        is_fused = hasattr(mlp, "input_linear")
        self._gate_up = (mlp.input_linear,) if is_fused else (mlp.gate_proj, mlp.up_proj)
        self._down = mlp.output_linear if is_fused else mlp.down_proj

    def attention_inputs(self, x: Floats, cos: Floats, sin: Floats, spans: Spans) -> list[Floats]:
        """Queries, keys and values, each [row, head, dimension]."""
        normed = self._attention_norm(x)
        q, k, v = [_project(each, normed, spans).reshape(len(x), -1, cos.shape[1]) for each in self._qkv]
        if self._qk_norms:
            q, k = self._qk_norms[0](q), self._qk_norms[1](k)
        _rotate(q, cos, sin)
        _rotate(k, cos, sin)
        return [q, k, v]

    def mlp(self, x: Floats, spans: Spans) -> Floats:
        normed = self._mlp_norm(x)
        both = [from_numpy(_project(each, normed, spans)) for each in self._gate_up]
        gate, up = both if len(both) == 2 else both[0].chunk(2, 1)
        return _project(self._down, nn.functional.silu(gate).mul_(up).numpy(), spans)


class DenseDecoder:
    """Runs a compact model's layers on NumPy arrays."""

    def __init__(self, model: Any) -> None:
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
    def of(cls, model: PreTrainedModel) -> Self | None:
        """None for a model that it cannot run."""
        linear = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
        is_compact = all(isinstance(layer, CompactLinear) for layer in linear)
        return cls(model) if is_compact and is_dense_llama(model.config.to_dict()) else None

    def logits(self, batch: Batch) -> Tensor:
        embedded = self._embed(torch.tensor(batch.ids))
        cos, sin = (each[0].numpy() for each in self._rotary(embedded, torch.tensor([batch.positions])))
        caches = [part.segment.kv.numpy() for part in batch.parts]
        x, spans = embedded.numpy() * self._embedding_scale, batch.spans()
        with kernel_threads():
            for number, layer in enumerate(self._layers):
                batch.give_way()
                q, k, v = layer.attention_inputs(x, cos, sin, spans)
                attended = _attend(batch, caches, number, q, k, v, layer.scale).reshape(len(x), -1)
                if layer is self._layers[-1]:  # the other rows have given their keys and values
                    x, attended, spans = x[batch.wanted], attended[batch.wanted], batch.spans(of_wanted=True)
                _add_scaled(x, _project(layer.out, attended, spans), self._residual_scale)
                _add_scaled(x, layer.mlp(x, spans), self._residual_scale)
            return from_numpy(self._head.on_rows(self._norm(x) / self._logit_divisor))


def _project(layer: CompactLinear, x: Floats, spans: Spans) -> Floats:
    y = layer.on_rows(x)
    for adapter, rows in spans:
        if layer in adapter.factors:
            down, up = adapter.factors[layer]
            if rows.stop - rows.start <= _FEW_ROWS:
                _add_low_rank(x[rows], down.numpy(), up.numpy(), y[rows])
            else:
                add_update(from_numpy(x[rows]), down, up, from_numpy(y[rows]))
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


@njit("void(f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1])", cache=True, fastmath=_REORDER)
def _add_low_rank(x: Floats, down: Floats, up: Floats, y: Floats) -> None:
    """It has a signature so that it is compiled now, and not in the first request with an adapter."""
    for rank in range(len(down)):
        for row in range(len(x)):
            amount = np.float32(0)
            for i in range(x.shape[1]):
                amount += x[row, i] * down[rank, i]
            for i in range(y.shape[1]):
                y[row, i] += amount * up[rank, i]


@njit(cache=True)
def _add_scaled(x: Floats, update: Floats, scale: float) -> None:
    for row in range(len(x)):
        for i in range(x.shape[1]):
            x[row, i] += np.float32(scale) * update[row, i]
