"""Messages to ids and ids to replies, with neither torch nor Transformers."""

from openclaw.codec.codec import Codec
from openclaw.codec.jinja import TemplateError

__all__ = ["Codec", "TemplateError"]
