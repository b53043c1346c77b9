"""Starts that cannot write. A limit on the size of files stands in for the full disk."""

import resource
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from openclaw.cli.launch import stages
from openclaw.config import load_config
from openclaw.errors import UserError
from openclaw.runtime.environment import stage_environment
from openclaw.runtime.processes import Log, StageCrashed
from openclaw.store import Store
from tests.support.loop import COMMAND, free_port


@contextmanager
def full_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("command", ["up", "capture", "deploy", "replay"])
def test_a_command_names_the_disk(store, command):
    with full_disk():
        done = subprocess.run(
            [*COMMAND, command, f"data_dir={store.data_dir}"], capture_output=True, text=True, timeout=120
        )
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: Cannot write to {store.data_dir}: File too large. Free some space")


def test_a_disk_that_fills_during_the_start_is_named_too(store, monkeypatch):
    def fill_the_disk(self, name):
        stack.enter_context(full_disk())
        (store.data_dir / "large").write_bytes(bytes(2**20))

    monkeypatch.setattr(Store, "bind_model", fill_the_disk)
    config = load_config([f"data_dir={store.data_dir}", f"gateway.port={free_port()}"])
    with ExitStack() as stack, pytest.raises(UserError, match="Free some space"), stages(config, ["gateway"]):
        pass


def test_a_crash_on_a_full_disk_names_the_disk_and_not_half_a_traceback(store):
    log = Log(store.data_dir, "prefect")
    log.path.write_text("Traceback (most rec")
    with full_disk():
        message = str(StageCrashed("It exited.", log).with_log_tail())
    assert "Free some space" in message and "Traceback" not in message


def test_the_file_that_keeps_ray_quiet_is_written_again_if_it_was_left_empty(store):
    config = load_config([f"data_dir={store.data_dir}"])
    file = Path(stage_environment(config)["HOME"]) / "ray_bootstrap_config.yaml"
    file.write_text("")
    stage_environment(config)
    assert "provider" in file.read_text()
