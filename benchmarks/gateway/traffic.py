"""What an agent sends and gets, cut from the prose and code of Python's own reference manual."""

import json
import random
from dataclasses import dataclass
from functools import cache
from pydoc_data.topics import topics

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


def conversation(seed: str, *, unseen: bool = False) -> list[Request]:
    """A task, four tool calls with their results, and then a new message after each reply.

    With `unseen`, the seed opens every message, so that no part of the prompt is in any cache.
    """
    rng, (system, tools) = random.Random(seed), _shared()
    messages, requests = [], []

    def say(role: str, text: str, **more: object) -> None:
        messages.append({"role": role, "content": f"{seed}\n{text}" if unseen else text, **more})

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
        requests.append(Request(seed, orjson.dumps(settings | {"messages": messages, "tools": tools}), text))
        say("assistant", text)
        say("user", passage(rng, 30))
    return requests
