"""A tiny model of Granite's architecture, versions of it, and what PEFT makes of them."""

import json
import shutil

import torch
from peft import PeftModel
from transformers import AutoConfig, AutoModelForCausalLM

from openclaw.config import load_config
from openclaw.model.hub import model_folder
from openclaw.records import BASE, Version
from openclaw.training.step import open_backend
from tests.support.models import GRANITE

_SMALL = {"hidden_size": 64, "intermediate_size": 128, "shared_intermediate_size": 128}
_SMALL |= {"num_hidden_layers": 2, "layer_types": ["attention"] * 2, "mamba_n_heads": 8}
_SMALL |= {"num_attention_heads": 2, "num_key_value_heads": 1, "embedding_multiplier": 1, "logits_scaling": 1}


def tiny_granite(folder):
    """Random weights in bfloat16, with Granite's own settings and tokenizer files."""
    source = model_folder(GRANITE, weights=False)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    settings = json.dumps(json.loads((folder / "config.json").read_text()) | _SMALL)
    (folder / "config.json").write_text(settings)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder), dtype=torch.bfloat16)
    model.save_pretrained(folder)
    (folder / "config.json").write_text(settings)
    return folder.resolve()


def publish_adapter(store, model, *overrides, size=0.1, lessons=()):
    """Publish the real trainer's adapter, filled with random numbers of this size, and return its name."""
    store.bind_model(str(model))
    state = open_backend(load_config([f"model.name={model}", "model.device=cpu", *overrides])).state()
    for name, tensor in state.weights.items():
        if "lora_B" in name:
            tensor.normal_(std=size)
    with store.versions.write_candidate(BASE) as (name, folder):
        state.save(folder)
    version = Version(name, BASE, 1, 0.0, "distill", 0, {})
    store.versions.publish(version, [], lessons=[lesson.id for lesson in lessons])
    return name


def load(model, adapter=None):
    loaded = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    return PeftModel.from_pretrained(loaded, adapter) if adapter else loaded


@torch.no_grad()
def logprobs(model, ids):
    """Of every token of the vocabulary, after each of these."""
    return model(torch.tensor([ids])).logits[0].log_softmax(-1)
