"""Load the model the same way for the built-in engine and for the trainer."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, PreTrainedModel

from openclaw.config.model import ModelConfig
from openclaw.errors import UserError
from openclaw.hub import model_folder


def load_model(config: ModelConfig, *, nf4: bool = False) -> PreTrainedModel:
    """The frozen base model, on its device, in evaluation mode."""
    available = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if not available[config.device]:
        raise UserError(
            f"This PyTorch cannot use {config.device}. Install one that can, or set model.device=cpu."
        )
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    source = model_folder(config.name, weights=True)
    dtype = getattr(torch, config.dtype)
    options: dict[str, Any] = {"dtype": dtype, "attn_implementation": "sdpa"}
    if nf4:
        options["quantization_config"] = BitsAndBytesConfig(  # type: ignore[no-untyped-call]
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=dtype,
        )
    try:
        model: PreTrainedModel = AutoModelForCausalLM.from_pretrained(
            source, device_map=config.device, **options
        )
    except ImportError as error:
        advice = " For NF4, install the `qlora` extra." if nf4 else ""
        raise UserError(f"Cannot load {config.name}: {error}{advice}") from error
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load {config.name}: {error}") from error
    model.requires_grad_(False).eval()  # type: ignore[no-untyped-call]
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = FrozenLinear
    return model


class FrozenLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return frozen_linear(input, self.weight, self.bias)


def frozen_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linear` for a weight that needs no gradient.

    On x86 in float32 it goes through oneDNN, because the default BLAS costs nearly as much again for each of
    the first few rows, which is what a batch of decoding requests has.
    """
    if _HAS_ONEDNN and x.device.type == "cpu" and x.dtype == weight.dtype == torch.float32:
        result: Tensor = _OneDnnLinear.apply(x, weight, bias)  # type: ignore[no-untyped-call]
        return result
    return nn.functional.linear(x, weight, bias)


_HAS_ONEDNN = torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        ctx.weight = weight
        rows = x.flatten(0, -2)
        if bias is None and 4 < len(rows) <= 32:  # faster with the weight as the operand that is not repacked
            transposed = torch.ops.mkldnn._linear_pointwise(weight, rows.contiguous(), None, "none", [], "")
            return transposed.T.reshape(*x.shape[:-1], -1).clone(memory_format=torch.contiguous_format)
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return gradients[0] @ ctx.weight, None, None
