import json
import subprocess
import tomllib

import pytest
import yaml

from openclaw.cli.client_settings import CLIENTS
from tests.support.loop import free_port


@pytest.fixture
def connect(run, tiny_model):
    return lambda *arguments: run("connect", f"model.name={tiny_model}", "model.device=cpu", *arguments)


def test_openclaw_gets_the_true_window_the_session_flag_and_the_side_model(connect, tmp_path):
    settings = connect("--json", "gateway.port=31234", "model.max_context=1000000").json()["openclaw"]
    provider = settings["models"]["providers"]["rl"]
    assert provider["baseUrl"] == "http://127.0.0.1:31234/v1"
    assert [model["id"] for model in provider["models"]] == ["openclaw-rl", "openclaw-rl-side"]
    assert {model["contextWindow"] for model in provider["models"]} == {32768}
    assert provider["models"][0]["compat"] == {"sendSessionAffinityHeaders": True}
    defaults = settings["agents"]["defaults"]
    side_calls = (defaults["heartbeat"], defaults["compaction"], defaults["compaction"]["memoryFlush"])
    assert {call["model"] for call in side_calls} == {"rl/openclaw-rl-side"}
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("overrides", "small"),
    [
        ("model.device=cpu", True),
        ("model.device=cuda", False),
        ("model.device=cuda model.max_context=8192", True),
        ("model.device=cuda train.method=rl", True),
        ("model.device=cuda train.method=rl train.max_tokens=20000", False),
    ],
)
def test_the_prompt_is_made_small_where_the_full_one_is_too_long(connect, overrides, small):
    settings = connect("--json", *overrides.split()).json()["openclaw"]
    assert settings.get("tools") == ({"allow": ["read", "write"], "toolSearch": False} if small else None)


def test_a_key_is_named_and_never_printed(connect):
    open_host = ("gateway.host=0.0.0.0", "gateway.api_key=key-that-stays-private")
    text, document = connect(*open_host).out, connect("--json", *open_host).json()
    assert "key-that-stays-private" not in text + str(document)
    assert document["openclaw"]["models"]["providers"]["rl"]["apiKey"] == "${OPENCLAW_RL_API_KEY}"
    assert json.dumps(document["openclaw"], indent=2) in text
    for client in ("openai", "anthropic", "curl"):
        assert "OPENCLAW_RL_API_KEY" in document[client]
        assert "http://127.0.0.1:" in document[client]
        assert document[client] in text


READERS = {"toml": tomllib.loads, "json": json.loads, "yaml": yaml.safe_load}


def settings_in(document):
    return [READERS[path.rpartition(".")[2]](text) for path, text in document["files"].items()]


@pytest.mark.parametrize("name", CLIENTS)
def test_each_client_gets_settings_that_parse_with_the_url_and_without_the_key(connect, name):
    arguments = (name, "gateway.port=31234", "gateway.api_key=key-that-stays-private")
    text, document = connect(*arguments).out, connect("--json", *arguments).json()
    settings = str([settings_in(document), document["environment"], document["form"]])
    assert all(each in settings for each in ("http://127.0.0.1:31234", "openclaw-rl", "OPENCLAW_RL_API_KEY"))
    assert all(content in text for content in document["files"].values())
    assert "key-that-stays-private" not in text + str(document)


def test_claude_codes_settings_run_in_a_shell_as_printed(connect):
    text = connect("Claude Code", "model.max_context=20000", "gateway.api_key=key-that-stays-private").out
    shell = f"OPENCLAW_RL_API_KEY=given\nclaude() {{ env; }}\n{text}"
    seen = subprocess.run(
        ["sh", "-ec", shell], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert {"ANTHROPIC_AUTH_TOKEN=given", "CLAUDE_CODE_MAX_CONTEXT_TOKENS=20000"} <= set(seen)


def test_hermes_is_given_its_minimum_and_the_person_the_true_window(connect):
    document = connect("hermes", "--json").json()
    (settings,) = settings_in(document)
    assert (
        settings["model"]["context_length"] == settings["auxiliary"]["compression"]["context_length"] == 64000
    )
    assert document["context_window"] == 32768
    assert "the model has 32,768" in connect("hermes").out


def test_an_unknown_client_gets_the_list_of_names(connect):
    result = connect("cursor")
    assert (result.code, "claude-code" in result.err) == (1, True)


def test_the_window_of_an_external_engine_is_never_guessed(connect):
    result = connect(f"engine.url=http://127.0.0.1:{free_port()}")
    assert (result.code, result.out) == (1, "")
    assert "Only the engine knows its context window" in result.err
