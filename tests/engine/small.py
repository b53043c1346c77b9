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
ALIGNED = {"vocab_size": 320, "hidden_size": 64, "head_dim": 16}
"""Sizes that the CPU's own kernels take."""


def save_model(folder, kind="llama", dtype="float32", **settings):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SMALL | settings))
    for name, parameter in model.named_parameters():
        if name.endswith(("norm.weight", ".bias")):  # as ones and zeros, they could be left out unseen
            parameter.data += 0.2 * torch.randn_like(parameter)
    model.to(getattr(torch, dtype)).save_pretrained(folder)
    return folder


def engine_on(folder, dtype="float32", **limits):
    """A built-in engine whose model is called "base"."""
    model = load_model(ModelConfig(name=str(folder), device="cpu", dtype=dtype), may_compact=True)
    return Engine(model, str, EngineInfo("base", WINDOW, str(folder)), Limits(**limits))
