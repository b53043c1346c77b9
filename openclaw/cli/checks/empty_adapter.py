"""A throw-away adapter, to find out whether an external engine can load ours."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.hub import model_shape
from openclaw.store import Store


@contextmanager
def empty_adapter(config: Config) -> Iterator[Path]:
    """A folder under `versions/` with zeros of our rank for one attention layer's output projection."""
    shape = model_shape(config.model.name)
    try:
        width, heads, rank = shape["hidden_size"], shape["num_attention_heads"], config.train.lora.rank
    except KeyError as error:
        raise UserError(f"Cannot try an adapter: the config.json of model.name has no {error}.") from None
    kinds = shape.get("layer_types") or ["attention"]
    layer = next(
        (n for n, kind in enumerate(kinds) if kind.endswith("attention") and "linear" not in kind), 0
    )
    module = f"base_model.model.model.layers.{layer}.self_attn.o_proj"
    tensors = {
        f"{module}.lora_A.weight": np.zeros((rank, heads * (shape.get("head_dim") or width // heads)), "f4"),
        f"{module}.lora_B.weight": np.zeros((width, rank), "f4"),
    }
    settings = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": rank,
        "lora_alpha": config.train.lora.alpha,
        "target_modules": ["o_proj"],
        "layers_to_transform": [layer],
        "bias": "none",
    }
    folder = Store(config.data_dir).versions.folder(f"doctor-{secrets.token_hex(5)}")
    folder.mkdir()
    try:
        (folder / "adapter_config.json").write_text(json.dumps(settings))
        save_file(tensors, folder / "adapter_model.safetensors", {"format": "pt"})
        yield folder
    finally:
        shutil.rmtree(folder)
