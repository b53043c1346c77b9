"""Read a request's messages as a conversation: what the person said, and which reply they said it to.

A *step* is one reply, or all the messages between two. A *trail* is the steps' digests, end to end. Clients
rewrite history, so a digest leaves out what they are known to change: white space, reasoning, the spelling
of tool arguments, their own additions, and the breaks between neighbouring messages.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from openclaw.gateway.client_rules import ClientRules, matches, without
from openclaw.records import Message, NextState, Turn
from openclaw.store.replies import Mark
from openclaw.store.serial import prefix_digests

STEP_BYTES = 8

_SLICE = 2**16
_THOUGHT = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class HeldReply:
    """The last assistant message in a request's history, and what came after it."""

    mark: Mark
    length: int
    next_state: NextState | None


@dataclass(frozen=True, slots=True)
class Transcript:
    """A request's messages, reduced to what linking and judging need."""

    request: str
    """The person's last words."""
    request_index: int | None
    background: bool
    """The client rules take it for one of the client's own calls."""
    trail: bytes
    """A digest for each step: a reply, or all that came between two. System prompts are left out."""
    held: HeldReply | None


def read_transcript(messages: Sequence[Message], rules: ClientRules) -> Transcript:
    spoken = {
        index: message
        for index, message in enumerate(_cleaned(message, rules) for message in messages)
        if message["role"] in ("assistant", "tool") or (message["role"] == "user" and message["content"])
    }
    request_index = max((index for index in spoken if spoken[index]["role"] == "user"), default=None)
    request = "" if request_index is None else spoken[request_index]["content"]
    background = matches(rules.side_user, request) or any(
        matches(rules.side_system, message["content"].lstrip())
        for message in messages
        if message["role"] == "system"
    )
    steps = list(_steps(_foreground(list(spoken.values()), rules)))
    trail = b"".join(map(_digest, steps))
    return Transcript(request, request_index, background, trail, _held(steps, trail))


def mark_of(reply: Message, trail: bytes) -> Mark:
    """How to recognise this reply when a later request sends it back."""
    calls = reply.get("tool_calls")
    return Mark(_digest([reply]), trail, calls[0]["id"] if calls else None)


def conversation_digests(turn: Turn, rules: ClientRules) -> list[bytes]:
    """The digest of each start of a stored turn's conversation, as capturing it computed them."""
    trail = read_transcript(turn.messages, rules).trail
    return prefix_digests(trail + mark_of(turn.reply, trail).digest, STEP_BYTES)


def _cleaned(message: Message, rules: ClientRules) -> Message:
    if message["role"] != "user":
        return message
    return Message(role="user", content=without(rules.client_text, message["content"]))


def _foreground(messages: list[Message], rules: ClientRules) -> Iterator[Message]:
    """Leave out the background exchanges that the person never saw, and so cannot be answering."""
    exchanges: list[list[Message]] = []
    for message in messages:
        if message["role"] == "user" or not exchanges:
            exchanges.append([])
        exchanges[-1].append(message)
    for first, *rest in exchanges:
        silent = not rest or matches(rules.silent_reply, _visible(rest[-1]).strip())
        if not (silent and first["role"] == "user" and matches(rules.side_user, first["content"])):
            yield from (first, *rest)


def _steps(messages: Iterator[Message]) -> Iterator[list[Message]]:
    for replies, run in groupby(messages, lambda message: message["role"] == "assistant"):
        step = list(run)
        yield from ([reply] for reply in step) if replies else [step]


def _held(steps: list[list[Message]], trail: bytes) -> HeldReply | None:
    at = max((index for index, step in enumerate(steps) if step[0]["role"] == "assistant"), default=None)
    if at is None:
        return None
    reply = steps[at][0]
    next_state = _next_state(steps[-1]) if at < len(steps) - 1 else None
    return HeldReply(mark_of(reply, trail[: at * STEP_BYTES]), len(_visible(reply)), next_state)


def _next_state(added: list[Message]) -> NextState:
    text = "\n\n".join(message["content"] for message in added)
    return NextState("user" if any(message["role"] == "user" for message in added) else "tool", text)


def _visible(message: Message) -> str:
    return _THOUGHT.sub("", message["content"]) if message["role"] == "assistant" else message["content"]


def _without_space(text: str) -> str:
    """A slice at a time, because the words of a text take many times its memory."""
    return "".join(["".join(text[at : at + _SLICE].split()) for at in range(0, len(text), _SLICE)])


def _digest(step: list[Message]) -> bytes:
    text = "".join([_without_space(_visible(message)) for message in step])
    calls = [call["function"] for message in step for call in message.get("tool_calls", ())]
    canonical = calls and json.loads(json.dumps(calls), parse_int=float)  # JavaScript writes 1.0 as 1
    content = json.dumps([step[0]["role"] == "assistant", text, canonical], sort_keys=True)
    return hashlib.blake2b(content.encode(), digest_size=STEP_BYTES).digest()
