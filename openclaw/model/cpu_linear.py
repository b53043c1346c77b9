"""Linear layers whose weights need no gradient. On x86 they go through oneDNN or FBGEMM.

PyTorch's default BLAS uses half the vector width of a recent AMD core, and costs nearly as much again for
each of the first few rows, which is what a batch of decoding requests has.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn


class FrozenLinear(nn.Linear):
    _halved: torch.ScriptObject | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self._halved is None:
            return frozen_linear(input, self.weight, self.bias)
        result: Tensor = torch.ops.quantized.linear_dynamic_fp16(input, self._halved)
        return result

    def lay_out_for_serving(self) -> None:
        """Keep the weight in the blocks that its kernel would make on every call. No gradient passes it now.

        Decoding waits for memory, so a weight that was published in 16 bits is kept in 16. FBGEMM widens it
        as it reads, and the arithmetic is still float32.
        """
        if not _suits_onednn(self.weight) or self.weight.is_mkldnn or self._halved is not None:
            return
        if _can_be_halved(self.weight):
            self._halved = torch.ops.quantized.linear_prepack_fp16(self.weight, self.bias)
            self.weight = nn.Parameter(self.weight.new_empty(0), False)
        else:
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


def _can_be_halved(weight: Tensor) -> bool:
    """Whether float16 holds it to within its own smallest step, as it holds what was once bfloat16."""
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
