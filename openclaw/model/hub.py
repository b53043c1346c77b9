"""Find a model's files, downloading from the Hugging Face Hub only if they are not cached."""

import json
from contextlib import suppress
from pathlib import Path

from openclaw.errors import UserError
from openclaw.records import Json

_TEXT_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]
_NEEDLESS = ["*/*", "consolidated*", "params.json"]
"""Subfolders, and the second copy of a model that Mistral publishes in a format of its own."""
_MORE_TEMPLATES = "additional_chat_templates/*.jinja"


def model_folder(name: str, *, weights: bool) -> Path:
    """The local folder with the model's tokenizer and configuration, and its weights if `weights` is set."""
    if folder := _local_folder(name, weights):
        return folder
    import httpx
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    try:
        snapshot_download(name, allow_patterns=[_MORE_TEMPLATES])
        return Path(snapshot_download(name, allow_patterns=_patterns(weights), ignore_patterns=_NEEDLESS))
    except GatedRepoError as error:
        raise UserError(
            f"{name} is gated. Accept its terms on its page at Hugging Face, and {log_in}."
        ) from error
    except RepositoryNotFoundError as error:
        raise UserError(
            f"The model {name} is not a folder, and it cannot be downloaded: the hub has none of that name. "
            f"If it is private, {log_in}."
        ) from error
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise UserError(
            f"The model {name} is not a folder, and it cannot be downloaded: {str(error).splitlines()[0]}"
        ) from error


def has_weights(name: str) -> bool:
    """Whether the model is a folder, or has been downloaded whole."""
    return _local_folder(name, weights=True) is not None


def model_settings(name: str) -> Json:
    """The model's `config.json`."""
    try:
        return dict(json.loads((model_folder(name, weights=False) / "config.json").read_text()))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"Cannot read the config.json of {name}: {error}") from error


def is_multimodal(name: str) -> bool:
    return "text_config" in model_settings(name)


def model_shape(name: str) -> Json:
    """The model's settings, or for a multimodal model those of its text model."""
    settings = model_settings(name)
    return dict(settings.get("text_config", settings))


def _patterns(weights: bool) -> list[str]:
    return [*_TEXT_FILES, "*.safetensors"] if weights else _TEXT_FILES


def _local_folder(name: str, weights: bool) -> Path | None:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        found = snapshot_download(
            name, allow_patterns=_patterns(weights), ignore_patterns=_NEEDLESS, local_files_only=True
        )
        if _is_complete(Path(found), weights):
            return Path(found)
    return None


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
