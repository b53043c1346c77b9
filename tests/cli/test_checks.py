import socket

import pytest

from openclaw.records import Exclusion
from openclaw.store.people import People
from tests.support.engines import builtin_engine
from tests.support.loop import free_port
from tests.support.turns import add_judged


@pytest.fixture
def doctor(run, tiny_model):
    """Returns the messages of each level, by check."""

    def doctor(*overrides):
        usual = (f"model.name={tiny_model}", "model.device=cpu", f"gateway.port={free_port()}")
        result = run("doctor", "--json", *usual, *overrides)
        found = {"ok": {}, "warn": {}, "fail": {}}
        for check in result.json()["checks"]:
            found[check["level"]][check["name"]] = check["message"]
        assert (result.code, result.json()["ok"]) == ((1, False) if found["fail"] else (0, True))
        return found

    return doctor


@pytest.fixture(scope="module")
def engine_url(tiny_model):
    with builtin_engine(tiny_model) as url:
        yield url


def test_a_sound_set_up_passes_and_is_left_as_it_was(doctor, tmp_path):
    found = doctor()
    assert found["fail"] == {}
    assert "calls tools" in found["ok"]["model"]
    assert found["ok"]["memory"].startswith("An estimate")
    assert not any(tmp_path.iterdir())


def test_each_failure_names_the_setting_to_fix(doctor, tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{closed.getsockname()[1]}"
        wrong = {
            "port": ("gateway.port", taken.getsockname()[1]),
            "data_dir": ("data_dir", tmp_path / "file" / "data"),
            "hardware": ("engine.gpus", 99),
            "engine": ("engine.url", f"http://{nobody}"),
            "judge": ("judge.url", f"http://{nobody}/v1"),
            "teacher": ("teacher.url", f"http://me:password@{nobody}"),
            "ray": ("ray.address", nobody),
        }
        failures = doctor(*(f"{key}={value}" for key, value in wrong.values()))["fail"]
    assert failures.keys() == wrong.keys()
    for check, (key, _) in wrong.items():
        assert key in failures[check]
    assert "password" not in str(failures)


def test_an_interpreter_without_vllm_fails(doctor, tmp_path):
    assert "engine.python" in doctor(f"engine.python={tmp_path / 'python'}")["fail"]["vllm"]


def test_a_template_without_tools_and_turns_too_long_are_warnings(doctor, store, tmp_path):
    template = tmp_path / "plain.jinja"
    template.write_text("{% for message in messages %}{{ message.content }}{% endfor %}")
    add_judged(store)
    store.turns.exclude(store.turns.ready(1), Exclusion.TOO_LONG)
    warnings = doctor(f"model.chat_template={template}", f"data_dir={store.data_dir}")["warn"]
    assert "no tool calls" in warnings["model"]
    assert "too long to train on" in warnings["alerts"]


def test_an_external_engine_must_really_see_the_versions(doctor, engine_url, tmp_path):
    versions = tmp_path / "openclaw-data" / "versions"
    (tmp_path / "mount").symlink_to(versions)
    external = (f"engine.url={engine_url}", f"teacher.url={engine_url}")

    found = doctor(*external, f"engine.versions_path={tmp_path / 'mount'}")
    assert found["fail"] == {}
    assert "loads adapters from" in found["ok"]["engine"]
    assert "scores tokens" in found["ok"]["teacher"]

    found = doctor(*external, f"engine.versions_path={tmp_path / 'elsewhere'}")
    assert "engine.versions_path" in found["fail"]["engine"]
    assert not any(versions.iterdir())


def test_an_external_engine_must_see_other_peoples_versions_too(doctor, engine_url, store, tmp_path):
    people = People(store)
    theirs = people.store(people.add("sam")[0]).data_dir / "versions"
    (tmp_path / "mount").symlink_to(people.folder)
    external = (f"engine.url={engine_url}", f"data_dir={store.data_dir}")

    found = doctor(*external, f"engine.people_path={tmp_path / 'mount'}")
    assert found["ok"]["engine"].endswith(f"and {tmp_path / 'mount'}.")
    found = doctor(*external, f"engine.people_path={tmp_path / 'elsewhere'}")
    assert "engine.people_path" in found["fail"]["engine"]
    assert not any(theirs.iterdir())


def test_damaged_storage_fails_with_a_way_back(doctor, store):
    where = f"data_dir={store.data_dir}"
    add_judged(store)
    assert "1 shards" in doctor(where)["ok"]["storage"]

    next(store.shards.folder.glob("*/*.arrow")).write_bytes(b"?")
    assert "openclaw-rl recover" in doctor(where)["fail"]["storage"]

    add_judged(store)
    store.ledger.path.unlink()
    assert "openclaw-rl recover" in doctor(where)["fail"]["storage"]
