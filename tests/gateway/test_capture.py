"""What is stored of a turn, and what is counted when there is none."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from openclaw.records import BASE, UNJUDGED, Sampling, Source, Verdict
from tests.gateway.harness import TOOLS, assistant, call_text, running, user
from tests.support.scripted_engine import Script, logprob_at
from tests.support.waiting import eventually

HELLO = [user("Hello")]
SESSION = {"X-Session-Id": "s"}
DONE = {"X-Session-Done": "1"}


def frames(response):
    lines = [line.removeprefix("data: ") for line in response.text.splitlines() if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]


def test_ids_are_stored_as_the_engine_gave_them(gateway, engine, codec):
    ids = engine.encode("he") + engine.encode("llo") + [codec.stop_ids[0]]
    assert ids[:2] != engine.encode("hello")
    engine.say(Script(ids=ids))
    answer = gateway.post(HELLO).json()

    turn = gateway.turn(answer["id"])
    assert answer["choices"][0]["message"]["content"] == turn.reply["content"] == "hello"
    assert turn.response_ids == ids
    assert turn.response_logprobs == [logprob_at(n) for n in range(len(ids))]
    assert turn.prompt_ids == engine.requests[-1]["prompt"] == codec.encode_prompt(HELLO)
    assert answer["usage"]["prompt_tokens"] == len(turn.prompt_ids)
    assert answer["usage"]["completion_tokens"] == len(ids)
    assert (turn.request, turn.request_index, turn.tokenizer) == ("Hello", 0, codec.fingerprint)


def test_a_streamed_tool_call_loses_no_ids(gateway, engine):
    engine.say(call_text("a.txt"))
    sent = frames(gateway.post(HELLO, tools=TOOLS, stream=True, stream_options={"include_usage": True}))

    turn = gateway.turn(sent[0]["id"])
    assert turn.response_ids[:-1] == engine.encode(call_text("a.txt"))
    assert sent[-1]["usage"]["completion_tokens"] == len(turn.response_ids) == len(turn.response_logprobs)


def test_a_split_character_streams_whole(gateway, engine):
    assert len(engine.encode("🦞")) > 1
    engine.say("🦞\u2028!")
    pieces = [
        frame["choices"][0]["delta"].get("content") for frame in frames(gateway.post(HELLO, stream=True))
    ]
    assert "".join(filter(None, pieces)) == "🦞\u2028!"


def test_a_reply_cut_at_its_limit_is_whole_and_gets_no_end_token(gateway, engine):
    turn = gateway.turn(gateway.chat(HELLO, "one two three four", max_tokens=2))
    assert (turn.response_ids, turn.finish_reason) == (engine.encode("one two"), "length")
    gateway.http.post("/v1/feedback", json={"id": turn.turn_id, "score": 1})
    eventually(lambda: gateway.status()["turns"]["ready"] == 1)


def test_the_settings_in_force_are_sent_and_stored(gateway, engine):
    turn = gateway.turn(
        gateway.chat(HELLO, max_tokens=9, temperature=0, top_p=0.5, top_k=-1, seed=7, stop="X")
    )
    assert turn.sampling == Sampling(9, temperature=0, top_p=0.5, top_k=0, seed=7, stop=("X",))
    assert engine.requests[-1].items() >= {"temperature": 0, "top_p": 0.5, "top_k": 0, "seed": 7}.items()

    turn = gateway.turn(gateway.chat(HELLO, max_completion_tokens=10**9, top_p=0))
    assert turn.sampling == Sampling(engine.window - len(turn.prompt_ids), temperature=0.7, top_k=1)


@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_generation_leaves_a_reason_and_no_turn(gateway, engine, stream):
    for fault in ("refuse", "abort", "break_off", "misalign"):
        engine.answer = lambda _, fault=fault: Script("one two three", fault=fault, at=2)
        response = gateway.post(HELLO, stream=stream)
        if stream and fault != "refuse":
            assert "error" in frames(response)[-1]
            assert "[DONE]" not in response.text
        else:
            assert response.status_code == 502
    status = gateway.status()
    assert status["dropped"] == {"engine_error": 1, "aborted": 2, "misaligned": 1}
    assert status["turns"]["captured"] == 0
    assert gateway.chat(HELLO)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_ends_the_generation(gateway, engine, stream):
    engine.say(Script("one two three", gate=threading.Event(), at=1))
    body = json.dumps({"messages": HELLO, "stream": stream}).encode()
    url = httpx.URL(gateway.url)
    with socket.create_connection((url.host, url.port)) as client:
        client.sendall(
            b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b"
            % (len(body), body)
        )
        eventually(lambda: engine.requests and engine.generating)
    eventually(lambda: not engine.generating)
    eventually(lambda: gateway.status()["dropped"] == {"disconnected": 1})
    assert gateway.status()["turns"]["captured"] == 0


def test_text_streams_before_the_reply_ends(gateway, engine):
    gate = threading.Event()
    engine.say(Script("one two", gate=gate, at=1))
    with gateway.openai().chat.completions.create(model="m", messages=HELLO, stream=True) as chunks:
        assert next(text for chunk in chunks if (text := chunk.choices[0].delta.content)) == "one"
        gate.set()


def test_model_names_choose_the_version_and_the_turn_type(gateway, engine, tiny_model):
    old, new = gateway.publish(), gateway.publish()
    expected = {
        "openclaw-rl": new,
        "gpt-9": new,
        "openclaw-rl-side": new,
        "openclaw-rl@base": BASE,
        f"openclaw-rl@{old}": old,
    }
    for name, version in expected.items():
        response = gateway.post(HELLO, model=name)
        assert (response.headers["x-openclaw-version"], response.json()["model"]) == (version, name)
        assert engine.requests[-1]["model"] == (str(tiny_model) if version == BASE else version)
    assert gateway.post(HELLO, model="openclaw-rl@v9").status_code == 404
    status = gateway.status()
    assert (status["turns"]["captured"], status["dropped"]) == (2, {"side_turn": 3, "refused": 1})


def test_one_reply_comes_from_one_version(gateway, engine):
    old, gate = gateway.publish(), threading.Event()
    engine.say(Script("one two", gate=gate, at=1))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(gateway.post, HELLO)
        eventually(lambda: engine.requests)
        new = gateway.publish()
        assert gateway.turn(gateway.chat(HELLO)).policy_version == new
        gate.set()
    assert gateway.turn(slow.result().json()["id"]).policy_version == old


def test_session_done_leaves_its_turn_unjudged_and_still_carries_feedback(gateway):
    first = gateway.chat(HELLO, "Hi.", SESSION)
    last = gateway.chat([*HELLO, assistant("Hi."), user("Thanks")], "Bye.", SESSION | DONE)
    assert gateway.feedback() == {first: "Thanks"}
    judged = gateway.sealed(last)
    assert (judged.verdict, judged.next_state) == (UNJUDGED, None)
    assert (judged.turn.turn_index, judged.turn.parent_id) == (1, first)


def test_a_side_turn_can_close_a_session_but_is_no_feedback(gateway):
    first = gateway.chat(HELLO, "Hi.", session_id="s")
    gateway.chat(
        [*HELLO, assistant("Hi."), user("Wrong")], session_id="s", turn_type="side", session_done=True
    )
    assert gateway.sealed(first).verdict == UNJUDGED
    assert gateway.status()["turns"]["captured"] == 1


def test_a_header_wins_over_the_body(gateway):
    headers = SESSION | {"X-Turn-Type": "Main", "X-Session-Done": "no"}
    turn = gateway.turn(
        gateway.chat(HELLO, "Hi.", headers, session_id="t", turn_type="side", session_done="yes")
    )
    assert turn.session_id == "s"
    assert gateway.status()["turns"]["waiting"] == 1


def test_an_idle_session_expires_into_a_shard(start):
    gateway = start(session={"idle_s": 0.05})
    turn_id = gateway.chat(HELLO)
    eventually(lambda: gateway.status()["turns"]["excluded"] == {"unjudged": 1})
    assert gateway.store.reader.judged([turn_id])[0].verdict == UNJUDGED


def test_a_pending_turn_survives_a_restart(configure, engine):
    with running(configure(), engine) as gateway:
        first = gateway.chat(HELLO, "Hi.")
    with running(configure(), engine) as gateway:
        gateway.chat([*HELLO, assistant("Hi."), user("Louder")])
        assert gateway.feedback() == {first: "Louder"}


def test_feedback_counts_even_if_its_own_request_fails(gateway, engine):
    failed, overflowed = gateway.chat([user("A")], "a"), gateway.chat([user("B")], "b")
    engine.answer = lambda _: Script(fault="refuse")
    assert gateway.post([user("A"), assistant("a"), user("No")]).status_code == 502
    assert gateway.post([user("B"), assistant("b"), user("no " * engine.window)]).status_code == 400
    assert gateway.feedback().keys() == {failed, overflowed}


def test_feedback_counts_even_if_its_prompt_cannot_be_encoded(gateway):
    first = gateway.chat(HELLO, "Hi.")
    refused = gateway.post([*HELLO, assistant("Hi."), user("No")], chat_template_kwargs={"messages": []})
    assert refused.json()["error"]["code"] == "invalid_prompt"
    assert (gateway.feedback(), gateway.status()["dropped"]) == ({first: "No"}, {"refused": 1})


def test_a_malformed_call_reaches_the_client_as_text_and_counts_against_the_turn(gateway, engine):
    broken = '<tool_call>\n{"name": "read", "arguments": {oops}}\n</tool_call>'
    engine.say(broken)
    answer = gateway.post(HELLO, tools=TOOLS).json()
    assert answer["choices"][0]["message"]["content"] == broken
    gateway.chat([*HELLO, assistant(broken), user("Huh?")], tools=TOOLS)
    judged = gateway.sealed(answer["id"])
    assert (judged.verdict, judged.next_state.text) == (Verdict(-1, source=Source.PARSER), "Huh?")

    assert gateway.sealed(gateway.chat(HELLO, broken, DONE, tools=TOOLS)).verdict.source is Source.PARSER
    cut = gateway.chat(HELLO, call_text("a.txt"), DONE, tools=TOOLS, max_tokens=8)
    assert gateway.sealed(cut).verdict == UNJUDGED


def test_a_one_token_cap_is_warned_of_and_never_trained_on(gateway):
    turn_id = gateway.chat(HELLO, max_completion_tokens=1)
    gateway.http.post("/v1/feedback", json={"id": turn_id, "score": 1})
    eventually(lambda: gateway.status()["turns"]["excluded"] == {"no_room": 1})
    assert "no_room" in gateway.status()["alerts"]
    gateway.chat(HELLO)
    assert gateway.status()["alerts"] == {}


def test_the_ledger_learns_the_window_and_of_prompts_too_long_to_train_on(start, engine):
    gateway = start(train={"method": "rl", "max_tokens": 100})
    eventually(lambda: gateway.store.health.note("max_context") == engine.window)
    gateway.chat([user("word " * 100)])
    assert "train.max_tokens is 100" in eventually(gateway.store.health.alerts)["long_prompts"]


def test_half_a_surrogate_pair_and_a_nul_lose_no_turn(gateway, engine):
    engine.say(call_text("a.txt"))
    answer = gateway.post(HELLO, SESSION, tools=TOOLS).json()
    history = [*HELLO, answer["choices"][0]["message"], {"role": "tool", "content": "cut \ud83d\x00"}]
    body = json.dumps({"messages": history, "tools": TOOLS})
    second = gateway.http.post("/v1/chat/completions", content=body, headers=SESSION | DONE).json()
    assert gateway.feedback() == {answer["id"]: "cut \ufffd\x00"}
    assert gateway.sealed(second["id"]).turn.messages[-1]["content"] == "cut \ufffd\x00"
