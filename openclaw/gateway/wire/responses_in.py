"""OpenAI Responses, without stored state: the request."""

from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from openclaw.gateway.errors import unsupported
from openclaw.gateway.exchange import ChatRequest
from openclaw.gateway.wire import fields
from openclaw.gateway.wire.fields import Common, Content, Format, Many, Shape, TokenCap
from openclaw.records import Json, Message

_STATELESS = "the gateway stores no responses, so send the whole conversation in input"
_REFUSED = {
    "previous_response_id": _STATELESS,
    "conversation": _STATELESS,
    "prompt": _STATELESS,
    "background": "a response cannot be fetched later",
    "top_logprobs": "they are stored with the turn, not returned",
}


class _Item(Shape):
    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: Content = ()
    summary: Content = ()
    call_id: str = ""
    name: str = ""
    arguments: str | Json = ""
    output: Content = ()


class _Tool(Shape):
    type: str = "function"
    name: str = ""
    description: str = ""
    parameters: Json | None = None


class _Text(Shape):
    format: Format = Format()


class _Reasoning(Shape):
    effort: str | None = None


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class _Body(Common):
    input: Annotated[Many[_Item], Field(min_length=1), BeforeValidator(_as_items)]
    instructions: str = ""
    tools: Many[_Tool] = ()
    tool_choice: str | Json = "auto"
    parallel_tool_calls: bool = True
    max_output_tokens: TokenCap = None
    text: _Text = _Text()
    reasoning: _Reasoning = _Reasoning()


def parse(given: Json) -> ChatRequest:
    for name, reason in _REFUSED.items():
        if given.get(name):
            raise unsupported(name, reason)
    body = fields.validated(_Body, given)
    body.text.format.refuse_unless_text("text.format")
    messages = [Message(role="system", content=body.instructions)] if body.instructions else []
    for is_reply, group in groupby(filter(_says_something, body.input), _is_reply):
        items = list(group)
        messages += [_reply(items)] if is_reply else map(_message, items)
    effort = body.reasoning.effort
    return ChatRequest(
        model=body.model,
        messages=messages,
        tools=fields.offered([_tool(tool) for tool in body.tools], body.tool_choice),
        stream=body.stream,
        max_tokens=body.max_output_tokens,
        temperature=body.temperature,
        top_p=body.top_p,
        top_k=body.top_k,
        parallel_calls=body.parallel_tool_calls,
        template_args=body.template_args(None if effort is None else effort != "none"),
    )


def _tool(tool: _Tool) -> Json:
    if tool.type != "function":
        raise unsupported(f"A tool of type {tool.type}", "only function tools are")
    return fields.function_tool(tool.name, tool.description, tool.parameters)


def _reasoning(item: _Item) -> str:
    return "".join(part.text for part in item.content or item.summary)


def _says_something(item: _Item) -> bool:
    return item.type != "reasoning" or bool(_reasoning(item))


def _is_reply(item: _Item) -> bool:
    return item.type in ("reasoning", "function_call") or (item.type, item.role) == ("message", "assistant")


def _reply(items: list[_Item]) -> Message:
    """One reply comes back as several items: its reasoning, its text and each of its calls."""
    parts = (part for item in items if item.type == "message" for part in item.content)
    message = Message(role="assistant", content=fields.text_of(parts))
    if reasoning := "".join(_reasoning(item) for item in items if item.type == "reasoning"):
        message["reasoning_content"] = reasoning
    if calls := [item for item in items if item.type == "function_call"]:
        message["tool_calls"] = [fields.tool_call(call.call_id, call.name, call.arguments) for call in calls]
    return message


def _message(item: _Item) -> Message:
    match item.type:
        case "message":
            role: Literal["user", "system"] = "user" if item.role == "user" else "system"
            return Message(role=role, content=fields.text_of(item.content))
        case "function_call_output":
            return Message(role="tool", content=fields.text_of(item.output), tool_call_id=item.call_id)
        case "item_reference":
            raise unsupported("An item_reference", _STATELESS)
        case _:
            raise unsupported(f"An input item of type {item.type}", "only messages and function calls are")
