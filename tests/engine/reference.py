"""What plain Transformers and PEFT say, for the engines to agree with."""

import random
from functools import cache

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM


def prompt(length, seed=0, vocabulary=50_000):
    return random.Random(seed).choices(range(3, vocabulary), k=length)


def save_adapter(model_folder, folder, seed):
    """A random adapter on every linear projection, strong enough to change every log-probability."""
    model = AutoModelForCausalLM.from_pretrained(model_folder, dtype=torch.float32)
    torch.manual_seed(seed)
    lora = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", init_lora_weights=False)
    get_peft_model(model, lora).save_pretrained(folder)
    return folder


@cache
def _model(model_folder, adapter):
    model = AutoModelForCausalLM.from_pretrained(model_folder, dtype=torch.float32)
    return model if adapter is None else PeftModel.from_pretrained(model, adapter)


@torch.no_grad()
def logprob_rows(model_folder, ids, last, adapter=None):
    """The distribution after each of the `last` tokens of `ids`."""
    logits = _model(model_folder, adapter)(input_ids=torch.tensor([ids]), logits_to_keep=last).logits
    return logits[0].log_softmax(-1)


def reply_logprobs(model_folder, prompt_ids, reply_ids, adapter=None):
    rows = logprob_rows(model_folder, prompt_ids + reply_ids[:-1], len(reply_ids), adapter)
    return [float(row[id_]) for row, id_ in zip(rows, reply_ids, strict=True)]
