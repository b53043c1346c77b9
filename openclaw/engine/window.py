"""The context window of an engine that we launch."""

import json

from openclaw.config.model import ModelConfig
from openclaw.errors import UserError
from openclaw.hub import model_folder


def context_window(config: ModelConfig) -> int:
    """`model.max_context`, or the model's own limit if that is smaller."""
    try:
        settings = json.loads((model_folder(config.name, weights=False) / "config.json").read_text())
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the config.json of {config.name}: {error}") from error
    own: int | None = settings.get("text_config", settings).get("max_position_embeddings")
    return min(config.max_context, own or config.max_context)
