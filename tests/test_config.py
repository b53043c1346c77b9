import pytest
import yaml
from pydantic import ValidationError

from openclaw.bundle import CONFIGS, ROOT
from openclaw.config import Config, ConfigError, load_config
from openclaw.config.hardware import CPU_MODEL, CUDA_MODEL, Gpu, settle
from openclaw.config.loading import KEY_VARIABLES
from openclaw.config.reference import reference
from openclaw.stage import encode_config

AMPERE = Gpu("RTX 3090", 24, 8.6)


@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIGS.rglob("*.yaml")))
def test_every_shipped_config_loads(name):
    config = load_config([name])
    assert "auto" not in (config.model.name, config.model.dtype, config.engine.kind, config.judge.kind)
    if (CONFIGS / "methods" / f"{name}.yaml").exists():
        assert config.train.method == name


def test_base_yaml_only_spells_out_defaults():
    assert Config.model_validate(yaml.safe_load((CONFIGS / "base.yaml").read_text())) == Config()


def test_naming_the_default_method_changes_nothing():
    assert load_config([Config().train.method]) == load_config([])


def test_the_reference_is_current():
    assert (ROOT / "docs/configuration.md").read_text() == reference(), "run `make docs`"


def test_later_layers_win(tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text("train:\n  lr: 2e-5\n  passes: 3\n")
    train = load_config(["train.passes=4", "rl", str(mine)]).train
    assert (train.method, train.lr, train.passes) == ("rl", 2e-5, 4)


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("train.batchsize=2", ["train.batchsize", "Did you mean train.batch_size?"]),
        ("trian.lr=1", ["trian.lr", "Did you mean train.lr?"]),
        ("port=1", ["Did you mean gateway.port?"]),
        ("train.method=distil", ["train.method", "Did you mean distill?"]),
        ("train.batch_size=0", ["train.batch_size", "greater than or equal to 1"]),
        ("train.lr=.nan", ["train.lr", "finite"]),
        ("train.lr=[", ["train.lr"]),
        ("train.lr=${nope}", ["train.lr"]),
        ("model=granite", ["model.name"]),
        ("gateway.host=0.0.0.0", ["gateway.api_key"]),
        ("engine.kind=external", ["engine.url"]),
        ("engine.url=http://127.0.0.1:1/v1", ["engine.url", "/v1"]),
        ("judge.url=localhost:8000", ["judge.url", "http://"]),
        ("single_gpu", ["Did you mean single-gpu?"]),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(argument, words):
    with pytest.raises(ConfigError) as error:
        load_config([argument])
    assert all(word in str(error.value) for word in words), error.value


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbftrain:\r\n  passes: 5\r\n",
        "train:\n  passes: 5\n".encode("utf-16"),
        b"train.passes: 5\njudge:\n",
        b"---\ntrain:\n  passes: '5'\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "mine.yaml").write_bytes(content)
    assert load_config([str(tmp_path / "mine.yaml")]).train.passes == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [("train:\n\tlr: 1", "line 2"), ("- a", "key: value"), ("data_dir: a\ndata_dir: b", "duplicate key")],
)
def test_a_broken_file_names_the_cause(tmp_path, content, cause):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(ConfigError, match=cause):
        load_config([str(tmp_path / "mine.yaml")])


def test_configuration_is_read_only():
    config = load_config(["engine.url=http://127.0.0.1:1,http://127.0.0.1:2"])
    with pytest.raises(ValidationError):
        config.train.lora.rank = 1
    assert config.engine.url == ("http://127.0.0.1:1", "http://127.0.0.1:2")
    assert hash(config)  # so nothing inside it is mutable


@pytest.mark.parametrize("key", ["007", "true", "a${b}c", "x: [y"])
def test_a_key_is_kept_as_typed_and_never_shown(monkeypatch, key):
    monkeypatch.setenv("OPENCLAW_RL_API_KEY", key)
    config = load_config(["gateway.host=0.0.0.0"])
    assert config.gateway.api_key.get_secret_value() == key
    assert key not in repr(config.gateway.api_key)
    assert Config.model_validate_json(encode_config(config)) == config


@pytest.mark.parametrize("variable", KEY_VARIABLES.values())
def test_a_key_that_no_header_could_carry_is_refused(monkeypatch, variable):
    monkeypatch.setenv(variable, "two\nlines")
    with pytest.raises(ConfigError, match="line break"):
        load_config([])


def test_auto_follows_the_hardware():
    laptop = settle(Config(), [])
    assert (laptop.model.name, laptop.model.dtype, laptop.engine.kind) == (CPU_MODEL, "float32", "builtin")
    assert (laptop.judge.kind, laptop.engine.sleep) == ("label", False)

    with_vllm = Config.model_validate({"engine": {"python": "python"}})
    card = settle(with_vllm, [AMPERE])
    assert (card.model.name, card.model.dtype, card.engine.kind) == (CUDA_MODEL, "bfloat16", "vllm")
    assert (card.judge.kind, card.engine.sleep) == ("reasoning", True)
    assert settle(with_vllm, [Gpu("T4", 16, 7.5)]).model.dtype == "float32"

    apart = Config.model_validate({"engine": {"python": "python"}, "train": {"gpus": [1]}})
    assert laptop.train.eager and not card.train.eager
    assert settle(apart, [AMPERE, AMPERE]).engine.sleep is False
