"""The gateway as its own process, on the built-in engine."""

import subprocess
import sys

import httpx
import pytest

from openclaw.engine.http_server import LOOPBACK, bind
from openclaw.errors import UserError
from openclaw.runtime.stage_process import encode_config
from openclaw.store import Store
from tests.engine.reference import reply_logprobs
from tests.gateway.harness import Gateway, assistant, gateway_config, running, user
from tests.support.engines import builtin_engine
from tests.support.waiting import eventually


def test_the_stage_captures_exactly_what_a_real_engine_sampled(tmp_path, tiny_model, codec):
    imports = tmp_path / "imports.log"
    command = [sys.executable, "-P", "-X", "importtime", "-m", "openclaw.gateway"]
    with builtin_engine(tiny_model) as engine_url, imports.open("wb") as log:
        config = gateway_config(tmp_path / "data", tiny_model, engine_url)
        store = Store(config.data_dir)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as process:
            process.stdin.write(encode_config(config))
            process.stdin.flush()
            url = eventually(lambda: store.processes.find("gateway")).url
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
                gateway = Gateway(url, http, store, None)
                first = gateway.post([user("Hello")], max_tokens=24, seed=1).json()
                text = first["choices"][0]["message"]["content"]
                chunks = gateway.openai().chat.completions.create(
                    model="m",
                    messages=[user("Hello"), assistant(text), user("What?")],
                    max_tokens=24,
                    seed=2,
                    stream=True,
                    extra_body={"session_done": True},
                )
                streamed = [(chunk.id, chunk.choices[0].delta.content or "") for chunk in chunks]

    assert process.returncode == 0
    assert store.processes.find("gateway") is None
    assert store.turns.counts().excluded == {"unjudged": 1}  # sealed on the way out
    assert gateway.feedback() == {first["id"]: "What?"}
    imported = {line.split("|")[-1].strip() for line in imports.read_text().splitlines()}
    assert "fastapi" in imported
    assert not imported & {"torch", "transformers", "prefect"}

    for turn_id, received in ((first["id"], text), (streamed[0][0], "".join(piece for _, piece in streamed))):
        turn = gateway.turn(turn_id)
        expected = reply_logprobs(tiny_model, turn.prompt_ids, turn.response_ids)
        assert len(expected) == 24
        assert turn.response_logprobs == pytest.approx(expected, abs=1e-3)
        assert codec.decode(turn.response_ids) == received


def test_a_port_in_use_is_one_clear_error(configure):
    with bind(LOOPBACK, 0) as taken:
        config = configure(gateway={"port": taken.getsockname()[1]})
        with pytest.raises(UserError, match="in use"), running(config):
            pass
