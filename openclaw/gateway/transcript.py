"""Read a request's messages as a conversation: what the person said, and which reply they said it to.

A *step* is one reply, or all the messages between two. A *trail* is the steps' digests, end to end. Clients
rewrite history, so a digest leaves out what they are known to change: white space, reasoning, the spelling
of tool arguments, their own additions, and the breaks between neighbouring messages.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from openclaw.records import Message, NextState, Turn
from openclaw.store.dialogue import THOUGHT
from openclaw.store.replies import Mark
from openclaw.store.serial import prefix_digests
from openclaw.text.client_rules import ClientRules, attributed, matches, split_summary, without

STEP_BYTES = 8

_MOST_CLIENT_LINES = 8
"""How many assistant messages of the client's own may follow our reply."""
_SLICE = 2**16

_canonical_json = json.JSONEncoder(sort_keys=True).encode


@dataclass(frozen=True, slots=True)
class HeldReply:
    """An assistant message in a request's history."""

    mark: Mark
    text: str
    question: str
    """The person's last words before it, as this history has them."""
    results: NextState | None
    """What the tools said just before it, if the person said nothing with them."""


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
    """The last assistant message, unless a summary has taken the place of all."""
    behind: tuple[HeldReply, ...]
    """Latest first, the replies that it may continue instead, if the client wrote what follows them."""
    earlier_request: tuple[str, int] | None
    """The person's last words before the last assistant message, and their place."""
    question: str
    """All that the person said in the last step in which they spoke."""
    said: dict[int, Message]
    """What the person and the tools have said since the last reply or summary, by its place."""
    summary: str
    """What stands for a history that the client has compacted."""

    @property
    def next_state(self) -> NextState | None:
        """The person's words alone if there are any, since lessons are drawn from them."""
        if words := _persons_words(list(self.said.values())):
            return NextState("user", words)
        return self.results

    @property
    def results(self) -> NextState | None:
        """What the tools have said since the last reply."""
        return _results(self.said.values())


def without_noise(messages: Sequence[Message], rules: ClientRules) -> list[Message]:
    """The messages that the model sees. A system prompt that was all noise goes."""
    kept = []
    for message in messages:
        if message["role"] != "system" or not matches(rules.system_noise, message["content"]):
            kept.append(message)
        elif content := without(rules.system_noise, message["content"]):
            kept.append(Message(role="system", content=content))
    return kept or list(messages)


def read_transcript(messages: Sequence[Message], rules: ClientRules) -> Transcript:
    spoken, summary_at, summary = _spoken(messages, rules)
    replied_at = max((index for index in spoken if spoken[index]["role"] == "assistant"), default=-1)
    request_index = max((index for index in spoken if spoken[index]["role"] == "user"), default=None)
    if request_index is not None and replied_at < request_index < summary_at:
        request_index = None  # the client repeats old messages before its summary
    request = "" if request_index is None else spoken[request_index]["content"]
    background = matches(rules.side_user, request) or any(
        matches(rules.side_system, message["content"].lstrip())
        for message in messages
        if message["role"] == "system"
    )
    foreground = _foreground(spoken, rules)
    steps = list(_steps(foreground.values()))
    trail = b"".join(map(_digest, steps))
    replied_at = max((index for index in foreground if spoken[index]["role"] == "assistant"), default=-1)
    held, *behind = [*_held(steps, trail, rules)] if replied_at > summary_at else [None]
    asked = [index for index in foreground if index < replied_at and spoken[index]["role"] == "user"]
    said = {index: each for index, each in foreground.items() if index >= max(replied_at + 1, summary_at)}
    return Transcript(
        request,
        request_index,
        background,
        trail,
        held,
        tuple(filter(None, behind)),
        (spoken[asked[-1]]["content"], asked[-1]) if asked else None,
        _question(steps),
        said,
        summary,
    )


def mark_of(reply: Message, trail: bytes) -> Mark:
    """How to recognise this reply when a later request sends it back."""
    calls = reply.get("tool_calls")
    return Mark(_digest([reply]), trail, calls[0]["id"] if calls else None)


def conversation_digests(turn: Turn, rules: ClientRules) -> list[bytes]:
    """The digest of each start of a stored turn's conversation, as capturing it computed them."""
    trail = read_transcript(turn.messages, rules).trail
    return prefix_digests(trail + mark_of(turn.reply, trail).digest, STEP_BYTES)


