"""Messages to ids and ids to replies, with neither torch nor Transformers."""

from openclaw.codec.codec import Codec
from openclaw.codec.template import TemplateError
from openclaw.codec.vocabulary import MAX_UNBROKEN_BYTES, TooManyTokens, UnbrokenText

__all__ = ["MAX_UNBROKEN_BYTES", "Codec", "TemplateError", "TooManyTokens", "UnbrokenText"]
