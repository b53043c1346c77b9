"""Anthropic Messages: the answer."""

from openclaw.codec.reply import Call, Delta, Reasoning, Text
from openclaw.gateway.errors import ApiError, ContextOverflowError
from openclaw.gateway.exchange import Reply
from openclaw.gateway.wire.api import arguments_text, event
from openclaw.records import Json, ToolCall

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    502: "api_error",
    503: "overloaded_error",
}
_SIGNATURE = "unsigned"
"""Clients drop a thinking block that has no signature, or turn it into text."""


def error_body(error: ApiError) -> Json:
    message = error.message
    if isinstance(error, ContextOverflowError):  # some clients look for Anthropic's own wording
        message = f"prompt is too long: {error.tokens} tokens > {error.window} maximum. {message}"
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def body(reply: Reply) -> Json:
    content: list[Json] = []
    if reasoning := reply.message.get("reasoning_content"):
        content.append({"type": "thinking", "thinking": reasoning, "signature": _SIGNATURE})
    if text := reply.message["content"]:
        content.append({"type": "text", "text": text})
    content += [_tool_use(call) for call in reply.message.get("tool_calls", ())]
    return _head(reply) | {"content": content} | _stop(reply)


class Events:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._index = -1
        self._open: str | None = None

    def opening(self) -> bytes:
        head = _head(self._reply)
        head["usage"]["output_tokens"] = 0
        return event(
            "message_start", {"message": head | {"content": [], "stop_reason": None, "stop_sequence": None}}
        )

    def delta(self, delta: Delta) -> bytes:
        match delta:
            case Text(text):
                return self._enter({"type": "text", "text": ""}) + self._add("text_delta", text=text)
            case Reasoning(text):
                block = {"type": "thinking", "thinking": "", "signature": ""}
                return self._enter(block) + self._add("thinking_delta", thinking=text)
            case Call(call):
                frames = self._enter(_tool_use(call) | {"input": {}})
                return (
                    frames + self._add("input_json_delta", partial_json=arguments_text(call)) + self._leave()
                )

    def keepalive(self) -> bytes:
        return event("ping", {})

    def closing(self) -> bytes:
        end = {"delta": _stop(self._reply), "usage": _head(self._reply)["usage"]}
        return self._leave() + event("message_delta", end) + event("message_stop", {})

    def failure(self, error: ApiError) -> bytes:
        return event("error", error_body(error))

    def _enter(self, block: Json) -> bytes:
        if self._open == block["type"]:
            return b""
        frames = self._leave()
        self._index += 1
        self._open = block["type"]
        return frames + event("content_block_start", {"index": self._index, "content_block": block})

    def _add(self, kind: str, **fields: str) -> bytes:
        return event("content_block_delta", {"index": self._index, "delta": {"type": kind, **fields}})

    def _leave(self) -> bytes:
        if self._open is None:
            return b""
        frames = self._add("signature_delta", signature=_SIGNATURE) if self._open == "thinking" else b""
        self._open = None
        return frames + event("content_block_stop", {"index": self._index})


def _head(reply: Reply) -> Json:
    usage = {"input_tokens": reply.prompt_tokens, "output_tokens": reply.completion_tokens}
    return {
        "id": reply.id,
        "type": "message",
        "role": "assistant",
        "model": reply.request.model,
        "usage": usage,
    }


def _tool_use(call: ToolCall) -> Json:
    function = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": function["arguments"]}


def _stop(reply: Reply) -> Json:
    if reply.finish_reason == "length":
        return {"stop_reason": "max_tokens", "stop_sequence": None}
    if "tool_calls" in reply.message:
        return {"stop_reason": "tool_use", "stop_sequence": None}
    reason = "end_turn" if reply.stop_string is None else "stop_sequence"
    return {"stop_reason": reason, "stop_sequence": reply.stop_string}
