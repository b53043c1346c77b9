"""Past a limit a 4xx names it, and a client that is slow or huge costs no other client a turn."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.responses import StreamingResponse

from openclaw.engine import http_server
from openclaw.gateway import app, body, guards
from openclaw.gateway.body import MAX_MESSAGES, MAX_TOOLS, MAX_VALUES
from openclaw.gateway.prompt import LARGE_BYTES, Workers
from tests.gateway.harness import assistant, user
from tests.support.background import in_background
from tests.support.scripted_engine import Script
from tests.support.waiting import eventually

ASK = [user("q")]
CHAT, COUNT = "/v1/chat/completions", "/v1/messages/count_tokens"
HISTORIES = {CHAT: "messages", "/v1/messages": "messages", COUNT: "messages", "/v1/responses": "input"}


def refusal(gateway, path, sent):
    answer = gateway.http.post(path, json=sent)
    assert answer.status_code == 400, answer.text
    return answer.json()["error"]["message"]


def head(length, path=CHAT):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def last_words(sock):
    """All that the gateway sends until it closes the connection."""
    with sock.makefile("rb") as file:
        return file.read().decode()


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def opened(gateway, sent):
            sock = stack.enter_context(
                socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port), 30)
            )
            sock.sendall(sent)
            return sock

        yield opened


@pytest.mark.parametrize(("path", "field"), HISTORIES.items())
def test_too_many_messages_or_tools_are_refused_by_name(shared, path, field):
    assert f"limit is {MAX_MESSAGES}" in refusal(shared, path, {field: ASK * (MAX_MESSAGES + 1)})
    assert f"limit is {MAX_TOOLS}" in refusal(shared, path, {field: ASK, "tools": [{}] * (MAX_TOOLS + 1)})


@pytest.mark.parametrize("path", [*HISTORIES, "/v1/feedback"])
def test_too_many_values_or_levels_are_refused_by_name(shared, path):
    assert f"{MAX_VALUES} JSON values" in refusal(shared, path, {"metadata": [0] * MAX_VALUES})
    assert "64 levels" in refusal(shared, path, {"metadata": json.loads("[" * 64 + "]" * 64)})


def test_what_is_packed_into_one_message_or_into_strings_counts_too(shared, monkeypatch):
    monkeypatch.setattr(body, "MAX_MESSAGES", 10)
    monkeypatch.setattr(body, "MAX_VALUES", 100)
    results = user([{"type": "tool_result"}] * 11)
    assert "limit is 10" in refusal(shared, "/v1/messages", {"messages": [results]})
    call = {"function": {"name": "read", "arguments": json.dumps({"lines": [0] * 60})}}
    calling = assistant("") | {"tool_calls": [call, call]}
    assert "100 JSON values" in refusal(shared, CHAT, {"messages": [*ASK, calling]})


def test_as_many_messages_as_the_limit_are_read(shared):
    answer = shared.http.post(COUNT, json={"system": "Be brief.", "messages": ASK * MAX_MESSAGES})
    assert answer.json()["input_tokens"] > 5 * MAX_MESSAGES


def test_tokenizing_is_bounded_on_a_large_window(start, engine):
    engine.window = 2**19
    gateway = start()
    gateway.chat(ASK)
    over = {"messages": [user("a b " * 2**20)]}
    assert "maximum context length is 524288" in refusal(gateway, CHAT, over)
    assert gateway.http.post(COUNT, json=over).json()["input_tokens"] == pytest.approx(2**21, rel=0.01)
    assert "no word's end" in refusal(gateway, CHAT, {"messages": [user(" " * 1_500_000)]})
    assert "maximum context length" in refusal(gateway, CHAT, {"messages": [user("x" * 3_000_000)]})


def test_a_request_waits_for_no_much_larger_one_and_the_smaller_go_first():
    gate, order = threading.Event(), []

    async def run():
        workers = Workers()

        def begin(size, work):
            return asyncio.wrap_future(workers.submit(size, work))

        holding = [begin(size, gate.wait) for size in (LARGE_BYTES, 2 * LARGE_BYTES)]
        waiting = [begin(n * LARGE_BYTES, lambda n=n: order.append(n)) for n in (7, 5, 6, 3)]
        try:
            assert await begin(1000, lambda: "small") == "small" and not order
        finally:
            gate.set()
        await asyncio.gather(*holding, *waiting)

    asyncio.run(run())
    assert order == [7, 3, 5, 6]  # the oldest and the smallest in turn


def test_large_requests_in_flight_leave_room_for_others(start, engine, monkeypatch):
    monkeypatch.setattr(guards, "MOST_BODIES", 1)
    gateway, gate = start(gateway={"max_body_mb": 2}), threading.Event()
    padding = " " * LARGE_BYTES
    engine.say(Script("one", gate=gate))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(gateway.post, ASK, padding=padding)
        eventually(lambda: engine.requests)
        second, small = gateway.post(ASK, padding=padding), gateway.post(ASK)
        gate.set()
    assert [each.status_code for each in (first.result(), second, small)] == [200, 429, 200]
    assert gateway.post(ASK, padding=padding).is_success


def test_stalled_uploads_take_no_place_and_time_out(start, connect):
    gateway = start(gateway={"max_requests": 1, "upload_s": 1})
    stalled = [
        connect(gateway, head(100, path) + b"{") for path in (*HISTORIES, "/v1/feedback", "/api/pause")
    ]
    gateway.chat(ASK)
    for sock in stalled:
        words = last_words(sock)
        assert words.startswith("HTTP/1.1 408") and "gateway.upload_s" in words
    assert not gateway.store.versions.is_paused()


def test_an_upload_that_makes_progress_gets_more_time(start, connect):
    gateway = start(gateway={"upload_s": 1})
    sent = json.dumps({"padding": " " * 2**19, "messages": ASK}).encode()
    slow, stalled = connect(gateway, head(len(sent)) + sent[:-1]), connect(gateway, head(100))
    assert last_words(stalled).startswith("HTTP/1.1 408")
    slow.sendall(sent[-1:])
    assert slow.recv(12) == b"HTTP/1.1 200"


def test_stalled_uploads_give_up_their_memory_to_those_that_come(start, connect, monkeypatch):
    monkeypatch.setattr(guards, "MOST_BODIES", 1)
    gateway = start(gateway={"max_body_mb": 0.01})
    stalled = connect(gateway, head(10_000) + b" " * 9_999)
    gateway.status()
    gateway.chat(ASK, padding=" " * 1000)
    assert "unfinished uploads may hold" in last_words(stalled)


def test_headers_must_arrive_in_time_on_a_new_connection_and_on_a_used_one(shared, connect, monkeypatch):
    monkeypatch.setattr(http_server, "HEADERS_S", 0.3)
    used = connect(shared, b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert used.recv(12) == b"HTTP/1.1 200"
    used.sendall(b"POST /v1")
    for sock in (used, connect(shared, b""), connect(shared, head(1)[:-2])):
        assert "headers did not arrive" in last_words(sock)


def test_headers_have_a_limit(shared):
    assert shared.post(ASK, {"x-padding": "x" * 60_000}).is_success
    assert shared.post(ASK, {"x-padding": "x" * http_server.MAX_HEADER_BYTES}).status_code == 431


def test_idle_connections_make_way_and_a_reply_in_flight_does_not(start, engine, connect, monkeypatch):
    monkeypatch.setattr(http_server, "OPEN_FILES", 4 * 8)
    gateway, gate = start(), threading.Event()
    engine.say(Script("one", gate=gate))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(gateway.post, ASK)
        eventually(lambda: engine.requests)
        idle = [connect(gateway, b"") for _ in range(20)]
        try:
            assert last_words(idle[0]) == ""
            gateway.chat(ASK)
        finally:
            gate.set()
    assert waiting.result().is_success


def test_a_stream_that_nobody_reads_is_ended(connect, monkeypatch):
    monkeypatch.setattr(http_server, "UNREAD_S", 0.1)
    ended = threading.Event()

    async def endless():
        try:
            while True:
                yield bytes(2**20)
                await asyncio.sleep(0)
        finally:
            ended.set()

    sock = http_server.bind(http_server.LOOPBACK, 0)
    server = SimpleNamespace(url=http_server.url_of(sock))
    with in_background(http_server.serve(StreamingResponse(endless()), sock)):
        connect(server, head(0))
        assert ended.wait(30)


def test_old_reasoning_that_the_template_drops_does_not_fill_the_window(shared):
    thought = {"role": "assistant", "content": "r", "reasoning_content": "Hm. " * 5000}
    assert shared.post([user("q"), thought] * 70 + [user("q")]).status_code == 200


def test_the_queued_request_of_a_client_that_has_left_is_dropped(gateway, monkeypatch):
    release, parsed = threading.Event(), []

    def slowly(data):
        parsed.append(release.wait(30))
        return json.loads(data)

    monkeypatch.setattr(app, "parse_body", slowly)
    for _ in range(3):  # of a size that has one thread
        with pytest.raises(httpx.TimeoutException):
            gateway.http.post("/v1/chat/completions", json={"messages": [user("q " * 2**17)]}, timeout=0.5)
    eventually(lambda: gateway.status()["dropped"] == {"disconnected": 2})
    release.set()
    eventually(lambda: sum(gateway.status()["dropped"].values()) == 3)
    assert len(parsed) == 1


def test_a_model_name_has_a_limit(shared):
    assert "model" in shared.post([user("q")], model="m" * 513).json()["error"]["message"]
