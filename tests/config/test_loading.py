import json
from operator import attrgetter
from pathlib import Path

import pytest
import yaml
from pydantic import SecretStr, ValidationError

from openclaw.bundle import CONFIGS, ROOT
from openclaw.cli.common import find_data_dir
from openclaw.config import Config, ConfigError, load_config
from openclaw.config.loading import KEY_VARIABLES, read_config, settings
from openclaw.config.reference import reference
from openclaw.errors import UserError
from openclaw.runtime.stage_process import encode_config
from openclaw.text.client_rules import ClientRules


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
        ("train.lr=nan", ["train.lr", "finite"]),
        ("train.lr=[", ["train.lr"]),
        ("train.lr=${nope}", ["train.lr"]),
        ("model=granite", ["model.name"]),
        ("gateway.host=0.0.0.0", ["gateway.api_key"]),
        ("engine.kind=external", ["engine.url"]),
        ("engine.url=http://127.0.0.1:1/v1", ["engine.url", "/v1"]),
        ("judge.url=localhost:8000", ["judge.url", "http://"]),
        ("judge.url=http://$HOST:8000", ["judge.url", "http://"]),
        ("~no-such-user/mine.yaml", ["not a file"]),
        ("[=1", ["Unknown setting ["]),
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
        "train:\n\xa0\xa0passes:\xa05\n\xa0\xa0lora:\n".encode(),
        b"train:\n  <<: {passes: 4, seed: 1}\n  passes: 5\n",
        b"---\ntrain:\n  passes: '5'\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "mine.yaml").write_bytes(content)
    assert load_config([str(tmp_path / "mine.yaml")]).train.passes == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("train:\n\tlr: 1", "line 2"),
        ("- a", "key: value"),
        ("data_dir: a\n---\ndata_dir: b", "key: value"),
        ("data_dir: a\ndata_dir: b", "line 2: duplicate key data_dir"),
        ("train.lr: 1\ntrain:\n  lr: 2", "duplicate key train.lr"),
        ("engine.args: &a [*a]", "recursive"),
        ("gateway.api_key: &SECRET", "single quotes"),
        ("gateway.api_key: *SECRET", "single quotes"),
        ("gateway.api_key: !SECRET", "single quotes"),
        ("gateway.api_key: $SECRET", "oc.env"),
        ("gateway.api_key: a${SECRET}", "oc.env"),
        ("gateway.api_key: a${SECRET", "oc.env"),
        ("gateway.api_key: [SECRET]", "gateway.api_key"),
    ],
)
def test_a_broken_file_names_the_cause(tmp_path, content, cause):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(ConfigError, match=cause) as error:
        load_config([str(tmp_path / "mine.yaml")])
    assert "SECRET" not in str(error.value)


@pytest.fixture(params=["file", "command line"])
def read(request, tmp_path, monkeypatch):
    """The value that a setting has after it was written in one of the two ways."""
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("ODD", "/a,${b}")
    monkeypatch.delenv("UNSET", raising=False)

    def read(key, written):
        (file := tmp_path / "mine.yaml").write_text(f"{key}: {written}\n")
        value = attrgetter(key)(read_config([str(file) if request.param == "file" else f"{key}={written}"]))
        return value.get_secret_value() if isinstance(value, SecretStr) else value

    return read


@pytest.mark.parametrize(
    "written", ["0123456", "1e5432", "12:30", "1.10", "0x1F", "1_000", "no", "2026-03-01"]
)
def test_text_is_read_as_written(read, written):
    assert read("gateway.api_key", written) == read("eval.version", written) == written
    assert read("replay.sessions", written) == read("replay.sessions", f"[{written}]") == (written,)
    assert read("data_dir", written).name == written


@pytest.mark.parametrize(
    ("key", "written", "value"),
    [
        ("retention.turn_days", "030", 30),
        ("retention.versions", "010", 10),
        ("train.max_tokens", "1e4", 10000),
        ("retention.versions", "1e10", 10**10),
        ("train.lr", "1e-5", 1e-5),
        ("eval.seeds", "-3, 1e2", (-3, 100)),
        ("eval.seeds", "[010, 8]", (10, 8)),
        ("gate.enabled", "off", False),
        ("engine.sleep", "yes", True),
        ("retention.turn_days", "null", None),
        ("retention.turn_days", "~", None),
        ("gateway.api_key", "", None),
        ("eval.version", "null", None),
        ("eval.version", "'null'", "null"),
        ("observe.experiment", "null", "null"),
        ("replay.sessions", "null", ()),
        ("replay.sessions", "[null, a]", ("null", "a")),
        ("replay.sessions", "$HOME", ("$HOME",)),
        ("retention.versions", "${gateway.port}", 30000),
        ("data_dir", "$HOME/claw", Path("/home/me/claw")),
        ("data_dir", "${HOME}/claw", Path("/home/me/claw")),
        ("data_dir", "${oc.env:HOME}/claw", Path("/home/me/claw")),
        ("data_dir", r"/mnt/c$/a\$b", Path("/mnt/c$/a$b")),
        ("model.chat_template", "${data_dir}/a.jinja", Path("openclaw-data/a.jinja")),
        ("model.name", "$HOME/model", "/home/me/model"),
        ("engine.python", "${HOME}/python", "/home/me/python"),
        ("replay.shards", "$HOME/a,~/b", (Path("/home/me/a"), Path("/home/me/b"))),
        ("replay.shards", "$ODD/c", (Path("/a,${b}/c"),)),
        ("session.client_profiles", "[$HOME/a.yaml]", (Path("/home/me/a.yaml"),)),
    ],
)
def test_a_value_is_read_by_its_type(read, key, written, value):
    assert read(key, written) == value


