"""Linear layers whose weights need no gradient. On x86 they go through oneDNN.

PyTorch's default BLAS uses half the vector width of a recent AMD core, and costs nearly as much again for
each of the first few rows, which is what a batch of decoding requests has.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn


class FrozenLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return frozen_linear(input, self.weight, self.bias)

    def lay_out_for_serving(self) -> None:
        """Keep the weight in the blocks that oneDNN would make on every call. No gradient passes it now."""
        if _suits_onednn(self.weight) and not self.weight.is_mkldnn:
            self.weight = nn.Parameter(torch.ops.mkldnn._reorder_linear_weight(self.weight, None), False)


def frozen_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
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
