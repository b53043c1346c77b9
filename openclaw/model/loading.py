"""Load and run the model the same way for the built-in engine and for the trainer."""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import (
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    BitsAndBytesConfig,
    FineGrainedFP8Config,
    PreTrainedModel,
)
from transformers.utils.quantization_config import Mxfp4Config

from openclaw.config.serving import ModelConfig
from openclaw.errors import UserError
from openclaw.model import support
from openclaw.model.cpu_linear import FrozenLinear, can_compact, compact
from openclaw.model.hub import is_multimodal, model_folder, model_settings


def load_model(
    config: ModelConfig, *, nf4: bool = False, frozen: bool = True, may_compact: bool = False
) -> PreTrainedModel:
    """Load the base model onto its device, in evaluation mode. `nf4` quantizes it to 4 bits.

    With `may_compact`, a model that computes in float32 on a CPU holds its weights in fewer bits. So ask
    `model.config.dtype` for the type of its activations, and not `model.dtype`.

    A multimodal model keeps its own class, and so the names that vLLM expects of an adapter's tensors. Only
    its text model is kept.
    """
    available = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if not available[config.device]:
        raise UserError(
            f"This PyTorch cannot use {config.device}. Install one that can, or set model.device=cpu."
        )
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    support.require_trainable(config.name)
    source, dtype = model_folder(config.name, weights=True), getattr(torch, config.dtype)
    has_encoders = is_multimodal(config.name)
    loader = AutoModelForImageTextToText if has_encoders else AutoModelForCausalLM
    options = _quantization(config.name, dtype, nf4=nf4)
    compacts = may_compact and config.device == "cpu" and dtype == torch.float32 and not options
    try:
        # Loaded in the type that they are stored in, the weights stay in the mapped file.
        is_mapped = compacts and support.is_dense_llama(model_settings(config.name)) and _is_bfloat16(source)
        model: PreTrainedModel = loader.from_pretrained(
            source, device_map=config.device, dtype=torch.bfloat16 if is_mapped else dtype, **options
        )
    except (ImportError, OSError, ValueError, SafetensorError) as error:
        raise UserError(f"Cannot load {config.name}: {error}") from error
    if has_encoders:
        _drop_encoders(model)
    model.requires_grad_(not frozen).eval()  # type: ignore[no-untyped-call]
    for module in model.modules():
        if type(module) is nn.Linear and frozen:
            module.__class__ = FrozenLinear
        elif hasattr(module, "support_avx512bf16_for_cpu"):
            # bitsandbytes would repack the weight at the first scoring, for a kernel that has no gradient.
            module.support_avx512bf16_for_cpu = False  # type: ignore[assignment]
    if compacts:
        _compact(model, int8=config.quantize == "int8")
    return model


def _is_bfloat16(folder: Path) -> bool:
    files: list[Any] = [safe_open(file, "pt") for file in folder.glob("*.safetensors")]
    return {file.get_slice(name).get_dtype() for file in files for name in file.keys()} == {"BF16"}  # noqa: SIM118


def _compact(model: PreTrainedModel, *, int8: bool) -> None:
    """Keep the large matrices in few bits, and all else in float32."""
    for module in model.modules():
        if can_compact(module):
            compact(module, int8=int8)
        elif isinstance(module, nn.Embedding):
            module.register_forward_hook(lambda _, __, rows: rows.float())
        else:
            for name, parameter in list(module.named_parameters(recurse=False)):
                setattr(module, name, nn.Parameter(parameter.float(), requires_grad=False))
    model.config.dtype = torch.float32


def _quantization(name: str, dtype: torch.dtype, *, nf4: bool) -> dict[str, Any]:
    """The options of `from_pretrained` that pack the weights, or unpack them."""
    if (method := support.quantization(name)) in support.UNPACKED:
        if nf4:
            raise UserError(f"{name} is quantised with {method} already. Set train.quantize=none.")
        unpacking = Mxfp4Config if method == "mxfp4" else FineGrainedFP8Config
        return {"quantization_config": unpacking(dequantize=True)}
    if not nf4:
        return {}
    packing = BitsAndBytesConfig(  # type: ignore[no-untyped-call]
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )
    return {"quantization_config": packing}


def _drop_encoders(model: PreTrainedModel) -> None:
    """Those of images and sound, which no prompt of ours reaches."""
    decoder = model.get_decoder()  # type: ignore[no-untyped-call]
    for name, part in list(model.base_model.named_children()):
        if model.base_model is not decoder and decoder not in part.modules():
            setattr(model.base_model, name, None)


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    """Scaled dot-product attention with grouped queries. It is causal unless a mask is given."""
    # On CUDA only the flash kernel groups heads, and where that cannot run the fallback is quadratic.
    if query.is_cuda and not _suits_flash(query, mask):
        key, value = (each.repeat_interleave(query.shape[1] // key.shape[1], 1) for each in (key, value))
    grouped = query.shape[1] != key.shape[1]
    return scaled_dot_product_attention(
        query, key, value, mask, is_causal=mask is None, scale=scale, enable_gqa=grouped
    )


def _suits_flash(query: Tensor, mask: Tensor | None) -> bool:
    is_ampere_or_later = torch.cuda.get_device_capability(query.device) >= (8, 0)
    return mask is None and query.dtype != torch.float32 and is_ampere_or_later
