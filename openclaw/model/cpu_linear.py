"""Faster linear layers for frozen weights on x86 CPUs, through oneDNN or FBGEMM.

PyTorch's default BLAS uses half the vector width of a recent AMD core. For the few rows of a decoding batch,
each extra row also costs it nearly as much as the first.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn


class FrozenLinear(nn.Linear):
    """An `nn.Linear` whose weight needs no gradient. Off x86 it behaves as the ordinary layer."""

    _fp16_weight: torch.ScriptObject | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self._fp16_weight is None:
            return frozen_linear(input, self.weight, self.bias)
        result: Tensor = torch.ops.quantized.linear_dynamic_fp16(input, self._fp16_weight)
        return result

    def prepack(self) -> None:
        """Store the weight in its kernel's own layout, for inference only: backward no longer works.

        Decoding is bound by memory bandwidth, so a weight that float16 can hold is stored in 16 bits. FBGEMM
        widens it as it reads, and the arithmetic is still float32.
        """
        if not _suits_onednn(self.weight) or self.weight.is_mkldnn or self._fp16_weight is not None:
            return
        if _fits_fp16(self.weight):
            self._fp16_weight = torch.ops.quantized.linear_prepack_fp16(self.weight, self.bias)
            self.weight = nn.Parameter(self.weight.new_empty(0), False)
        else:
            self.weight = nn.Parameter(torch.ops.mkldnn._reorder_linear_weight(self.weight, None), False)


def frozen_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`nn.functional.linear` with a gradient for `x` only, through oneDNN where that applies."""
    if not (_suits_onednn(weight) and x.dtype == weight.dtype):
        return nn.functional.linear(x, weight, bias)
    if not x.requires_grad:
        return _product(x, weight, bias)
    result: Tensor = _OneDnnLinear.apply(x, weight, bias)  # type: ignore[no-untyped-call]
    return result


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _product(gradients[0], ctx.weight.T, None), None, None


def _fits_fp16(weight: Tensor) -> bool:
    """Whether float16 holds the weight to within 2**-24, as it does one published in bfloat16."""
    has_kernel = torch.backends.quantized.engine in ("x86", "fbgemm") and hasattr(
        torch.ops.quantized, "linear_dynamic_fp16"
    )
    if not has_kernel or weight.dtype != torch.float32:
        return False
    return all((rows.half().float() - rows).abs().max() <= 2**-24 for rows in torch.split(weight, 32))


def _suits_onednn(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype in _onednn_dtypes()


@cache
def _onednn_dtypes() -> tuple[torch.dtype, ...]:
    mkldnn = torch.ops.mkldnn
    if not (
        torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(mkldnn, "_linear_pointwise")
    ):
        return ()
    return (torch.float32, torch.bfloat16) if mkldnn._is_mkldnn_bf16_supported() else (torch.float32,)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return result
