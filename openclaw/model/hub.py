"""Find a model's files, downloading from the Hugging Face Hub only if they are not cached."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path

from openclaw.errors import UserError
from openclaw.records import Json

_TEXT_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]


def model_folder(name: str, *, weights: bool) -> Path:
    """The local folder with the model's tokenizer and configuration, and its weights if `weights` is set."""
    if Path(name).is_dir():
        return Path(name)
    import httpx
    from huggingface_hub import snapshot_download

    patterns = [*_TEXT_FILES, "*.safetensors"] if weights else _TEXT_FILES
    snapshot = partial(snapshot_download, name, allow_patterns=patterns, ignore_patterns=["*/*"])
    with suppress(OSError, ValueError):
        folder = Path(snapshot(local_files_only=True))
        if _is_complete(folder, weights):
            return folder
    try:
        return Path(snapshot())
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise UserError(
            f"The model {name} is not a folder, and it cannot be downloaded: {str(error).splitlines()[0]}"
        ) from error


def model_shape(name: str) -> Json:
    """The model's `config.json`, or its `text_config` part for a multimodal model."""
    settings = json.loads((model_folder(name, weights=False) / "config.json").read_text())
    shape: Json = settings.get("text_config", settings)
    return shape


def _is_complete(folder: Path, weights: bool) -> bool:
    needed = {"config.json", "tokenizer.json", "tokenizer_config.json"}
    index = folder / "model.safetensors.index.json"
    if weights:
        needed |= (
            set(json.loads(index.read_text())["weight_map"].values())
            if index.exists()
            else {"model.safetensors"}
        )
    return all((folder / name).exists() for name in needed)
