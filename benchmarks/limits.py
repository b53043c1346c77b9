"""What the real gateway spends on requests of ten times the usual size, and what a flood costs others.

The usual size is that of a long agent session. No text is sent twice, so the tokenizer's cache never helps.
"""

import json
import random
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import httpx

from benchmarks.figure import Figure
from benchmarks.gateway.contenders import Contender, _server
from openclaw.config import Config
from openclaw.engine.http_server import LOOPBACK
from openclaw.model.hub import model_folder
from openclaw.runtime.stage_process import encode_config
from tests.support.loop import free_port
from tests.support.models import GRANITE
from tests.support.scripted_engine import ScriptedEngine

CHAT = "/v1/chat/completions"
ROUNDS = 3
LINEAR = 15
"""The most that ten times the size may cost. What grows with the square would cost a hundred times."""
_WORDS = [f"{start}{end}" for start in ("ba", "ko", "mi", "su", "ze") for end in ("lor", "nix", "pak", "tuv")]


def words(count: int) -> str:
    return " ".join(random.choices(_WORDS, k=count))


def _user(content: object) -> dict:
    return {"role": "user", "content": content}


def _messages(count: int) -> tuple[str, dict]:
    history = [{"role": "assistant" if n % 2 else "user", "content": words(8)} for n in range(count - 1)]
    return CHAT, {"messages": history}


def _text(count: int) -> tuple[str, dict]:
    return CHAT, {"messages": [_user(words(count))]}


def _tools(count: int) -> tuple[str, dict]:
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in "abcde"}}
    tools = [{"name": f"tool{n}", "description": words(50), "input_schema": schema} for n in range(count)]
    return "/v1/messages", {"messages": [_user(words(8))], "tools": tools}


def _calls(count: int) -> tuple[str, dict]:
    items = [_user(words(8))]
    for n in range(count):
        call = {"type": "function_call", "name": "read", "arguments": json.dumps({"path": words(4)})}
        output = {"type": "function_call_output", "output": words(8)}
        items += [call | {"call_id": f"c{n}"}, output | {"call_id": f"c{n}"}]
    return "/v1/responses", {"input": items}


def _parts(count: int) -> tuple[str, dict]:
    parts = [{"type": "text", "text": words(8)} for _ in range(count)]
    return "/v1/messages/count_tokens", {"messages": [_user(parts)]}


SHAPES = {
    "messages": (_messages, 1000),
    "words in one message": (_text, 20_000),
    "tools, in Messages": (_tools, 100),
    "tool calls, in Responses": (_calls, 500),
    "parts, in `count_tokens`": (_parts, 2000),
}


def measure() -> Iterator[Figure]:
    engine = ScriptedEngine(model_folder(GRANITE, weights=False))
    with engine.serving() as url:
        engine.window = 2**20
        yield from _growth(url)
        engine.window = 2**18
        yield from _floods(url)


def _growth(engine_url: str) -> Iterator[Figure]:
    """Each size has a gateway of its own. They take turns, and each gets the same amount of text in all."""
    with (
        _gateway(engine_url) as (usual, usual_http),
        _gateway(engine_url) as (tenfold, tenfold_http),
        _added_mb(usual) as usual_mb,
        _added_mb(tenfold) as tenfold_mb,
    ):
        for name, (shape, count) in SHAPES.items():
            usual_ms, tenfold_ms = [], []
            for _ in range(ROUNDS):
                usual_ms.append(_cpu_ms(usual, usual_http, [shape(count) for _ in range(10)]))
                tenfold_ms.append(_cpu_ms(tenfold, tenfold_http, [shape(10 * count)]))
            title = f"CPU time of {10 * count:,} {name}, beside {count:,}"
            yield Figure(title, statistics.mean(tenfold_ms), statistics.mean(usual_ms), "ms", at_most=LINEAR)
    title = "Memory that those add, beside the usual size"
    yield Figure(title, max(tenfold_mb), max(usual_mb), "MB", at_most=LINEAR)


def _cpu_ms(gateway: Contender, http: httpx.Client, requests: list[tuple[str, dict]]) -> float:
    before = gateway.cpu_s()
    for path, body in requests:
        http.post(path, json=body).raise_for_status()
    return 1000 * (gateway.cpu_s() - before) / len(requests)


def _floods(engine_url: str) -> Iterator[Figure]:
    """Prompts that overflow the window, which tokenizing must find out."""
    first, *bodies = [
        json.dumps({"messages": [_user(words(mb * 10**6 // 6))]}).encode() for mb in [7] * 4 + [1] * 12
    ]
    with _gateway(engine_url) as (gateway, http), ThreadPoolExecutor(15) as pool, ExitStack() as sockets:

        def overflow(body: bytes) -> float:
            began = time.perf_counter()
            answer = http.post(CHAT, content=body)
            assert answer.json()["error"]["code"] == "context_length_exceeded", answer.text
            return 1000 * (time.perf_counter() - began)

        alone_ms = statistics.median(_chat_ms(http) for _ in range(20))
        with _added_mb(gateway) as one:
            one_ms = overflow(first)
            one_mb = max(one)
            flood, beside = [pool.submit(overflow, body) for body in bodies], []
            while not all(request.done() for request in flood):
                beside.append(_chat_ms(http))
        assert all(request.result() for request in flood)
        title = "three prompts of 7 MB and twelve of 1 MB"
        yield Figure(f"Memory that {title} add, beside one huge prompt", max(one), one_mb, "MB", at_most=5)
        yield Figure(f"A short chat among {title}, beside alone", statistics.median(beside), alone_ms, "ms")
        yield Figure(
            "The slowest of those chats, beside one huge prompt", max(beside), one_ms, "ms", at_most=1
        )

        for _ in range(512):
            stalled = sockets.enter_context(socket.create_connection((LOOPBACK, urlsplit(gateway.url).port)))
            stalled.sendall(
                f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{{".encode()
            )
        among_ms = statistics.median(_chat_ms(http) for _ in range(20))
        yield Figure(
            "A short chat among 512 stalled uploads, beside alone", among_ms, alone_ms, "ms", at_most=2
        )


def _chat_ms(http: httpx.Client) -> float:
    return 1000 * http.post(CHAT, json=_text(20)[1]).raise_for_status().elapsed.total_seconds()


@contextmanager
def _gateway(engine_url: str) -> Iterator[tuple[Contender, httpx.Client]]:
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        settings = {"model": {"name": GRANITE}, "engine": {"url": engine_url}, "gateway": {"port": port}}
        config = encode_config(Config.model_validate(settings | {"data_dir": folder}))
        with (
            _server([sys.executable, "-P", "-m", "openclaw.gateway"], port, "/healthz", config) as gateway,
            httpx.Client(base_url=gateway.url, timeout=300, trust_env=False) as http,
        ):
            _chat_ms(http)
            yield gateway, http


@contextmanager
def _added_mb(gateway: Contender) -> Iterator[list[float]]:
    """Samples of how far its resident memory has grown."""
    before, added, ended = gateway.process.memory_info().rss, [], threading.Event()

    def sample() -> None:
        while not ended.wait(0.005):
            added.append((gateway.process.memory_info().rss - before) / 10**6)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(sample)
        try:
            yield added
        finally:
            ended.set()
