"""`install-vllm`, on a machine that is said to have a card. pip is given a folder with a small stand-in."""

import zipfile

import pytest

from openclaw.config import load_config, machine
from openclaw.config.machine import Gpu
from openclaw.engine import vllm_install
from openclaw.engine.vllm_install import VERSION, find_build


@pytest.fixture
def environment(tmp_path, monkeypatch):
    folder = tmp_path / "environment"
    for module in (machine, vllm_install):
        monkeypatch.setattr(module, "VLLM_ENVIRONMENT", folder)
        monkeypatch.setattr(module, "VLLM_INSTALLED", folder / "installed")
    monkeypatch.setattr(vllm_install, "_DISK_GB", 0)
    monkeypatch.setattr(machine, "_find_gpus", lambda _: (Gpu("RTX 4090", 24, 8.9),))
    monkeypatch.setattr(machine, "_torch_cuda", lambda: 13)
    monkeypatch.setattr(machine, "_lacks_for_triton", lambda: None)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    return folder


@pytest.mark.slow
def test_a_card_gets_vllm_in_its_own_environment_and_half_an_installation_does_not_count(
    run, environment, tmp_path
):
    failed = run("install-vllm")
    assert failed.code == 1 and "could not be installed" in failed.err
    assert load_config().engine.kind == "builtin"

    with zipfile.ZipFile(tmp_path / f"vllm-{VERSION}-py3-none-any.whl", "w") as wheel:
        about = f"vllm-{VERSION}.dist-info"
        wheel.writestr("vllm/__init__.py", "")
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: vllm\nVersion: {VERSION}\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/RECORD", "")
    assert run("install-vllm", "--json").json()["installed"]
    assert "Installing" not in run("install-vllm").out
    build = find_build(config := load_config())
    assert (config.engine.kind, build.python) == ("vllm", str(environment / "bin" / "python"))
    assert build.is_supported


def test_without_what_triton_needs_nothing_is_installed_and_doctor_names_it(
    run, environment, monkeypatch, tiny_model
):
    monkeypatch.setattr(machine, "_lacks_for_triton", lambda: "the header Python.h")
    result = run("install-vllm")
    assert result.code == 0 and "Python.h" in result.out and not environment.exists()
    checks = run("doctor", "--json", f"model.name={tiny_model}").json()["checks"]
    assert [each["level"] for each in checks if "Python.h" in each["message"]] == ["warn"]
