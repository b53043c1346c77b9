"""Write a base model with a LoRA adapter added into its weights.

It works on the checkpoint's tensors and never builds the model. So the result has the base's own names and
settings, which any tool that reads the base can read, and memory holds one output file at a time.
"""

import json
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import torch
from huggingface_hub import split_state_dict_into_shards_factory
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from openclaw.errors import UserError
from openclaw.records import Json

SHARD_BYTES = 2 * 10**9

_INDEX = "model.safetensors.index.json"
_WRAPPERS = {"base_model", "model", "language_model"}
"""Parts of a tensor's name in which PEFT, Transformers and the checkpoint of a multimodal model differ."""
_FLOATS = (torch.bfloat16, torch.float16, torch.float32)
_TEMPLATES = ("chat_template.*", "additional_chat_templates/*.jinja")
_SIDE_FILES = (
    *("generation_config.json", "*processor_config.json", "LICENSE*", "NOTICE*"),
    *("tokenizer*", "special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt", "*.model"),
)
_UNMERGEABLE = "`openclaw-rl export adapter` writes the adapter alone."


class Merge:
    """The checkpoint in the folder `base`, and the adapter to add to it, if there is one."""

    def __init__(self, base: Path, adapter: Path | None) -> None:
        self._base = base
        self._config = _json(base / "config.json")
        if self._config.get("quantization_config"):
            raise UserError(f"{base} is quantized, so nothing can be added to its weights. {_UNMERGEABLE}")
        self._files: dict[str, Path] = {}
        self._layout: dict[str, Tensor] = {}
        """Each tensor's shape and type, without its data."""
        try:
            self._read_layout()
        except (OSError, SafetensorError) as error:
            raise UserError(f"Cannot read the safetensors weights in {base}: {error}") from error
        self._factors = dict(self._match(adapter)) if adapter else {}

    @cached_property
    def own_dtype(self) -> torch.dtype:
        """That of the checkpoint's largest tensor."""
        return max(self._layout.values(), key=Tensor.numel).dtype

    def kept_by(self, dtype: torch.dtype) -> float:
        """The share of the adapter's change that is left once the sums are rounded to `dtype`.

        It is the projection of the rounded change on the true one. Where a change is under half the step
        between two numbers of the type, the weight rounds back to what it was.
        """
        kept = whole = 0.0
        for name in self._factors:
            weight, change = self._weight(name).to(dtype).float(), self._change(name)
            kept += float((((weight + change).to(dtype).float() - weight) * change).sum())
            whole += float(change.square().sum())
        return kept / whole if whole else 1.0

    def size(self, dtype: torch.dtype) -> int:
        """Of the weights, in bytes."""
        return sum(self._cast(each, dtype).nbytes for each in self._layout.values())

    def write(self, folder: Path, dtype: torch.dtype, chat_template: Path | None = None) -> None:
        """Fill a folder with weights, settings and tokenizer. `chat_template` replaces the model's own."""
        split = split_state_dict_into_shards_factory(
            {name: self._cast(each, dtype) for name, each in self._layout.items()},
            get_storage_size=lambda tensor: tensor.nbytes,
            filename_pattern="model{suffix}.safetensors",
            max_shard_size=SHARD_BYTES,
        )
        for file, names in split.filename_to_tensors.items():
            try:
                save_file(
                    {name: self._merged(name, dtype) for name in names}, folder / file, {"format": "pt"}
                )
            except SafetensorError as error:  # how it reports a full disk
                raise OSError(str(error)) from error
        if split.is_sharded:
            _write_json(folder / _INDEX, {"metadata": split.metadata, "weight_map": split.tensor_to_filename})
        _write_json(folder / "config.json", _with_dtype(self._config, dtype_name(dtype)))
        self._copy_side_files(folder, chat_template)

    def _copy_side_files(self, folder: Path, chat_template: Path | None) -> None:
        for pattern in _SIDE_FILES if chat_template else (*_SIDE_FILES, *_TEMPLATES):
            for path in filter(Path.is_file, self._base.glob(pattern)):
                (copy := folder / path.relative_to(self._base)).parent.mkdir(exist_ok=True)
                shutil.copyfile(path, copy)
        if chat_template:
            shutil.copyfile(chat_template, folder / "chat_template.jinja")
            if (path := folder / "tokenizer_config.json").exists():  # some tools look there first
                _write_json(path, _json(path) | {"chat_template": chat_template.read_text("utf-8-sig")})

    def _read_layout(self) -> None:
        index = self._base / _INDEX
        files = sorted(set(_json(index)["weight_map"].values())) if index.exists() else ["model.safetensors"]
        for path in (self._base / file for file in files):
            for name, tensor in load_file(path).items():  # mapped, and not read
                self._files[name], self._layout[name] = path, tensor.to("meta")

    def _match(self, adapter: Path) -> Iterator[tuple[str, tuple[Tensor, Tensor]]]:
        """Each adapted weight's name in the checkpoint, and two matrices whose product is its change."""
        config = _json(adapter / "adapter_config.json")
        tensors = load_file(adapter / "adapter_model.safetensors")
        names = {_unwrapped(name): name for name in self._layout}
        for layer in sorted({name.partition(".lora_")[0] for name in tensors}):
            down, up = (tensors[f"{layer}.lora_{each}.weight"].float() for each in "AB")
            name = names.get(_unwrapped(f"{layer}.weight"), "")
            weight = self._layout.get(name)
            if weight is None or weight.shape != (len(up), down.shape[1]) or weight.dtype not in _FLOATS:
                raise UserError(f"{self._base} has no weight that fits the layer {layer}. {_UNMERGEABLE}")
            yield name, (up * config["lora_alpha"] / config["r"], down)

    def _weight(self, name: str) -> Tensor:
        with safe_open(self._files[name], "pt") as file:
            weight: Tensor = file.get_tensor(name)
        return weight

    def _change(self, name: str) -> Tensor:
        up, down = self._factors[name]
        return up @ down

    def _merged(self, name: str, dtype: torch.dtype) -> Tensor:
        weight = self._weight(name)
        if name in self._factors:
            return (weight.float() + self._change(name)).to(self._cast(self._layout[name], dtype).dtype)
        return self._cast(weight, dtype)

    def _cast(self, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        """In the checkpoint's own type, a tensor that it holds more exactly stays so."""
        return tensor.to(dtype) if tensor.dtype in _FLOATS and dtype != self.own_dtype else tensor


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _unwrapped(name: str) -> tuple[str, ...]:
    return tuple(part for part in name.split(".") if part not in _WRAPPERS)


def _with_dtype(config: Json, dtype: str) -> Json:
    """The settings, naming this type wherever they name one. Transformers has had two keys for it."""
    nested = {key: _with_dtype(value, dtype) for key, value in config.items() if isinstance(value, dict)}
    return config | nested | dict.fromkeys(config.keys() & {"dtype", "torch_dtype"}, dtype)


def _json(path: Path) -> Json:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}") from error


def _write_json(path: Path, content: Json) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")
