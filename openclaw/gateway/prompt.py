"""A request's prompt, as ids."""

from openclaw.codec import Codec, TemplateError
from openclaw.gateway.errors import ApiError, ContextOverflowError, unsupported
from openclaw.gateway.exchange import ChatRequest
from openclaw.store.serial import dumps

_ALWAYS_COUNTED_BYTES = 2**19
_USUAL_BYTES_A_TOKEN = 4
_MOST_BYTES_A_TOKEN = 32


def encode(codec: Codec, request: ChatRequest, window: int | None) -> list[int]:
    """Tokenizing megabytes takes seconds and a gigabyte, so what cannot possibly fit is only estimated."""
    if request.tools and not codec.supports_tools:
        raise unsupported("tools", "this model's chat template has no known tool format")
    size = len(dumps([request.messages, request.tools, request.prefill]))
    if window and size > max(window * _MOST_BYTES_A_TOKEN, _ALWAYS_COUNTED_BYTES):
        raise ContextOverflowError(window, size // _USUAL_BYTES_A_TOKEN)
    try:
        return codec.encode_prompt(
            request.messages, request.tools, template_args=request.template_args, prefill=request.prefill
        )
    except TemplateError as error:
        raise ApiError(400, str(error), code="invalid_prompt") from error
