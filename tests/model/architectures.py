"""Tiny random models of today's architectures, saved as their publishers save them, with their templates."""

import shutil
from functools import cache

import torch
from filelock import FileLock
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from tests.model.codec import models
from tests.support.models import CACHE

TEXT = {
    "vocab_size": 49_216,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "initializer_range": 0.1,
    "max_position_embeddings": 4096,
}
VISION = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
LLAMA_3_POSITIONS = {
    "rope_type": "llama3",
    "rope_theta": 500_000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
QWEN_3_5 = {
    "text_config": TEXT
    | {
        "layer_types": ["linear_attention", "full_attention"],
        "head_dim": 256,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 16,
        "rope_parameters": {"rope_theta": 1e7, "mrope_section": [11, 11, 10], "mrope_interleaved": True},
    },
    "vision_config": {"depth": 1, "hidden_size": 32, "num_heads": 2, "out_hidden_size": 64},
}
GEMMA_4 = {
    "text_config": TEXT
    | {
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "global_head_dim": 128,
        "sliding_window": 16,
        "vocab_size_per_layer_input": TEXT["vocab_size"],
        "hidden_size_per_layer_input": 32,
        "final_logit_softcapping": 3.0,
    },
    "vision_config": VISION | {"num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 16},
}
MISTRAL_3 = {
    "text_config": TEXT | {"model_type": "ministral3", "max_position_embeddings": 262_144},
    "vision_config": VISION | {"model_type": "pixtral", "head_dim": 16},
}
GPT_OSS = TEXT | {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 16}

ARCHITECTURES = {
    "qwen3.5": ("qwen3_5", "qwen3_5_think", QWEN_3_5),
    "gemma-4": ("gemma4", "gemma4", GEMMA_4),
    "gpt-oss": ("gpt_oss", "gptoss", GPT_OSS | {"max_position_embeddings": 131_072}),
    "mistral-3": ("mistral3", "mistral_medium_3_5", MISTRAL_3),
    "llama-3": (
        "llama",
        "llama3_2",
        TEXT | {"rope_parameters": LLAMA_3_POSITIONS, "tie_word_embeddings": True},
    ),
    "always-thinks": ("qwen3", "qwen3_thinking_2507", TEXT),
}
"""Each one's type, the family of its template, and its settings."""


def auto_class(name):
    return AutoModelForImageTextToText if "text_config" in ARCHITECTURES[name][2] else AutoModelForCausalLM


@cache
def folder(name):
    kind, family, settings = ARCHITECTURES[name]
    path, tokenizer = CACHE / "architectures-1" / name, models.folder(family)
    with FileLock(CACHE / "architectures.lock"):
        if not path.exists():
            draft = shutil.copytree(tokenizer, path.with_name("draft"), dirs_exist_ok=True)
            torch.manual_seed(0)
            model = auto_class(name).from_config(AutoConfig.for_model(kind, **settings))
            model.bfloat16().save_pretrained(draft)
            draft.rename(path)
    return path
