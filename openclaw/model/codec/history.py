"""Repairs that reshape a conversation for a chat template that would refuse it. None mutates its input."""

from collections.abc import Callable
from itertools import groupby, takewhile

from openclaw.model.codec.reasoning import THINK
from openclaw.records import Message

Repair = Callable[[list[Message]], list[Message]]


def normalize(message: Message) -> Message:
    """Make `content` a string and drop an empty `tool_calls`, since templates check neither."""
    tidied = message.copy()
    tidied["content"] = message.get("content") or ""
    if not message.get("tool_calls"):
        tidied.pop("tool_calls", None)
    return tidied


def lift_reasoning(messages: list[Message]) -> list[Message]:
    """Move a reply's opening `<think>` block to `reasoning_content`.

    Some templates do this themselves, but they look for the tags as added tokens, and a client's tags are
    plain text.
    """
    return [_lifted(message) for message in messages]


def _lifted(message: Message) -> Message:
    content = message["content"].lstrip()
    if (
        message["role"] != "assistant"
        or "reasoning_content" in message
        or not content.startswith(THINK.opening)
    ):
        return message
    reasoning, closed, answer = content.removeprefix(THINK.opening).partition(THINK.closing)
    if not closed:
        return message
    return {**message, "content": answer.lstrip("\n"), "reasoning_content": reasoning.strip("\n")}


def one_system_message(messages: list[Message]) -> list[Message]:
    """Join the opening system messages into one, and turn later ones into user messages."""
    opening = list(takewhile(lambda message: message["role"] == "system", messages))
    return _joined(opening, "system") + [_as_user(message) for message in messages[len(opening) :]]


def no_system_message(messages: list[Message]) -> list[Message]:
    """Turn every system message into a user message."""
    return [_as_user(message) for message in messages]


def join_user_messages(messages: list[Message]) -> list[Message]:
    """Join consecutive user messages, for templates that need the roles to alternate."""
    return _joined(messages, "user")


def split_parallel_calls(messages: list[Message]) -> list[Message]:
    """Write parallel calls as one call after another, each followed by its result."""
    repaired: list[Message] = []
    position = 0
    while position < len(messages):
        message = messages[position]
        position += 1
        calls = message.get("tool_calls", [])
        if len(calls) < 2:
            repaired.append(message)
            continue
        end = position
        while end < len(messages) and messages[end]["role"] == "tool":
            end += 1
        results = messages[position:end]
        position = end
        order = {call.get("id"): index for index, call in enumerate(calls)}
        results.sort(key=lambda result: order.get(result.get("tool_call_id", ""), len(calls)))
        for index, call in enumerate(calls):
            first: Message = message if index == 0 else {"role": "assistant", "content": ""}
            repaired += [{**first, "tool_calls": [call]}, *results[index : index + 1]]
        repaired += results[len(calls) :]
    return repaired


def _as_user(message: Message) -> Message:
    return {"role": "user", "content": message["content"]} if message["role"] == "system" else message


def _joined(messages: list[Message], role: str) -> list[Message]:
    joined: list[Message] = []
    for speaker, group in groupby(messages, lambda message: message["role"]):
        run = list(group)
        if speaker == role:
            run = [{**run[0], "content": "\n\n".join(message["content"] for message in run)}]
        joined += run
    return joined
