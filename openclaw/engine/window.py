"""The context window of an engine that we launch."""

from openclaw.config.model import ModelConfig
from openclaw.errors import UserError
from openclaw.hub import model_shape


def context_window(config: ModelConfig) -> int:
    """`model.max_context`, or the model's own limit if that is smaller."""
    try:
        own: int | None = model_shape(config.name).get("max_position_embeddings")
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the config.json of {config.name}: {error}") from error
    return min(config.max_context, own or config.max_context)
