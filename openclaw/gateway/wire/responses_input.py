"""A request to OpenAI's Responses API: its items, its tools, and its references to earlier responses."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from openclaw.gateway.recall import Exchange, Recall
from openclaw.gateway.request import ApiError, ChatRequest, unsupported
from openclaw.gateway.wire.base import Common, Many, Shape, TokenCap, validated
from openclaw.gateway.wire.content import Content, Part, said_in, text_of
from openclaw.gateway.wire.tools import Choice, Format, Function, Mode, tool_call, tool_fields
from openclaw.records import Json, Message

ID_PREFIX = "resp_"
_ITEM_ID = re.compile(r"(msg|rs|fc)_([0-9a-f]{32})([0-9]{1,6})")
"""The item's kind, the id of its response, and its number. Calls are numbered among themselves."""
_HAS_INSTRUCTIONS = "has_instructions"
"""Marks, in a turn's `template_args`, that its first message is one which later responses do not inherit."""

_REFUSED = {
    "conversation": "the gateway has no conversation objects, so use previous_response_id",
    "prompt": "the gateway stores no prompt templates",
    "background": "a response cannot be fetched later",
    "top_logprobs": "they are stored with the turn, not returned",
}


class _Item(Shape):
    type: str = "message"
    id: str = ""
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: Content = ()
    summary: Content = ()
    call_id: str = ""
    namespace: str = ""
    name: str = ""
    arguments: str | Json = ""
    input: str | Json = ""
    action: str | Json = ""
    """These two are what a tool that is no function was called with."""
    output: Content = ()

    @property
    def is_reference(self) -> bool:
        return self.type == "item_reference" or self.model_fields_set == {"id"}

    @property
    def is_call(self) -> bool:
        """Of a tool that the client ran. A provider's own tools have no `call_id`, and no output follows."""
        return self.type == "function_call" or (self.type.endswith("_call") and bool(self.call_id))

    @property
    def is_result(self) -> bool:
        """Of a tool that the client ran."""
        return self.type.endswith("_call_output") or (self.type.endswith("_output") and bool(self.call_id))

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.content or self.summary) if self.type == "reasoning" else ""

    @property
    def is_reply(self) -> bool:
        return self.is_call or bool(self.reasoning) or (self.type, self.role) == ("message", "assistant")


class _Tool(Function):
    type: str = "function"
    namespace: str = ""
    tools: Many["_Tool"] = ()


class _ToolChoice(_Tool):
    mode: Mode = "required"


class _Text(Shape):
    format: Format = Format()


class _Reasoning(Shape):
    effort: str | None = None


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class _Body(Common):
    input: Annotated[Many[_Item], Field(min_length=1), BeforeValidator(_as_items)]
    instructions: str = ""
    previous_response_id: str = Field("", max_length=512)
    store: bool = True
    tools: Many[_Tool] = ()
    tool_choice: Mode | _ToolChoice = "auto"
    parallel_tool_calls: bool = True
    max_output_tokens: TokenCap = None
    text: _Text = _Text()
    reasoning: _Reasoning = _Reasoning()


def parse(given: Json, recall: Recall) -> ChatRequest:
    for name, reason in _REFUSED.items():
        if given.get(name):
            raise unsupported(name, reason)
    body = validated(_Body, given)
    messages = [Message(role="system", content=body.instructions)] if body.instructions else []
    previous = _previous(body.previous_response_id, recall) if body.previous_response_id else None
    if previous:
        messages += [*previous.messages[_HAS_INSTRUCTIONS in previous.template_args :], previous.reply]
    messages += _messages(_resolved(body.input, recall))
    tools = [(tool.name, each) for tool in body.tools if tool.type == "namespace" for each in tool.tools]
    tools = [("", tool) for tool in body.tools if tool.type != "namespace"] + tools
    continued = previous or _last_referred_to(body.input, recall)
    effort = body.reasoning.effort
    template_args = body.template_args(None if effort is None else effort != "none")
    return ChatRequest(
        model=body.model,
        messages=messages,
        **tool_fields(
            [_function(*each) for each in tools],
            _choice(body.tool_choice),
            body.text.format.answer("text.format"),
            parallel=body.parallel_tool_calls,
        ),
        text_format=(given.get("text") or {}).get("format"),
        stream=body.stream,
        max_tokens=body.max_output_tokens,
        temperature=body.temperature,
        top_p=body.top_p,
        top_k=body.top_k,
        template_args=template_args | ({_HAS_INSTRUCTIONS: True} if body.instructions else {}),
        namespaced={_flat(space, tool.name): (space, tool.name) for space, tool in tools if space},
        referable=body.store,
        continued=continued.stored_as if continued else None,
    )