@pytest.mark.parametrize(
    ("key", "written"),
    [
        *(("retention.turn_days", each) for each in ("yes", "on", "12:30", "0x10", ".inf", "1e5432", "[1]")),
        *(
            ("data_dir", each)
            for each in ("$UNSET/a", "${EMPTY}/a", "~no-such-user/a", "null", "~", "", "''")
        ),
        *(("data_dir", each) for each in ("${oc.env:EMPTY}/a", "$(pwd)/a", "'%APPDATA%/a'", "???")),
        *(("eval.seeds", each) for each in ("0-3", "[00-3]", "5,0-3")),
        ("train.seed", "0-3"),
        ("model.name", "~"),
        ("train.gpus", "[yes]"),
        ("gate.enabled", "2"),
        ("gateway.api_key", "[alice,bob]"),
        ("gateway.api_key", "{alice: bob}"),
        ("model.name", "[a,b]"),
    ],
)
def test_a_value_that_its_type_cannot_take_is_refused(read, key, written):
    with pytest.raises(ConfigError, match=key):
        read(key, written)


def test_no_number_takes_a_yes():
    numbers = [key for key, field in settings() if type(field.default) in (int, float)]
    with pytest.raises(ConfigError) as error:
        read_config([f"{key}=yes" for key in numbers])
    assert numbers and all(f"Bad value for {key}:" in str(error.value) for key in numbers)


def test_an_override_is_yaml_only_in_brackets_or_quotes():
    assert read_config(["data_dir=/notes #1: old"]).data_dir == Path("/notes #1: old")
    assert read_config(["ray.address=[::1]:6379"]).ray.address == "[::1]:6379"
    assert read_config(["train={passes: 010}"]).train.passes == 10
    sessions = ["007", "null", "a, b", 'é "c"']  # as a flow passes its typed parameters on
    assert list(read_config([f"replay.sessions={json.dumps(sessions)}"]).replay.sessions) == sessions
    with pytest.raises(ConfigError, match="Leave it empty"):
        read_config(["gateway.api_key=null"])


@pytest.mark.parametrize(
    "written", ["0123", "1.10", "no", "null", "NULL", "~", "~/", "~/null", "~nobody-here"]
)
def test_the_quick_way_to_data_dir_agrees_with_the_loader(written):
    def outcome(find):
        try:
            return find([f"data_dir={written}"])
        except ConfigError as error:
            return str(error)

    assert outcome(find_data_dir) == outcome(lambda arguments: read_config(arguments).data_dir)


def test_a_client_profile_is_read_as_written(tmp_path):
    (file := tmp_path / "client.yaml").write_bytes("silent_reply: [NO, 0123, null, Terminé]".encode("cp1252"))
    patterns = ClientRules.load([file]).silent_reply[-4:]
    assert [each.pattern for each in patterns] == ["NO", "0123", "null", "Terminé"]
    for broken in ("side_user: [a]\nside_user: [b]", "side_user:\n  - #title", 'side_user: ["\\btitle"]'):
        file.write_text(broken)
        with pytest.raises(UserError, match="side_user"):
            ClientRules.load([file])


def test_configuration_is_read_only():
    config = load_config(["engine.url=http://127.0.0.1:1,http://127.0.0.1:2"])
    with pytest.raises(ValidationError):
        config.train.lora.rank = 1
    assert config.engine.url == ("http://127.0.0.1:1", "http://127.0.0.1:2")
    assert hash(config)  # so nothing inside it is mutable


@pytest.mark.parametrize("key", ["007", "true", "a${b}c", r"a\${b", "$HOME", "x: [y"])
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


def test_spaces_around_a_key_do_not_lock_every_client_out(monkeypatch):
    monkeypatch.setenv("OPENCLAW_RL_API_KEY", " two words ")
    assert load_config([]).gateway.api_key.get_secret_value() == "two words"
