"""Write a base model with what was trained in place: an adapter added, or new weights.

It works on the checkpoint's tensors and never builds the model. So the result has the base's own names and
settings, which any tool that reads the base can read, and memory holds one output file at a time.
"""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path

import torch
from huggingface_hub import split_state_dict_into_shards_factory
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from openclaw.errors import UserError
from openclaw.records import Json

SHARD_BYTES = 2 * 10**9

_INDEX = "model.safetensors.index.json"
_WRAPPERS = {"base_model", "model", "language_model"}
"""Parts of a tensor's name in which PEFT, Transformers and the checkpoint of a multimodal model differ."""
_HEAD, _EMBEDDING = "lm_head.weight", "embed_tokens.weight"
_FLOATS = (torch.bfloat16, torch.float16, torch.float32)
_TEMPLATES = ("chat_template.*", "additional_chat_templates/*.jinja")
_SIDE_FILES = (
    *("generation_config.json", "*processor_config.json", "LICENSE*", "NOTICE*"),
    *("tokenizer*", "special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt", "*.model"),
)
_UNMERGEABLE = "`openclaw-rl export adapter` writes the adapter alone."


class Merge:
    """The checkpoint in the folder `base`, and what was trained on it.

    That is a version's folder, or whole weights by their `plain_name`, or nothing.
    """

    def __init__(self, base: Path, trained: Path | Mapping[str, Tensor] | None) -> None:
        self._base = base
        self._config = _json(base / "config.json")
        if self._config.get("quantization_config"):
            raise UserError(f"{base} is quantized, so nothing can be added to its weights. {_UNMERGEABLE}")
        self._weights = read_weights(base)
        self._names = {plain_name(name): name for name in self._weights}
        if isinstance(trained, Path) and (trained / "config.json").exists():
            trained = {plain_name(name): weight for name, weight in read_weights(trained).items()}
        self._trained = dict(
            self._added(trained) if isinstance(trained, Path) else self._replaced(trained or {})
        )
        """For each weight that has changed, what gives it in float32."""

    @cached_property
    def own_dtype(self) -> torch.dtype:
        """That of the checkpoint's largest tensor."""
        return max(self._weights.values(), key=Tensor.numel).dtype

    def kept_by(self, dtype: torch.dtype) -> float:
        """The share of the change that is left once the sums are rounded to `dtype`.

        It is the projection of the rounded change on the true one. Where a change is under half the step
        between two numbers of the type, the weight rounds back to what it was.
        """
        kept = whole = 0.0
        for name, trained in self._trained.items():
            weight, change = self._weights[name].to(dtype).float(), trained() - self._weights[name].float()
            kept += float((((weight + change).to(dtype).float() - weight) * change).sum())
            whole += float(change.square().sum())
        return kept / whole if whole else 1.0

    def size(self, dtype: torch.dtype) -> int:
        """Of the weights, in bytes."""
        return sum(self._cast(each.to("meta"), dtype).nbytes for each in self._weights.values())

    def write(self, folder: Path, dtype: torch.dtype, chat_template: Path | None = None) -> None:
        """Fill a folder with weights, settings and tokenizer. `chat_template` replaces the model's own."""
        split = split_state_dict_into_shards_factory(
            {name: self._cast(each.to("meta"), dtype) for name, each in self._weights.items()},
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

    def _added(self, adapter: Path) -> Iterator[tuple[str, Callable[[], Tensor]]]:
        config = _json(adapter / "adapter_config.json")
        tensors = load_file(adapter / "adapter_model.safetensors")
        for layer in sorted({name.partition(".lora_")[0] for name in tensors}):
            down, up = (tensors[f"{layer}.lora_{each}.weight"].float() for each in "AB")
            name = self._names.get(plain_name(f"{layer}.weight"), "")
            weight = self._weights.get(name)
            if weight is None or weight.shape != (len(up), down.shape[1]) or weight.dtype not in _FLOATS:
                raise UserError(f"{self._base} has no weight that fits the layer {layer}. {_UNMERGEABLE}")
            yield name, partial(_sum, weight, up * config["lora_alpha"] / config["r"], down)

    def _replaced(self, weights: Mapping[str, Tensor]) -> Iterator[tuple[str, Callable[[], Tensor]]]:
        if _HEAD in self._names and _HEAD not in weights and _EMBEDDING in weights:  # tied, and stored twice
            yield self._names[_HEAD], weights[_EMBEDDING].clone
        for plain, weight in weights.items():
            if (name := self._names.get(plain)) is None or self._weights[name].shape != weight.shape:
                raise UserError(
                    f"{self._base} stores {plain} in another layout than Transformers trains it in, so no "
                    "checkpoint can be written. Set train.weights=lora."
                )
            if weight.dtype in _FLOATS:
                yield name, weight.float

    def _merged(self, name: str, dtype: torch.dtype) -> Tensor:
        if name in self._trained:
            return self._trained[name]().to(self._cast(self._weights[name].to("meta"), dtype).dtype)
        return self._cast(self._weights[name], dtype)

    def _cast(self, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        """In the checkpoint's own type, a tensor that it holds more exactly stays so."""
        return tensor.to(dtype) if tensor.dtype in _FLOATS and dtype != self.own_dtype else tensor


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def plain_name(name: str) -> str:
    """A tensor's name, as it is in PEFT, in Transformers and in a checkpoint alike."""
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def read_weights(folder: Path) -> dict[str, Tensor]:
    """A checkpoint's tensors. They are mapped, and read only when they are used."""
    index = folder / _INDEX
    files = sorted(set(_json(index)["weight_map"].values())) if index.exists() else ["model.safetensors"]
    try:
        return {name: tensor for file in files for name, tensor in load_file(folder / file).items()}
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot read the safetensors weights in {folder}: {error}") from error


def _sum(weight: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return weight.float() + up @ down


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
