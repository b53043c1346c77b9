"""Refuse a model that we cannot train or serve, by its `config.json` and so before its weights download."""

from openclaw.errors import UserError
from openclaw.model.hub import model_settings, model_shape
from openclaw.records import Json

UNPACKED = ("mxfp4", "fp8")
"""The trainer unpacks checkpoints that are quantised so, since their kernels have no backward pass."""
_LLAMAS = {"granite", "granitemoehybrid", "llama", "mistral", "qwen2", "qwen3"}
_PLAIN_LAYERS = {"attention", "full_attention", "sliding_attention"}


def quantization(name: str) -> str | None:
    """How the checkpoint's weights are quantised, if they are."""
    return (model_settings(name).get("quantization_config") or {}).get("quant_method")


def require_trainable(name: str) -> None:
    from transformers import __version__
    from transformers.models.auto import modeling_auto

    kind = model_settings(name).get("model_type")
    if kind not in {
        *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        *modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    }:
        raise UserError(
            f"{name} has the architecture {kind!r}, which Transformers {__version__} cannot run as a chat "
            "model. Set another model.name."
        )
    if (method := quantization(name)) not in (None, "bitsandbytes", *UNPACKED):
        raise UserError(
            f"{name} is quantised with {method}, which cannot be trained. Name the model that it was made "
            "from, and set train.quantize=nf4 to save memory."
        )


def require_plain_attention(name: str) -> None:
    """For the built-in engine."""
    if feature := unusual_attention(model_shape(name)):
        raise UserError(
            f"The built-in engine cannot serve {name}, which has {feature}. Use engine.kind=vllm, or a model "
            "with plain attention, such as Llama, Qwen3 or Mistral."
        )


def is_dense_llama(settings: Json) -> bool:
    """Whether every layer is Llama's: RMS norms, full attention with rotary positions, and a SwiGLU."""
    has_window = settings.get("sliding_window") and settings.get("use_sliding_window", True)
    return (
        settings.get("model_type") in _LLAMAS
        and settings.get("hidden_act", "silu") == "silu"
        and settings.get("position_embedding_type", "rope") == "rope"
        and not (has_window or settings.get("num_local_experts") or unusual_attention(settings))
    )


def unusual_attention(shape: Json) -> str | None:
    """What keeps a text model from having one plain cache of keys and values for each layer."""
    rope = shape.get("rope_parameters") or shape.get("rope_scaling") or {}
    features = {
        "recurrent layers": set(shape.get("layer_types") or ()) - _PLAIN_LAYERS,
        "positions that depend on a prompt's length": "longrope" in (rope.get("rope_type"), rope.get("type")),
        "attention sinks": shape.get("model_type") == "gpt_oss",
        "layers with caches of different shapes": shape.get("global_head_dim")
        or shape.get("num_kv_shared_layers"),
    }
    return next((feature for feature, has in features.items() if has), None)
