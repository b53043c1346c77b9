"""OpenAI chat completions: the request."""

from typing import Annotated, Literal

from pydantic import Field

from openclaw.gateway.errors import unsupported
from openclaw.gateway.exchange import ChatRequest
from openclaw.gateway.wire import fields
from openclaw.gateway.wire.fields import Common, Content, Format, Many, Penalty, Shape, Stops, TokenCap
from openclaw.records import Json, Message

_REFUSED = {
    "audio": fields.TEXT_ONLY,
    "functions": "send tools instead",
    "logit_bias": "turns are sampled from the policy as it is",
    "logprobs": "they are stored with the turn, not returned",
    "web_search_options": "the gateway runs no tools of its own",
}


class _Function(Shape):
    name: str = ""
    description: str = ""
    parameters: Json | None = None
    arguments: str | Json = ""


class _Tool(Shape):
    """A tool, or a call to one."""

    type: str = "function"
    id: str = ""
    function: _Function = _Function()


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
    tool_choice: str | Json = "auto"
    parallel_tool_calls: bool = True
    max_completion_tokens: TokenCap = None
    max_tokens: TokenCap = None
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    stop: Stops = ()
    n: int = Field(1, ge=1)
    response_format: Format = Format()
    reasoning_effort: str | None = None
    stream_options: _StreamOptions = _StreamOptions()


def parse(given: Json) -> ChatRequest:
    body = fields.validated(_Body, given)
    for name, reason in _REFUSED.items():
        if given.get(name):
            raise unsupported(name, reason)
    if body.n > 1:
        raise unsupported("n", "n > 1 needs one request for each reply")
    body.response_format.refuse_unless_text("response_format")
    thinking = None if body.reasoning_effort is None else body.reasoning_effort != "none"
    return ChatRequest(
        model=body.model,
        messages=[_message(message) for message in body.messages],
        tools=fields.offered([_tool(tool) for tool in body.tools], body.tool_choice),
        stream=body.stream,
        max_tokens=body.max_completion_tokens or body.max_tokens,
        temperature=body.temperature,
        top_p=body.top_p,
        top_k=body.top_k,
        presence_penalty=body.presence_penalty,
        frequency_penalty=body.frequency_penalty,
        seed=body.seed,
        stop=body.stop,
        parallel_calls=body.parallel_tool_calls,
        include_usage=body.stream_options.include_usage,
        template_args=body.template_args(thinking),
    )


def _function(tool: _Tool) -> _Function:
    if tool.type != "function":
        raise unsupported(f"A tool of type {tool.type}", "only function tools are")
    return tool.function


def _tool(tool: _Tool) -> Json:
    function = _function(tool)
    return fields.function_tool(function.name, function.description, function.parameters)


def _message(given: _Message) -> Message:
    role = "system" if given.role == "developer" else given.role
    message = Message(role=role, content=fields.text_of(given.content))
    if role == "tool":
        message["tool_call_id"] = given.tool_call_id
    if role == "assistant" and given.reasoning_content:
        message["reasoning_content"] = given.reasoning_content
    if role == "assistant" and given.tool_calls:
        message["tool_calls"] = [
            fields.tool_call(call.id, _function(call).name, call.function.arguments)
            for call in given.tool_calls
        ]
    return message
