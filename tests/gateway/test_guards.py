"""The key, the origin check, and the limits."""

import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import psutil
import pytest

from tests.gateway.harness import user
from tests.support.ports import WEB_PAGE, listening
from tests.support.scripted_engine import Script
from tests.support.waiting import eventually

ASK = [user("q")]
CHAT = "/v1/chat/completions"


def test_the_key_guards_chat_and_not_the_health_check_or_the_model_list(start):
    gateway = start(gateway={"api_key": "sesame"})
    assert gateway.http.get("/v1/models").is_success
    for headers in ({}, {"Authorization": "Bearer sesam"}, {"x-api-key": "sésame".encode()}):
        assert gateway.http.get("/api/status", headers=headers).status_code == 401
        for path in (CHAT, "/v1/responses", "/v1/messages/count_tokens", "/v1/feedback", "/nowhere"):
            assert gateway.http.post(path, json={}, headers=headers).status_code == 401
    with pytest.raises(openai.AuthenticationError):
        gateway.openai().chat.completions.create(model="m", messages=ASK)
    with pytest.raises(anthropic.AuthenticationError):
        gateway.anthropic().messages.create(model="m", messages=ASK, max_tokens=9)

    assert gateway.openai("sesame").chat.completions.create(model="m", messages=ASK).id
    assert gateway.anthropic("sesame").messages.create(model="m", messages=ASK, max_tokens=9).id
    assert gateway.post(ASK, {"Authorization": "bearer sesame", "Host": "box.example"}).is_success


@pytest.mark.parametrize("key", [None, "sesame"])
def test_what_a_stranger_and_a_web_page_get_at_each_port_that_the_gateway_opens(start, engine, key):
    before = listening([psutil.Process()])
    gateway = start(gateway={"api_key": key})
    opened = {
        f"http://{port.host}:{port.number}": port
        for port in listening([psutil.Process()])
        if port not in before
    }
    public = opened.pop(gateway.url)
    [router] = opened.values()
    assert public.is_loopback and router.is_loopback

    for route in [("GET", "/health"), ("GET", "/v1/models"), ("POST", "/v1/completions"), ("POST", "/sleep")]:
        assert router.status(*route) == router.status(*route, WEB_PAGE) == 401
    for route in [("GET", "/api/sessions"), ("GET", "/metrics"), ("POST", "/api/resume")]:
        assert public.status(*route) == (401 if key else 200)
        assert public.status(*route, WEB_PAGE) == (401 if key else 403)
    assert public.status("OPTIONS", CHAT, WEB_PAGE) == (401 if key else 403)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "page.example"},
        {"Host": "localhost.page.example"},
        {"Host": "[broken"},
        {"Origin": "https://page.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
    ],
)
def test_without_a_key_a_foreign_host_or_origin_is_refused(shared, engine, headers):
    assert shared.post(ASK, headers).status_code == 403
    assert shared.http.get("/api/status", headers=headers).status_code == 403
    assert not engine.requests


def test_the_gateways_own_origin_is_served(shared):
    assert shared.post(ASK, {"Origin": shared.url}).is_success
    assert shared.post(ASK, {"Host": "[::1]:8080", "Origin": "http://localhost:8080"}).is_success


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", "invalid_json"),
        (b"[]", "invalid_json"),
        (b'{"a": "\xff"}', "invalid_json"),
        (b'{"temperature": NaN}', "invalid_json"),
        (b'{"a": ' + b"9" * 5000 + b"}", "invalid_json"),
        (b'{"a": ' + b"[" * 64 + b"]" * 64 + b"}", "too_deep"),
        (b"[" * 100_000, "too_deep"),
    ],
    ids=["empty", "list", "not UTF-8", "NaN", "long number", "deep", "very deep"],
)
def test_a_body_that_cannot_be_read_gets_400(shared, body, code):
    answer = shared.http.post(CHAT, content=body)
    assert (answer.status_code, answer.json()["error"]["code"]) == (400, code)


def test_a_prompt_that_cannot_possibly_fit_is_not_tokenized(shared, codec, monkeypatch):
    shared.chat(ASK)
    monkeypatch.setattr(codec, "encode_prompt", None)
    huge = {"messages": [user("word " * 400_000)]}
    assert shared.http.post(CHAT, json=huge).json()["error"]["code"] == "context_length_exceeded"
    assert shared.http.post("/v1/messages/count_tokens", json=huge).json()["input_tokens"] > 400_000


def test_a_wrong_base_url_is_explained(shared):
    answer = shared.http.post("/v1/v1/messages", json={})
    assert (answer.status_code, answer.json()["error"]["type"]) == (404, "not_found_error")
    assert "base URL" in answer.json()["error"]["message"]


def test_the_limits_on_size_and_on_requests_in_flight(start, engine):
    gateway = start(gateway={"max_body_mb": 0.01, "max_requests": 1})
    assert gateway.post([user("x" * 11_000)]).status_code == 413
    assert gateway.http.post(CHAT, content=iter([b" " * 6000] * 2)).status_code == 413

    gate = threading.Event()
    engine.say(Script("one", gate=gate))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(gateway.post, ASK)
        eventually(lambda: engine.requests)
        refused, status = gateway.post(ASK), gateway.status()
        gate.set()
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "5")
    assert status["dropped"] == {"refused": 3}
    assert slow.result().is_success
    assert gateway.post(ASK).is_success


@pytest.mark.parametrize(("use", "status"), [("image", 403), ("script", 403), ("document", 200)])
def test_another_sites_page_may_link_to_the_gateway_and_not_load_from_it(shared, use, status):
    headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": use}
    assert shared.http.get("/ui", headers=headers).status_code == status
