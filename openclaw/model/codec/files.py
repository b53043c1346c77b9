"""Read what the codec needs from a model's folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tokenizers import Tokenizer

from openclaw.errors import UserError
from openclaw.model.hub import model_folder
from openclaw.records import Json


@dataclass(frozen=True, slots=True)
class ModelFiles:
    tokenizer: Tokenizer
    template: str
    tool_template: str | None
    """The template for requests with tools, where the model has one apart."""
    named_tokens: dict[str, str]
    """`bos_token`, `eos_token` and the like, which templates use as variables."""
    stop_ids: tuple[int, ...]

    @classmethod
    def read(cls, name: str, chat_template: Path | None = None) -> Self:
        folder = model_folder(name, weights=False)
        tokenizer = _tokenizer(folder / "tokenizer.json")
        settings = _json(folder / "tokenizer_config.json")
        templates = {"default": _text(chat_template)} if chat_template else _templates(folder, settings)
        if not templates.get("default"):
            raise UserError(
                f"{name} has no default chat template. Use the instruction-tuned model, or set "
                "model.chat_template to a Jinja file."
            )
        named = _named_tokens(_json(folder / "special_tokens_map.json")) | _named_tokens(settings)
        stop_ids = _stop_ids(folder, tokenizer.token_to_id(named.get("eos_token", "")))
        if not stop_ids:
            raise UserError(
                f"{name} names no token that ends a reply. Set eos_token_id in its generation_config.json."
            )
        return cls(tokenizer, templates["default"], templates.get("tool_use"), named, stop_ids)


def _tokenizer(path: Path) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_buffer(_text(path).encode())
    except ValueError as error:
        raise UserError(f"{path} is not a tokenizer: {error}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _templates(folder: Path, settings: Json) -> dict[str, str]:
    """Templates by name. As in Transformers, Jinja files win over the tokenizer's settings."""
    paths = {path.stem: path for path in folder.glob("additional_chat_templates/*.jinja")}
    paths["default"] = folder / "chat_template.jinja"
    if found := {name: _text(path) for name, path in paths.items() if path.exists()}:
        return found
    inline = settings.get("chat_template") or _json(folder / "chat_template.json").get("chat_template")
    if isinstance(inline, list):
        return {entry["name"]: entry["template"] for entry in inline}
    return inline if isinstance(inline, dict) else {"default": inline or ""}


def _named_tokens(settings: Json) -> dict[str, str]:
    tokens = {
        key: value.get("content") if isinstance(value, dict) else value
        for key, value in settings.items()
        if key.endswith("_token")
    }
    return {key: token for key, token in tokens.items() if isinstance(token, str)}


def _stop_ids(folder: Path, eos_id: int | None) -> tuple[int, ...]:
    generation = _json(folder / "generation_config.json") or _json(folder / "config.json")
    listed = generation.get("eos_token_id")
    ids = [eos_id, *(listed if isinstance(listed, list) else [listed])]
    return tuple(dict.fromkeys(id_ for id_ in ids if isinstance(id_, int) and id_ >= 0))


def _json(path: Path) -> Json:
    """The object in an optional file."""
    try:
        value = json.loads(_text(path)) if path.exists() else {}
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise UserError(f"{path} must hold a JSON object.")
    return value


def _text(path: Path) -> str:
    try:
        return path.expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"Cannot read {path}: it is not UTF-8 text.") from error
