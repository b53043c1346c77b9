"""An engine that computes nothing, and sends the frames that vLLM would: one write for each token.

python -m benchmarks.gateway.engine PORT
"""

import asyncio
import sys
import time
from functools import cache

import orjson
import uvloop
from aiohttp import web

from benchmarks.gateway import traffic
from openclaw.engine.http_server import LOOPBACK
from tests.support.models import GRANITE

_HEAD = {"id": "cmpl-0123456789abcdef0123456789abcdef", "created": 1_700_000_000, "model": GRANITE}


class Engine:
    def __init__(self) -> None:
        self._pace_s = 0.0
        self._chat_prompt = traffic.manual()[: traffic.PROMPT_TOKENS]
        """What a chat request is said to encode to. Only a real engine would pay for finding out."""

    async def pace(self, request: web.Request) -> web.Response:
        self._pace_s = await request.json()
        return web.Response()

    async def chat(self, request: web.Request) -> web.StreamResponse:
        body = orjson.loads(await request.read())
        with_ids = bool(body.get("return_token_ids"))
        choice = {"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}
        echo = {"prompt_token_ids": self._chat_prompt if with_ids else None}
        opening = _frame(_HEAD | {"object": "chat.completion.chunk", "choices": [choice]} | echo)
        first, *rest = _chat_frames(body["seed"], bool(body.get("logprobs")), with_ids)
        return await self._stream(request, [opening, first], rest)

    async def complete(self, request: web.Request) -> web.StreamResponse:
        body = orjson.loads(await request.read())
        first, *rest = _completion_frames(body["seed"] or 0, body["max_tokens"])
        echo = b'"prompt_token_ids":' + orjson.dumps(body["prompt"])
        return await self._stream(request, [first.replace(b'"prompt_token_ids":null', echo)], rest)

    async def _stream(
        self, request: web.Request, at_once: list[bytes], rest: list[bytes]
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for frame in at_once:
            await response.write(frame)
        started = time.monotonic()
        for number, frame in enumerate(rest, 1):
            # By the clock, so that delays do not add up. Even with no pace, streams take turns as in a batch.
            await asyncio.sleep(max(started + number * self._pace_s - time.monotonic(), 0))
            await response.write(frame)
        await response.write(b"data: [DONE]\n\n")
        return response


def _tokens(number: int, count: int) -> list[tuple[int, str, float, str | None]]:
    """Id, text, log-probability and finish reason."""
    return [
        (id_, traffic.tokenizer().decode([id_]), -(at + 1) / 97, "length" if at == count - 1 else None)
        for at, id_ in enumerate(traffic.reply(number)[:count])
    ]


@cache
def _chat_frames(number: int, with_logprobs: bool, with_ids: bool) -> list[bytes]:
    frames = []
    for id_, text, logprob, finish in _tokens(number, traffic.REPLY_TOKENS):
        entry = {"token": text, "logprob": logprob, "bytes": list(text.encode()), "top_logprobs": []}
        choice = {
            "index": 0,
            "delta": {"content": text},
            "logprobs": {"content": [entry]} if with_logprobs else None,
            "finish_reason": finish,
            "token_ids": [id_] if with_ids else None,
        }
        frames.append(_frame(_HEAD | {"object": "chat.completion.chunk", "choices": [choice]}))
    return frames


@cache
def _completion_frames(number: int, count: int) -> list[bytes]:
    frames = []
    for id_, text, logprob, finish in _tokens(number, count):
        token = f"token_id:{id_}"
        logprobs = {"text_offset": [0], "token_logprobs": [logprob], "tokens": [token]}
        choice = {
            "index": 0,
            "text": text,
            "logprobs": logprobs | {"top_logprobs": [{token: logprob}]},
            "finish_reason": finish,
            "stop_reason": None,
            "prompt_token_ids": None,
            "token_ids": [id_],
        }
        frames.append(_frame(_HEAD | {"object": "text_completion", "choices": [choice], "usage": None}))
    return frames


def _frame(data: dict) -> bytes:
    return b"data: " + orjson.dumps(data) + b"\n\n"


async def _health(_: web.Request) -> web.Response:
    return web.Response()


async def _models(_: web.Request) -> web.Response:
    return web.json_response({"data": [{"id": GRANITE, "max_model_len": 32768}]})


def main(port: int) -> None:
    for number in range(traffic.REPLIES):  # so that no contender waits for them
        _chat_frames(number, False, False)
        _chat_frames(number, True, True)
        _completion_frames(number, traffic.REPLY_TOKENS)
    engine, app = Engine(), web.Application()
    app.add_routes(
        [
            web.get("/health", _health),
            web.get("/v1/models", _models),
            web.post("/v1/chat/completions", engine.chat),
            web.post("/v1/completions", engine.complete),
            web.post("/pace", engine.pace),
        ]
    )
    web.run_app(app, host=LOOPBACK, port=port, print=None, access_log=None, loop=uvloop.new_event_loop())


if __name__ == "__main__":
    main(int(sys.argv[1]))
