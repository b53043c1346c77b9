"""Messages to ids and ids to replies, with neither torch nor Transformers."""

from openclaw.model.codec.codec import Codec
from openclaw.model.codec.template import TemplateError
from openclaw.model.codec.vocabulary import MAX_UNBROKEN_BYTES, TooManyTokens, UnbrokenText

__all__ = ["MAX_UNBROKEN_BYTES", "Codec", "TemplateError", "TooManyTokens", "UnbrokenText"]
