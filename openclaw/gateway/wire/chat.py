"""OpenAI's chat completions API: the request, the answer, and the error shape that Responses shares."""

from typing import Annotated, Literal

from pydantic import Field

from openclaw.gateway.recall import Recall
from openclaw.gateway.request import ApiError, ChatRequest, Reply, unsupported
from openclaw.gateway.wire.base import (
    Api,
    Common,
    Many,
    Penalty,
    Shape,
    Stops,
    TokenCap,
    arguments_text,
    frame,
    validated,
)
from openclaw.gateway.wire.content import Content, said_in, text_of
from openclaw.gateway.wire.tools import Choice, Format, Function, Mode, tool_call, tool_fields
from openclaw.model.codec.reply import Call, Delta, Reasoning, Text
from openclaw.records import Json, Message, ToolCall

_REFUSED = {
    "audio": "the model writes text only",
    "functions": "send tools instead",
    "logit_bias": "turns are sampled from the policy as it is",
    "logprobs": "they are stored with the turn, not returned",
}

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class _Function(Function):
    arguments: str | Json = ""
    input: str = ""
    """What a custom tool was called with."""


class _Tool(Shape):
    """A tool, or a call to one."""

    type: str = "function"
    id: str = ""
    function: _Function = _Function()
    custom: _Function | None = None


class _AllowedTools(Shape):
    mode: Mode = "auto"
    tools: Many[_Tool] = ()


class _ToolChoice(_Tool):
    allowed_tools: _AllowedTools | None = None


class _ResponseFormat(Shape):
    type: str = "text"
    json_schema: Format = Format()


class _Message(Shape):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content = ()
    reasoning_content: str = ""
    tool_calls: Many[_Tool] = ()
    tool_call_id: str = ""


class _StreamOptions(Shape):
    include_usage: bool = False


class _Body(Common):
    messages: Many[_Message] = Field(min_length=1)
    tools: Many[_Tool] = ()
    tool_choice: Mode | _ToolChoice = "auto"
    parallel_tool_calls: bool = True
    max_completion_tokens: TokenCap = None
    max_tokens: TokenCap = None
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    stop: Stops = ()
    n: int = Field(1, ge=1)
    response_format: _ResponseFormat = _ResponseFormat()
    reasoning_effort: str | None = None
    stream_options: _StreamOptions = _StreamOptions()


def parse(given: Json, _: Recall) -> ChatRequest:
    body = validated(_Body, given)
    for name, reason in _REFUSED.items():
        if given.get(name):
            raise unsupported(name, reason)
    if body.n > 1:
        raise unsupported("n", "n > 1 needs one request for each reply")
    offered = [tool.function if tool.type == "function" else None for tool in body.tools]
    offered += [None] * (given.get("web_search_options") is not None)
    format_ = body.response_format.json_schema.model_copy(update={"type": body.response_format.type})
    thinking = None if body.reasoning_effort is None else body.reasoning_effort != "none"
    return ChatRequest(
        model=body.model,
        messages=[_message(message) for message in body.messages],
        **tool_fields(
            offered,
            _choice(body.tool_choice),
            format_.answer("response_format"),
            parallel=body.parallel_tool_calls,
        ),
        stream=body.stream,
        max_tokens=body.max_completion_tokens or body.max_tokens,
        temperature=body.temperature,
        top_p=body.top_p,
        top_k=body.top_k,
        presence_penalty=body.presence_penalty,
        frequency_penalty=body.frequency_penalty,
        seed=body.seed,
        stop=body.stop,
        include_usage=body.stream_options.include_usage,
        template_args=body.template_args(thinking),
    )


def _choice(given: Mode | _ToolChoice) -> Choice:
    if isinstance(given, str):
        return Choice(given)
    if allowed := given.allowed_tools:
        return Choice(allowed.mode, {tool.function.name for tool in allowed.tools})
    return Choice.of(given.function.name)


def _message(given: _Message) -> Message:
    role = "system" if given.role == "developer" else given.role
    message = Message(role=role, content=(said_in if role == "assistant" else text_of)(given.content))
    if role == "tool":
        message["tool_call_id"] = given.tool_call_id
    if role == "assistant" and given.reasoning_content:
        message["reasoning_content"] = given.reasoning_content
    if role == "assistant" and given.tool_calls:
        message["tool_calls"] = [
            _earlier_call(call.id, call.custom or call.function) for call in given.tool_calls
        ]
    return message


def _earlier_call(id_: str, called: _Function) -> ToolCall:
    return tool_call(id_, called.name, called.arguments or called.input)


def error_body(error: ApiError) -> Json:
    kind = "server_error" if error.status >= 500 else _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}}


def answer(reply: Reply) -> Json:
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


CHAT = Api("chatcmpl-", parse, answer, Events, error_body)
