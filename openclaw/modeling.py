"""Load the model the same way for the built-in engine and for the trainer."""

from typing import Any

import torch
import transformers
from torch import nn
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, PreTrainedModel

from openclaw.config.model import ModelConfig
from openclaw.errors import UserError
from openclaw.hub import model_folder
from openclaw.linear import FrozenLinear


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
