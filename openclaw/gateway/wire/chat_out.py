"""OpenAI chat completions: the answer, and the error shape that both of OpenAI's APIs use."""

from openclaw.codec.reply import Call, Delta, Reasoning, Text
from openclaw.gateway.errors import ApiError
from openclaw.gateway.exchange import Reply
from openclaw.gateway.wire.api import arguments_text, frame
from openclaw.records import Json, ToolCall

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(error: ApiError) -> Json:
    kind = "server_error" if error.status >= 500 else _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}}


def body(reply: Reply) -> Json:
    message: Json = {**reply.message, "refusal": None}
    if calls := reply.message.get("tool_calls"):
        message |= {
            "content": reply.message["content"] or None,
            "tool_calls": [_call(call) for call in calls],
        }
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(reply)}
    return _head(reply, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


class Events:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._head = _head(reply, "chat.completion.chunk")
        self._calls = 0

    def opening(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def delta(self, delta: Delta) -> bytes:
        match delta:
            case Text(text):
                return self._chunk({"content": text})
            case Reasoning(text):
                return self._chunk({"reasoning_content": text})
            case Call(call):
                self._calls += 1
                return self._chunk({"tool_calls": [{"index": self._calls - 1, **_call(call)}]})

    def keepalive(self) -> bytes:
        return self._chunk({})

    def closing(self) -> bytes:
        frames = self._chunk({}, _finish_reason(self._reply))
        if self._reply.request.include_usage:
            frames += frame(self._head | {"choices": [], "usage": _usage(self._reply)})
        return frames + b"data: [DONE]\n\n"

    def failure(self, error: ApiError) -> bytes:
        return frame(error_body(error))

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> bytes:
        return frame(self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})


def _head(reply: Reply, kind: str) -> Json:
    return {"id": reply.id, "object": kind, "created": int(reply.created_at), "model": reply.request.model}


def _call(call: ToolCall) -> Json:
    return {**call, "function": {"name": call["function"]["name"], "arguments": arguments_text(call)}}


def _finish_reason(reply: Reply) -> str:
    return (
        "tool_calls"
        if reply.finish_reason == "stop" and "tool_calls" in reply.message
        else reply.finish_reason
    )


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.completion_tokens,
        "total_tokens": reply.prompt_tokens + reply.completion_tokens,
    }
