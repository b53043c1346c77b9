"""What an agent sends and gets, cut from the prose and code of Python's own reference manual."""

import json
import random
import re
from dataclasses import dataclass
from functools import cache
from pydoc_data.topics import topics
from typing import Literal

import orjson
from tokenizers import Tokenizer

from openclaw.model.hub import model_folder
from tests.support.models import GRANITE

PROMPT_TOKENS = 14_000
"""On average. A conversation starts some 800 below it and ends as far above."""
REPLY_TOKENS = 200
REPLIES = 64
TURNS = 8

_TOOLS = (
    "read",
    "write",
    "edit",
    "exec",
    "process",
    "search",
    "fetch",
    "browse",
    "send",
    "cron",
    "recall",
    "ask",
)
_SYSTEM_TOKENS = 8_220

Kind = Literal["chat", "tools", "edited", "unseen"]
"""How a conversation goes on.

- `chat`: the person says something new after each reply.
- `tools`: a tool's result follows each reply, so the person's last words stay the same.
- `edited`: a chat in which each request has one new line, anywhere in the system prompt.
- `unseen`: a chat in which every line is new, so that no part of a message is in any cache.
"""


@dataclass(frozen=True)
class Request:
    session_id: str
    body: bytes
    reply: str
    """What must come back. The body's `seed` tells the engine which of its replies that is."""


@cache
def tokenizer() -> Tokenizer:
    return Tokenizer.from_file(str(model_folder(GRANITE, weights=False) / "tokenizer.json"))


@cache
def manual() -> list[int]:
    lines = "\n".join(topics.values()).splitlines()
    return tokenizer().encode("\n".join(" ".join(line.split()) for line in lines)[:300_000]).ids


def passage(rng: random.Random, tokens: int) -> str:
    start = rng.randrange(len(manual()) - tokens)
    return tokenizer().decode(manual()[start : start + tokens]).strip()


@cache
def reply(number: int) -> list[int]:
    """In ASCII, so that each token is whole characters."""
    text = passage(random.Random(number), 2 * REPLY_TOKENS).encode("ascii", "ignore").decode()
    return tokenizer().encode(" ".join(text.split())).ids[:REPLY_TOKENS]


@cache
def _shared() -> tuple[str, list[dict]]:
    rng = random.Random("shared")

    def tool(name: str) -> dict:
        arguments = ("path", "query", "mode", "limit", "note")
        properties = {key: {"type": "string", "description": passage(rng, 20)} for key in arguments}
        parameters = {"type": "object", "properties": properties, "required": ["path"]}
        function = {"name": name, "description": passage(rng, 50), "parameters": parameters}
        return {"type": "function", "function": function}

    return passage(rng, _SYSTEM_TOKENS), [tool(name) for name in _TOOLS]


def conversation(seed: str, kind: Kind = "chat") -> list[Request]:
    """A task, four tool calls with their results, and then a new message after each reply."""
    rng, (system, tools) = random.Random(seed), _shared()
    messages, requests = [], []

    def say(role: str, text: str, **more: object) -> None:
        if kind == "unseen":
            text = "".join(_with_new_word(rng, line) for line in text.splitlines(keepends=True))
        messages.append({"role": role, "content": text, **more})

    say("system", system)
    say("user", passage(rng, 60))
    for name in rng.sample(_TOOLS, 4):
        function = {"name": name, "arguments": json.dumps({"path": passage(rng, 8)})}
        call = {"id": f"call_{rng.getrandbits(64):x}", "type": "function", "function": function}
        say("assistant", passage(rng, 20), tool_calls=[call])
        say("tool", passage(rng, 300), tool_call_id=call["id"])
    for number in rng.sample(range(REPLIES), TURNS):
        settings = {"model": GRANITE, "stream": True, "max_tokens": REPLY_TOKENS, "seed": number}
        text = tokenizer().decode(reply(number))
        if kind == "edited":
            lines = system.splitlines()
            lines[rng.randrange(len(lines))] = f"The time is {rng.getrandbits(32)}."
            messages[0] = {"role": "system", "content": "\n".join(lines)}
        requests.append(Request(seed, orjson.dumps(settings | {"messages": messages, "tools": tools}), text))
        say("assistant", text)
        say("tool" if kind == "tools" else "user", passage(rng, 30))
    return requests


def _with_new_word(rng: random.Random, line: str) -> str:
    """The line with a number in place of its first word."""
    return re.sub(r"\w+", str(rng.randrange(1000)), line, count=1)