def _flat(namespace: str, name: str) -> str:
    """Chat templates know no namespaces, so the model sees one name."""
    return f"{namespace.rstrip('_')}__{name}" if namespace else name


def _function(namespace: str, tool: _Tool) -> Function | None:
    return tool.model_copy(update={"name": _flat(namespace, tool.name)}) if tool.type == "function" else None


def _choice(given: Mode | _ToolChoice) -> Choice:
    if isinstance(given, str):
        return Choice(given)
    if given.type == "allowed_tools":
        return Choice(given.mode, {_flat(tool.namespace, tool.name) for tool in given.tools})
    return Choice.of(_flat(given.namespace, given.name))


def _previous(response_id: str, recall: Recall) -> Exchange:
    if exchange := recall.exchange(response_id):
        return exchange
    raise _not_found(
        f"Previous response with id '{response_id}'", "previous_response_not_found", "previous_response_id"
    )


def _last_referred_to(items: Sequence[_Item], recall: Recall) -> Exchange | None:
    last = next((item for item in reversed(items) if item.is_reference), None)
    return recall.exchange(_response_of(last)) if last else None


def _response_of(reference: _Item) -> str:
    found = _ITEM_ID.fullmatch(reference.id)
    return ID_PREFIX + found[2] if found else ""


def _resolved(items: Sequence[_Item], recall: Recall) -> Iterator[_Item]:
    """The items, with what each reference stands for in its place. A reply's text comes once, and whole."""
    replies = recall.replies(list({_response_of(item) for item in items if item.is_reference}))
    seen = set()
    for item in items:
        if not item.is_reference:
            yield item
            continue
        found, reply = _ITEM_ID.fullmatch(item.id), replies.get(_response_of(item))
        if not (found and reply and (resolved := _item_in(reply, found[1], int(found[3])))):
            raise _not_found(f"The item_reference '{item.id[:80]}'", "item_not_found", "input")
        if (key := (found[1], found[2], resolved.call_id)) not in seen:
            seen.add(key)
            yield resolved


def _item_in(reply: Message, kind: str, number: int) -> _Item | None:
    if kind == "msg":
        return _Item(role="assistant", content=(Part(text=reply["content"]),))
    if kind == "rs":
        return _Item(type="reasoning", content=(Part(text=reply.get("reasoning_content", "")),))
    if number >= len(calls := reply.get("tool_calls", [])):
        return None
    return _Item(type="function_call", call_id=calls[number]["id"], **calls[number]["function"])


def _not_found(what: str, code: str, param: str) -> ApiError:
    message = (
        f"{what} was not found. It is from another server, was forgotten, or was a side turn, which is "
        "held only until a restart. Send the whole conversation in input."
    )
    return ApiError(400, message, code=code, param=param)


def _messages(items: Iterator[_Item]) -> Iterator[Message]:
    """Items that mean nothing to the model, such as another provider's web search, are left out."""
    known = (item for item in items if item.is_reply or item.is_result or item.type == "message")
    for is_reply, group in groupby(known, lambda item: item.is_reply):
        run = list(group)
        yield from [_reply(run)] if is_reply else map(_message, run)


def _reply(items: list[_Item]) -> Message:
    """One reply comes back as several items: its reasoning, its text and each of its calls."""
    parts = (part for item in items if item.type == "message" for part in item.content)
    message = Message(role="assistant", content=said_in(parts))
    if reasoning := "".join(item.reasoning for item in items):
        message["reasoning_content"] = reasoning
    if calls := [item for item in items if item.is_call]:
        message["tool_calls"] = [
            tool_call(
                call.call_id,
                _flat(call.namespace, call.name or call.type),
                call.arguments or call.input or call.action,
            )
            for call in calls
        ]
    return message


def _message(item: _Item) -> Message:
    if item.type != "message":
        return Message(role="tool", content=text_of(item.output), tool_call_id=item.call_id)
    return Message(role="user" if item.role == "user" else "system", content=text_of(item.content))
