"""An OpenAI-compatible server that answers as a test tells it to."""

import asyncio
import inspect
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.test_utils import TestServer

from openclaw.config import Config
from openclaw.records import NextState
from openclaw.scoring.judges.base import Case
from openclaw.scoring.judges.factory import open_judge

CASE = Case("How do I boil an egg?", "1. Boil water. 2. Add the egg.", NextState("user", "No lists, please."))


@dataclass
class Asked:
    body: dict
    authorization: str | None
    at: float = field(default_factory=time.monotonic)

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def wants_hint(self):
        return "[HINT_START]" in self.prompt


def choice(content, finish_reason="stop", **fields):
    return {"message": {"role": "assistant", "content": content, **fields}, "finish_reason": finish_reason}


def refusal(status, message="no", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


def in_order(*answers):
    """A script that gives these answers one after another, and the last from then on."""
    left = list(answers)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


class ScriptedJudge:
    """`script(asked)` gives a response, a list of choices, or one choice for each of the `n` asked for."""

    def __init__(self, script):
        self.script = script
        self.asked = []
        self.in_flight = self.most_in_flight = 0
        self.url = None

    def config(self, **settings):
        return Config(judge={"kind": "reasoning", "url": f"{self.url}/v1", "model": "m"} | settings)

    async def complete(self, request):
        self.asked.append(asked := Asked(await request.json(), request.headers.get("Authorization")))
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            answer = self.script(asked)
            answer = await answer if inspect.isawaitable(answer) else answer
        finally:
            self.in_flight -= 1
        if isinstance(answer, web.Response):
            return answer
        choices = answer if isinstance(answer, list) else [answer] * asked.body.get("n", 1)
        return web.json_response({"choices": [choice(c) if isinstance(c, str) else c for c in choices]})

    async def models(self, _):
        return web.json_response({"data": [{"id": "listed"}]})


@asynccontextmanager
async def scripted_judge(script, root="/v1"):
    judge = ScriptedJudge(script)
    app = web.Application()
    app.add_routes(
        [web.post(f"{root}/chat/completions", judge.complete), web.get(f"{root}/models", judge.models)]
    )
    async with TestServer(app, host="127.0.0.1") as server:
        judge.url = f"http://127.0.0.1:{server.port}"
        yield judge


def ask(script, case=CASE, *, hints=False, **settings):
    """The verdict of an external judge that follows `script`, and what it was asked."""

    async def run():
        async with (
            scripted_judge(script) as server,
            open_judge(server.config(**settings), None, hints=hints) as judge,
        ):
            return await judge(case), server.asked

    return asyncio.run(run())
