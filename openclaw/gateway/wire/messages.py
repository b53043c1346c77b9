"""Anthropic's Messages API: the request and the answer."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from openclaw.gateway.recall import Recall
from openclaw.gateway.request import ApiError, ChatRequest, ContextOverflowError, Reply, invalid
from openclaw.gateway.wire.base import (
    Api,
    Common,
    Many,
    Shape,
    Stops,
    TokenCap,
    arguments_text,
    event,
    validated,
)
from openclaw.gateway.wire.content import AsParts, Content, Part, said_in, text_of
from openclaw.gateway.wire.tools import Choice, Format, Function, Mode, tool_call, tool_fields
from openclaw.model.codec.reply import Call, Delta, Reasoning, Text
from openclaw.records import Json, Message, ToolCall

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
_MODES: dict[str, Mode] = {"auto": "auto", "none": "none", "any": "required"}


class _Block(Part):
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: str | Json = ""
    tool_use_id: str = ""


class _ToolResult(Shape):
    content: Content = ()


class _Message(Shape):
    role: Literal["system", "user", "assistant"]
    content: Annotated[Many[_Block], AsParts] = ()


class _Tool(Shape):
    type: str = "custom"
    name: str = ""
    description: str = ""
    input_schema: Json | None = None
    strict: bool = False


class _ToolChoice(Shape):
    type: Literal["auto", "none", "any", "tool"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False


class _Thinking(Shape):
    type: str


class _OutputConfig(Shape):
    format: Format | None = None


class _Body(Common):
    messages: Many[_Message] = Field(min_length=1)
    system: Content = ()
    tools: Many[_Tool] = ()
    tool_choice: _ToolChoice = _ToolChoice()
    max_tokens: TokenCap = None
    stop_sequences: Stops = ()
    thinking: _Thinking | None = None
    output_config: _OutputConfig = _OutputConfig()
    output_format: Format = Format()
    mcp_servers: Many[Json] = ()


def parse(given: Json, _: Recall) -> ChatRequest:
    body = validated(_Body, given)
    system = text_of(body.system)
    messages = [Message(role="system", content=system)] if system else []
    messages += [each for message in body.messages for each in _messages(message)]
    continued = messages[-1]["role"] == "assistant" and "tool_calls" not in messages[-1]
    prefill = messages.pop()["content"] if continued else ""
    offered = [_function(tool) for tool in body.tools] + [None] * len(body.mcp_servers)
    chosen, format_ = body.tool_choice, body.output_config.format or body.output_format
    choice = Choice.of(chosen.name) if chosen.type == "tool" else Choice(_MODES[chosen.type])
    answer = format_.answer("output_config.format")
    tools = tool_fields(offered, choice, answer, parallel=not chosen.disable_parallel_tool_use)
    if prefill and tools["structure"]:
        raise invalid("messages", "a reply with a format or a forced tool cannot be prefilled.")
    return ChatRequest(
        model=body.model,
        messages=messages,
        **tools,
        stream=body.stream,
        max_tokens=body.max_tokens,
        temperature=body.temperature,
        top_p=body.top_p,
        top_k=body.top_k,
        stop=body.stop_sequences,
        template_args=body.template_args(body.thinking.type != "disabled" if body.thinking else None),
        prefill=prefill,
    )


def _function(tool: _Tool) -> Function | None:
    if tool.type != "custom":
        return None
    return Function(
        name=tool.name, description=tool.description, parameters=tool.input_schema, strict=tool.strict
    )


def _messages(given: _Message) -> Iterator[Message]:
    if given.role == "assistant":
        yield _assistant(given.content)
        return
    results = [block for block in given.content if block.type == "tool_result"]
    for result in results:
        parts = validated(_ToolResult, {"content": result.content}).content
        yield Message(role="tool", content=text_of(parts), tool_call_id=result.tool_use_id)
    text = text_of(block for block in given.content if block.type != "tool_result")
    if text or not results:
        yield Message(role=given.role, content=text)


def _assistant(blocks: tuple[_Block, ...]) -> Message:
    message = Message(role="assistant", content=said_in(blocks))
    if reasoning := "".join(block.thinking for block in blocks):
        message["reasoning_content"] = reasoning
    if calls := [block for block in blocks if block.type == "tool_use"]:
        message["tool_calls"] = [tool_call(call.id, call.name, call.input) for call in calls]
    return message


def error_body(error: ApiError) -> Json:
    message = error.message
    if isinstance(error, ContextOverflowError):  # some clients look for Anthropic's own wording
        message = f"prompt is too long: {error.tokens} tokens > {error.window} maximum. {message}"
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def answer(reply: Reply) -> Json:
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


MESSAGES = Api("msg_", parse, answer, Events, error_body)
