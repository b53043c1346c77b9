"""An engine that says what a test tells it to, faults included, over vLLM's routes."""

import asyncio
import json
import threading
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from tokenizers import Tokenizer

from openclaw.engine.http_server import LOOPBACK, bind, serve, url_of
from tests.support.background import in_background


@dataclass
class Script:
    """One generation: `text` and then the end token, or exactly `ids`."""

    text: str = ""
    ids: list[int] | None = None
    finish: str = "stop"
    fault: str | None = None
    """`refuse` it with a 500, or at token `at`: `abort`, `break_off` the stream, or `misalign`."""
    gate: threading.Event | None = None
    """Token `at` waits for it."""
    at: int = 0


def logprob_at(position):
    return -(position + 1) / 64


class ScriptedEngine:
    """Replies with what `say` queued, and otherwise with `answer(body)`."""

    def __init__(self, model_folder):
        self.tokenizer = Tokenizer.from_file(str(model_folder / "tokenizer.json"))
        self.generating = 0
        self._model = str(model_folder)
        self.reset()

    def reset(self):
        self.window = 32768
        self.answer = lambda body: "Fine."
        self.requests = deque(maxlen=8)
        self.healthy = True
        self._adapters = set()
        self._scripts = deque()

    def say(self, *scripts):
        self._scripts.extend(scripts)

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    @property
    def last_prompt(self):
        return self.tokenizer.decode(self.requests[-1]["prompt"], skip_special_tokens=False)

    @contextmanager
    def serving(self):
        """Its URL."""
        routes = [
            Route("/health", lambda _: Response(status_code=200 if self.healthy else 503)),
            Route("/v1/models", self._models),
            Route("/v1/completions", self._complete, methods=["POST"]),
            Route("/v1/{action}_lora_adapter", self._adapter, methods=["POST"]),
        ]
        sock = bind(LOOPBACK, 0)
        with in_background(serve(Starlette(routes=routes), sock)):
            yield url_of(sock)

    async def _models(self, _):
        base = {"id": self._model, "max_model_len": self.window}
        return JSONResponse(
            {"data": [base, *({"id": name, "parent": self._model} for name in self._adapters)]}
        )

    async def _adapter(self, request):
        change = self._adapters.add if request.path_params["action"] == "load" else self._adapters.discard
        change((await request.json())["lora_name"])
        return Response()

    async def _complete(self, request):
        body = await request.json()
        if body["stop_token_ids"]:
            self.requests.append(body)
            script = self._scripts.popleft() if self._scripts else self.answer(body)
        else:  # the router's probe
            script = Script(ids=[0], finish="length")
        script = Script(script) if isinstance(script, str) else script
        if script.fault == "refuse":
            return JSONResponse({"error": {"message": "The script says no."}}, 500)
        return StreamingResponse(self._frames(script, body), media_type="text/event-stream")

    async def _frames(self, script, body):
        ids = script.ids or self.encode(script.text) + body["stop_token_ids"][: script.finish == "stop"]
        finish = "length" if len(ids) > body["max_tokens"] else script.finish
        ids = ids[: body["max_tokens"]]
        self.generating += 1
        try:
            for position, id_ in enumerate(ids):
                fault = script.fault if position == script.at else None
                while position == script.at and script.gate and not script.gate.is_set():
                    await asyncio.sleep(0.01)
                if fault == "break_off":
                    return
                choice = {
                    "token_ids": [id_],
                    "logprobs": {"token_logprobs": [] if fault == "misalign" else [logprob_at(position)]},
                    "finish_reason": "abort"
                    if fault == "abort"
                    else finish
                    if position == len(ids) - 1
                    else None,
                }
                yield f"data: {json.dumps({'choices': [choice]})}\n\n"
            yield "data: [DONE]\n\n"
        finally:
            self.generating -= 1
