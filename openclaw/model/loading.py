"""Load and run the model the same way for the built-in engine and for the trainer."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, PreTrainedModel

from openclaw.config.serving import ModelConfig
from openclaw.errors import UserError
from openclaw.model.cpu_linear import FrozenLinear
from openclaw.model.hub import model_folder


def load_model(config: ModelConfig, *, nf4: bool = False) -> PreTrainedModel:
    """Load the base model onto its device, frozen and in evaluation mode. `nf4` quantizes it to 4 bits."""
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
        elif hasattr(module, "support_avx512bf16_for_cpu"):
            # bitsandbytes would repack the weight at the first scoring, for a kernel that has no gradient.
            module.support_avx512bf16_for_cpu = False  # type: ignore[assignment]
    return model


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    """Scaled dot-product attention with grouped queries. It is causal unless a mask is given."""
    # On CUDA only the flash kernel groups heads. With a mask or float32, the fallback is quadratic.
    if query.is_cuda and (mask is not None or query.dtype == torch.float32):
        key, value = (each.repeat_interleave(query.shape[1] // key.shape[1], 1) for each in (key, value))
    grouped = query.shape[1] != key.shape[1]
    return scaled_dot_product_attention(
        query, key, value, mask, is_causal=mask is None, scale=scale, enable_gqa=grouped
    )
