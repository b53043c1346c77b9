"""`stop` and `--version`. `test_serve.py` stops a real loop."""

import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import pytest

from openclaw.bundle import ROOT

HOLDER = """
import signal, sys, time
from pathlib import Path
from openclaw.store.locks import Processes

signal.signal(signal.SIGTERM, {on_signal})
with Processes(Path(sys.argv[1])).hold(sys.argv[2]):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def stop(run, store):
    return lambda: run("stop", "--json", f"data_dir={store.data_dir}")


@contextmanager
def holding(store, lock, on_signal="lambda *_: (time.sleep(0.3), sys.exit(0))"):
    command = [sys.executable, "-c", HOLDER.format(on_signal=on_signal), store.data_dir / "run", lock]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


def test_with_nothing_running_it_says_so_and_creates_nothing(run, tmp_path):
    result = run("stop")
    assert (result.code, result.out) == (0, f"No loop is running on {tmp_path / 'openclaw-data'}.\n")
    assert not any(tmp_path.iterdir())


def test_it_ends_a_suspended_run_waits_for_it_and_leaves_the_worker(stop, store):
    with holding(store, "supervisor") as flow, holding(store, "deploy") as worker:
        flow.send_signal(signal.SIGSTOP)
        store.ledger.path.write_bytes(b"It needs no ledger.")
        result = stop()
        assert (flow.poll(), worker.poll()) == (0, None)
    assert (result.json()["stopped"], result.json()["still_running"]) == (True, ["deploy"])
    assert f"process {flow.pid}" in result.err


def test_a_number_in_a_lock_file_is_no_proof(stop, store, monkeypatch):
    monkeypatch.setattr("openclaw.runtime.stopping._UNNAMED_S", 0)
    lock = store.data_dir / "run" / "openclaw-rl.lock"
    with holding(store, "other") as bystander:
        lock.write_text(str(bystander.pid))
        assert stop().json()["stopped"] is False
        with holding(store, "openclaw-rl") as loop:
            for content in (str(bystander.pid), "", "-1", "9" * 30):
                lock.write_text(content)
                assert "nothing was signalled" in stop().json()["error"]
            assert (loop.poll(), bystander.poll()) == (None, None)


def test_a_loop_that_will_not_end_is_named_and_not_killed(stop, store, monkeypatch):
    monkeypatch.setattr("openclaw.runtime.stopping.PATIENCE_S", 0)
    with holding(store, "openclaw-rl", "signal.SIG_IGN") as loop:
        assert f"kill -9 {loop.pid}" in stop().json()["error"]
        assert loop.poll() is None


def test_version_is_that_of_the_package(run):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    result = run("--version")
    assert (result.code, result.out) == (0, f"openclaw-rl {declared}\n")
