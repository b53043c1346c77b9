"""Models with a few hundred tokens, on which a forward pass takes about a millisecond."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from openclaw.config.serving import ModelConfig
from openclaw.engine.builtin.engine import Engine
from openclaw.engine.builtin.scheduler import Limits
from openclaw.engine.client import EngineInfo
from openclaw.model.loading import load_model
from openclaw.records import Sampling

VOCABULARY = 300
WINDOW = 1 << 20
ENDLESS = Sampling(max_tokens=WINDOW // 2)
SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.2,
    "eos_token_id": None,
}


def save_model(folder, kind="llama", **settings):
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SMALL | settings)).save_pretrained(folder)
    return folder


def engine_on(folder, dtype="float32", **limits):
    """A built-in engine whose model is called "base"."""
    model = load_model(ModelConfig(name=str(folder), device="cpu", dtype=dtype))
    return Engine(model, str, EngineInfo("base", WINDOW, str(folder)), Limits(**limits))
