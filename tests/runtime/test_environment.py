import os
from pathlib import Path
from typing import get_args

import pytest

from openclaw.config import Config, load_config
from openclaw.config.train import Method
from openclaw.errors import UserError
from openclaw.runtime.environment import _read_hidden, flow_arguments, hide, reveal, stage_environment
from openclaw.runtime.stage_process import encode_config
from openclaw.runtime.stages import LOOP, stages_for


@pytest.fixture
def hand_over(monkeypatch):
    """Makes this the new process that was given those variables."""

    def hand_over(variables):
        _read_hidden.cache_clear()
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    yield hand_over
    _read_hidden.cache_clear()


def environment(store, *overrides):
    return stage_environment(load_config([f"data_dir={store.data_dir}", "model.device=cpu", *overrides]))


def test_stages_are_quiet_and_leave_the_home_alone(store, tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    for name in ("HF_HOME", "XDG_CACHE_HOME", "GOMP_SPINCOUNT", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    found = environment(store)
    assert (Path(found["HOME"]) / "ray_bootstrap_config.yaml").is_file()
    assert Path(found["HOME"]).parent == store.data_dir
    assert not any(home.iterdir())
    assert found["HF_HOME"] == str(home / ".cache" / "huggingface")
    assert found["RAY_USAGE_STATS_ENABLED"] == found["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert found["VLLM_NO_USAGE_STATS"] == found["DO_NOT_TRACK"] == "1"
    assert found["GOMP_SPINCOUNT"] == "20000"


def test_the_users_own_choices_win(store, monkeypatch):
    monkeypatch.setenv("GOMP_SPINCOUNT", "0")
    monkeypatch.setenv("no_proxy", "intranet.example")
    found = environment(store)
    assert found["GOMP_SPINCOUNT"] == "0"
    assert found["no_proxy"] == "intranet.example,127.0.0.1,localhost"


def test_a_tilde_in_a_setting_means_the_users_home():
    config = load_config(["engine.python=~/vllm/bin/python", "gateway.api_key=~/not-a-path"])
    received = Config.model_validate_json(encode_config(config))
    assert received.engine.python == str(Path.home() / "vllm/bin/python")
    assert received.gateway == config.gateway


def test_an_existing_cluster_is_not_held_to_loopback(store, monkeypatch):
    monkeypatch.delenv("GLOO_SOCKET_IFNAME", raising=False)
    assert "GLOO_SOCKET_IFNAME" in environment(store)
    assert "GLOO_SOCKET_IFNAME" not in environment(store, "ray.address=head.example:6379")


@pytest.mark.parametrize(
    "private",
    [
        "gateway.api_key=SECRET",
        "judge={url: 'http://judge.example/v1', api_key: SECRET}",
        "judge.url=http://me:SECRET@judge.example/v1",
        "judge.url=http://judge.example/v1?key=SECRET",
        "engine.args=[--hf-token,SECRET]",
    ],
)
def test_keys_travel_outside_the_flows_parameters(private, hand_over):
    arguments = ["base", private, "train.lr=0.001", "engine.api_key=other"]
    shown, variables = hide(arguments)
    assert "SECRET" not in str(shown)
    assert shown[::2] == arguments[::2]
    hand_over(variables)
    assert reveal(shown) == reveal(shown) == arguments
    assert not variables.keys() & os.environ.keys()


def test_a_run_with_edited_arguments_gets_the_right_key_in_the_right_directory(
    hand_over, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shown, variables = hide(["judge.api_key=judge's", "gateway.api_key=gateway's"])
    monkeypatch.chdir("/")
    hand_over(variables)
    config = load_config(
        flow_arguments([shown[1], "data_dir=here"], {"gateway.port": 1234, "data_dir": None})
    )
    assert (config.gateway.api_key.get_secret_value(), config.gateway.port) == ("gateway's", 1234)
    assert config.data_dir == tmp_path / "here"
    with pytest.raises(UserError, match=r"engine\.api_key is known only to"):
        reveal(["engine.api_key=(hidden)"])


@pytest.mark.parametrize("method", get_args(Method))
def test_a_flows_method_brings_its_defaults_unless_the_arguments_set_them(method):
    def train(*arguments):
        return load_config(flow_arguments(arguments, {"train.method": method})).train

    assert train() == train("train.method=rl") == load_config([method]).train
    assert (train("train.lr=0.123").method, train("train.lr=0.123").lr) == (method, 0.123)


def test_only_the_engines_that_we_launch_are_stages():
    external = load_config(["engine.url=http://engine.example"])
    assert stages_for(external, LOOP) == ["gateway", "scorer", "trainer"]
    launched = load_config(["judge.launch=true", "judge.model=j", "teacher.launch=true", "teacher.model=t"])
    assert stages_for(launched, ["engine", "gateway", "scorer"]) == [
        "engine",
        "judge-engine",
        "gateway",
        "scorer",
    ]
    assert "teacher-engine" in stages_for(launched, LOOP)
