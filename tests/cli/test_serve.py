import json
import re
import signal
import socket
import subprocess
import sys

import pytest

from openclaw.store import Store
from openclaw.store.shard_format import read_shard
from tests.support.loop import cli, free_port, running, started
from tests.support.turns import add_judged
from tests.support.waiting import eventually

KEY = "key-that-stays-private"


def test_capture_serves_judges_seals_and_stops(tmp_path):
    key = {"OPENCLAW_RL_API_KEY": KEY}
    with running("capture", tmp_path, "model.max_context=4096", env=key) as loop:
        assert loop.document() == {"url": f"{loop.url}/v1", "ui_url": None, "data_dir": str(loop.data_dir)}
        messages = [{"role": "user", "content": "Name a colour."}]
        messages += [loop.chat(messages), {"role": "user", "content": "No, a warm one."}]
        loop.chat(messages)
        status = loop.wait_for(lambda status: status["turns"]["waiting"] == 1)
        assert status["running"] == ["engine", "gateway", "scorer"]

        here = f"data_dir={loop.data_dir}"
        assert json.loads(cli("status", "--json", here).stdout)["turns"] == status["turns"]
        assert "Another openclaw-rl is running" in cli("capture", here, f"gateway.port={free_port()}").stderr

        # Told only the data_dir, `connect` finds the port, the window and the need for a key.
        settings = json.loads(cli("connect", "--json", here).stdout)
        assert (settings["url"], settings["context_window"]) == (f"{loop.url}/v1", 4096)
        for command in (
            [sys.executable, "-c", settings["openai"]],
            [sys.executable, "-c", settings["anthropic"]],
            ["sh", "-c", settings["curl"] + " --fail --silent --noproxy '*'"],
        ):
            short = [re.sub(r"(max_tokens\W+)256", r"\g<1>4", part) for part in command]
            subprocess.run(short, env=key | {"PATH": "/usr/bin:/bin:/usr/local/bin"}, check=True, timeout=300)
        assert loop.status()["turns"]["captured"] == 5

        assert loop.processes()
        assert json.loads(cli("stop", "--json", here).stdout)["stopped"]
        assert (loop.process.poll(), loop.processes()) == (0, [])
        assert loop.document()["url"]

    [shard] = loop.data_dir.glob("shards/**/*.arrow")
    assert [row.next_state.text for row in read_shard(shard)] == ["No, a warm one."]
    assert KEY not in loop.report()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL], ids=lambda n: n.name)
def test_a_signal_during_start_up_leaves_nothing(tmp_path, number):
    with started("capture", tmp_path, f"engine.url=http://127.0.0.1:{free_port()}") as loop:
        eventually(lambda: loop.process_of("openclaw.gateway") and loop.process_of("openclaw.scoring"))
        assert loop.stop(number) == (-number if number == signal.SIGKILL else 0)
        eventually(lambda: not loop.processes(), 120)
        assert "Traceback" not in loop.output()


def refusal(command, tmp_path, *overrides, env=None):
    with started(command, tmp_path, *overrides, env=env) as loop:
        assert loop.process.wait(300) == 1
        assert loop.output() == f"error: {loop.document()['error']}\n"
        assert not list(loop.data_dir.glob("logs/*"))
        return loop.document()["error"]


@pytest.mark.parametrize("command", ["up", "capture"])
def test_a_port_in_use_is_one_error_and_nothing_starts(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert refusal(command, tmp_path, f"gateway.port={port}").startswith(f"Port {port} is in use.")


def test_a_data_dir_keeps_to_its_model(tmp_path):
    store = Store(tmp_path / "data")
    store.bind_model("an/earlier-model")
    add_judged(store)
    assert "holds turns or versions of an/earlier-model" in refusal("up", tmp_path)


def test_a_model_that_cannot_be_had_is_one_error(tmp_path):
    error = refusal("up", tmp_path, "model.name=no/such-model", env={"HF_HUB_OFFLINE": "1"})
    assert "no/such-model is not a folder" in error