def _spoken(messages: Sequence[Message], rules: ClientRules) -> tuple[dict[int, Message], int, str]:
    """What the person, the tools and the model said, by its place. Then the last summary's place and text."""
    spoken: dict[int, Message] = {}
    summary_at, summary = -1, ""
    by_client: list[int] | None = []  # the user messages since the last reply. None once another has spoken
    for index, message in enumerate(messages):
        role, text = message["role"], message["content"]
        if role == "assistant" and any(pattern.match(text) for pattern in rules.summary):
            summary, text = split_summary(text, rules)  # a client puts it here to keep the roles alternating
            summary_at, message = index - 1, {**message, "content": text}
            if not (text.strip() or message.get("tool_calls")):
                summary_at, by_client = index, []
                continue
        if role == "user":
            held, text = split_summary(text, rules)
            if held:
                summary_at, summary = index, held
            if (own := attributed(text, rules))["content"]:
                spoken[index] = own
            if own["content"] and own["role"] == "user":
                by_client = None
            elif by_client is not None:
                by_client.append(index)
        elif role == "tool":
            spoken[index], by_client = message, None
        elif role == "assistant":
            opening = next(iter(spoken.values()))["content"] if len(spoken) == 1 else ""
            if opening and matches(rules.summary_request, opening):
                spoken, summary_at, summary = {}, index, text
            elif by_client and _may_be_clients(message, rules):  # the client wrote both sides
                for each in by_client:
                    spoken.pop(each, None)
            else:
                spoken[index] = message
            by_client = []
    return spoken, summary_at, summary


def _may_be_clients(reply: Message, rules: ClientRules) -> bool:
    return not reply.get("tool_calls") and matches(rules.client_reply, reply["content"].strip())


def _foreground(spoken: dict[int, Message], rules: ClientRules) -> dict[int, Message]:
    """Leave out the background exchanges that the person never saw, and so cannot be answering."""
    exchanges: list[list[int]] = []
    for index, message in spoken.items():
        if message["role"] == "user" or not exchanges:
            exchanges.append([])
        exchanges[-1].append(index)
    kept = dict(spoken)
    for exchange in exchanges:
        first, last = spoken[exchange[0]], spoken[exchange[-1]]
        silent = len(exchange) == 1 or matches(rules.silent_reply, _visible(last).strip())
        if silent and first["role"] == "user" and matches(rules.side_user, first["content"]):
            for index in exchange:
                del kept[index]
    return kept


def _steps(messages: Iterable[Message]) -> Iterator[list[Message]]:
    for replies, run in groupby(messages, lambda message: message["role"] == "assistant"):
        step = list(run)
        yield from ([reply] for reply in step) if replies else [step]


def _held(steps: list[list[Message]], trail: bytes, rules: ClientRules) -> Iterator[HeldReply]:
    """The last reply, and each that only an acknowledgement, or a line that nobody asked for, follows."""
    places = [index for index, step in enumerate(steps) if step[0]["role"] == "assistant"]
    for at in reversed(places[-_MOST_CLIENT_LINES - 1 :]):
        reply = steps[at][0]
        results = _results(steps[at - 1]) if at and not _persons_words(steps[at - 1]) else None
        mark = mark_of(reply, trail[: at * STEP_BYTES])
        yield HeldReply(mark, _visible(reply), _question(steps[:at]), results)
        before = steps[at - 1][0] if at else reply
        unasked = before["role"] == "assistant" and not reply.get("tool_calls")
        if not (unasked or _may_be_clients(reply, rules)) or matches(rules.side_user, before["content"]):
            return


def _question(steps: list[list[Message]]) -> str:
    return next(filter(None, map(_persons_words, reversed(steps))), "")


def _persons_words(step: list[Message]) -> str:
    return "\n\n".join(message["content"] for message in step if message["role"] == "user")


def _results(step: Iterable[Message]) -> NextState | None:
    results = [message["content"] for message in step if message["role"] == "tool"]
    return NextState("tool", "\n\n".join(results)) if results else None


def _visible(message: Message) -> str:
    return THOUGHT.sub("", message["content"]) if message["role"] == "assistant" else message["content"]


def without_space(text: str) -> str:
    """A slice at a time, because the words of a text take many times its memory."""
    return "".join(["".join(text[at : at + _SLICE].split()) for at in range(0, len(text), _SLICE)])


def _digest(step: list[Message]) -> bytes:
    text = "".join([without_space(_visible(message)) for message in step])
    calls = [call["function"] for message in step for call in message.get("tool_calls", ())]
    canonical = calls and json.loads(json.dumps(calls), parse_int=float)  # JavaScript writes 1.0 as 1
    content = _canonical_json([step[0]["role"] == "assistant", text, canonical])
    return hashlib.blake2b(content.encode(), digest_size=STEP_BYTES).digest()
