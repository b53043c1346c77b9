"""Linear layers for frozen weights on a CPU.

A compact one holds its weight in bfloat16 or int8, and computes in float32. Any other goes through oneDNN on
x86, since PyTorch's default BLAS uses half the vector width of a recent AMD core.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from openclaw.model.cpu_product import MULTIPLE, Floats, Weights, backward_product, kernel_threads, product

_Map = Callable[[Tensor], Tensor]

_QUANTIZED_AT_ONCE = 1024
"""Rows, so that no whole weight is ever held in float32."""


class FrozenLinear(nn.Linear):
    """An `nn.Linear` whose weight needs no gradient. Off x86 it behaves as the ordinary layer."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.weight.is_cpu and input.dtype == self.weight.dtype and input.dtype in _onednn_dtypes()):
            return super().forward(input)
        weight = self.weight  # FSDP puts a shard in its place after the pass
        return _frozen(input, lambda x: _onednn(x, weight, self.bias), lambda y: _onednn(y, weight.T, None))


class CompactLinear(nn.Linear):
    """A frozen layer on the kernels of `cpu_product`. `compact` makes it of an ordinary one."""

    _stored: Weights
    _scales: Floats | None
    """Of each row of a weight in int8."""
    _bias: Floats | None

    def forward(self, input: Tensor) -> Tensor:
        return _frozen(input, self._times, self._times_transpose)

    def on_rows(self, x: Floats) -> Floats:
        """The layer without PyTorch's overhead. Call it inside `kernel_threads`."""
        y = product(x, self._stored)
        if self._scales is not None:
            y *= self._scales
        if self._bias is not None:
            y += self._bias
        return y

    def _times(self, x: Tensor) -> Tensor:
        with kernel_threads():
            return _shaped(self.on_rows(_rows(x)), x)

    def _times_transpose(self, gradient: Tensor) -> Tensor:
        rows = _rows(gradient) if self._scales is None else _rows(gradient) * self._scales
        with kernel_threads():
            return _shaped(backward_product(rows, self._stored), gradient)


def can_compact(layer: nn.Module) -> bool:
    return isinstance(layer, FrozenLinear) and not any(side % MULTIPLE for side in layer.weight.shape)


def compact(layer: Any, *, int8: bool) -> None:
    """Turn a `FrozenLinear` into a `CompactLinear`. Without `int8`, no weight changes its value."""
    weight, scales = layer.weight.detach().contiguous(), None
    if int8:
        parts = [_quantized(rows.float()) for rows in weight.split(_QUANTIZED_AT_ONCE)]
        weight, scales = (torch.cat(each) for each in zip(*parts, strict=True))
    elif weight.dtype == torch.float32 and torch.equal(narrow := weight.bfloat16(), weight):
        weight = narrow
    layer.__class__, layer.weight = CompactLinear, nn.Parameter(weight, requires_grad=False)
    layer._stored = (weight.view(torch.uint16) if weight.dtype == torch.bfloat16 else weight).numpy()
    layer._scales = None if scales is None else scales.numpy()
    layer._bias = None if layer.bias is None else layer.bias.detach().float().numpy()


def _quantized(rows: Tensor) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(1).clamp(min=1e-30) / 127
    return (rows / scales[:, None]).round().to(torch.int8), scales


def _frozen(x: Tensor, forward: _Map, backward: _Map) -> Tensor:
    """A linear map, with a gradient for its input only."""
    return _Frozen.apply(x, forward, backward) if x.requires_grad else forward(x)  # type: ignore[no-untyped-call]


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, forward: _Map, backward: _Map) -> Tensor:
        ctx.transposed = backward
        return forward(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transposed(gradients[0]), None, None


def _rows(x: Tensor) -> Floats:
    return x.detach().reshape(-1, x.shape[-1]).contiguous().numpy()


def _shaped(rows: Floats, like: Tensor) -> Tensor:
    return torch.from_numpy(rows.reshape(*like.shape[:-1], rows.shape[1]))


@cache
def _onednn_dtypes() -> tuple[torch.dtype, ...]:
    mkldnn = torch.ops.mkldnn
    if not (
        torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(mkldnn, "_linear_pointwise")
    ):
        return ()
    return (torch.float32, torch.bfloat16) if mkldnn._is_mkldnn_bf16_supported() else (torch.float32,)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return result
