"""Anthropic Messages: the request."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from openclaw.gateway.errors import unsupported
from openclaw.gateway.exchange import ChatRequest
from openclaw.gateway.wire import fields
from openclaw.gateway.wire.fields import AsParts, Common, Content, Format, Many, Part, Shape, Stops, TokenCap
from openclaw.records import Json, Message


class _Block(Part):
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: str | Json = ""
    tool_use_id: str = ""
    content: Content = ()


class _Message(Shape):
    role: Literal["system", "user", "assistant"]
    content: Annotated[Many[_Block], AsParts] = ()


class _Tool(Shape):
    type: str = "custom"
    name: str = ""
    description: str = ""
    input_schema: Json | None = None


class _ToolChoice(Shape):
    type: str = "auto"
    disable_parallel_tool_use: bool = False


class _Thinking(Shape):
    type: str


class _OutputConfig(Shape):
    format: Format = Format()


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


def parse(given: Json) -> ChatRequest:
    body = fields.validated(_Body, given)
    body.output_config.format.refuse_unless_text("output_config.format")
    body.output_format.refuse_unless_text("output_format")
    if given.get("mcp_servers"):
        raise unsupported("mcp_servers", "the gateway runs no tools of its own")
    system = fields.text_of(body.system)
    messages = [Message(role="system", content=system)] if system else []
    messages += [each for message in body.messages for each in _messages(message)]
    continued = messages[-1]["role"] == "assistant" and "tool_calls" not in messages[-1]
    prefill = messages.pop()["content"] if continued else ""
    return ChatRequest(
        model=body.model,
        messages=messages,
        tools=fields.offered([_tool(tool) for tool in body.tools], body.tool_choice.type),
        stream=body.stream,
        max_tokens=body.max_tokens,
        temperature=body.temperature,
        top_p=body.top_p,
        top_k=body.top_k,
        stop=body.stop_sequences,
        parallel_calls=not body.tool_choice.disable_parallel_tool_use,
        template_args=body.template_args(body.thinking.type != "disabled" if body.thinking else None),
        prefill=prefill,
    )


def _tool(tool: _Tool) -> Json:
    if tool.type != "custom":
        raise unsupported(f"A tool of type {tool.type}", "only tools with an input_schema are")
    return fields.function_tool(tool.name, tool.description, tool.input_schema)


def _messages(given: _Message) -> Iterator[Message]:
    if given.role == "assistant":
        yield _assistant(given.content)
        return
    results = [block for block in given.content if block.type == "tool_result"]
    for result in results:
        yield Message(role="tool", content=fields.text_of(result.content), tool_call_id=result.tool_use_id)
    text = fields.text_of(block for block in given.content if block.type != "tool_result")
    if text or not results:
        yield Message(role=given.role, content=text)


def _assistant(blocks: tuple[_Block, ...]) -> Message:
    said = (block for block in blocks if block.type not in ("thinking", "redacted_thinking", "tool_use"))
    message = Message(role="assistant", content=fields.text_of(said))
    if reasoning := "".join(block.thinking for block in blocks):
        message["reasoning_content"] = reasoning
    if calls := [block for block in blocks if block.type == "tool_use"]:
        message["tool_calls"] = [fields.tool_call(call.id, call.name, call.input) for call in calls]
    return message
