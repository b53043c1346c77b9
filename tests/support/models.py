"""The models that tests run on."""

import shutil
from pathlib import Path

from filelock import FileLock

GRANITE = "ibm-granite/granite-4.0-350m"
CACHE = (Path(__file__).parents[2] / ".cache").resolve()


def tiny_model() -> Path:
    """A folder with a random two-layer Llama around Granite's real tokenizer and chat template."""
    folder = CACHE / "tiny-model-1"
    CACHE.mkdir(exist_ok=True)
    with FileLock(CACHE / "tiny-model.lock"):
        if not folder.exists():
            _build(folder)
    return folder


def _build(folder):
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    tokenizer = AutoTokenizer.from_pretrained(GRANITE)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=32768,
        tie_word_embeddings=True,
        initializer_range=0.1,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    torch.manual_seed(0)
    draft = folder.with_suffix(".tmp")
    shutil.rmtree(draft, ignore_errors=True)
    LlamaForCausalLM(config).save_pretrained(draft)
    tokenizer.save_pretrained(draft)
    draft.rename(folder)
