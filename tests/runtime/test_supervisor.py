import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from openclaw.config import load_config
from openclaw.runtime import processes as children
from openclaw.runtime import supervisor as supervising
from openclaw.runtime.processes import Child, Log, StageCrashed, StageFailed, stop
from openclaw.runtime.supervisor import Supervisor
from openclaw.store.health import Health
from tests.runtime.puppet import events, start_number
from tests.support.loop import alive
from tests.support.turns import add_judged
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("puppets")

PUPPET = "tests.runtime.puppet"
KEY = "key-that-stays-private"


@pytest.fixture
def config(store):
    return load_config([f"data_dir={store.data_dir}", f"gateway.api_key={KEY}"])


@pytest.fixture
def supervise(config, store, monkeypatch):
    """Starts puppets by `name=behaviour`. With `serving`, start-up is over."""
    started = []
    monkeypatch.setattr(supervising, "RETRY_DELAYS_S", [0.01] * 3)

    def start(serving=False, **behaviours):
        monkeypatch.setattr(supervising, "is_serving", lambda *_: serving)
        modules = {name: (PUPPET, name, behaviour) for name, behaviour in behaviours.items()}
        supervisor = Supervisor(config, store, modules)
        supervisor.check()
        for name in behaviours:
            threading.Thread(target=supervisor.keep_running, args=(name,), daemon=True).start()
        started.append(supervisor)
        return supervisor

    yield start
    for supervisor in started:
        supervisor.stop()


def processes_of(event):
    return [psutil.Process(pid) for pid in (event["pid"], *event["helpers"])]


def test_a_key_reaches_the_stage_through_neither_arguments_nor_environment(supervise, store, monkeypatch):
    monkeypatch.setenv("OPENCLAW_RL_API_KEY", KEY)
    supervise(gateway="runs")
    started = start_number(store, 1)
    process = psutil.Process(started["pid"])
    assert started["key"] == KEY
    assert KEY not in " ".join([*process.cmdline(), *process.environ().values()])
    assert os.getsid(process.pid) == process.pid


def test_modules_in_the_working_directory_do_not_matter(supervise, store, tmp_path, monkeypatch):
    for name in ("openclaw", "json", "tasks"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    monkeypatch.chdir(tmp_path)
    supervise(gateway="runs")
    assert start_number(store, 1)


def test_all_that_a_dead_attempt_started_is_gone_before_its_retry(config, store):
    supervisor = Supervisor(config, store, {"engine": (PUPPET, "engine", "starts-a-group")})
    first = []

    def kill_it():
        first.extend(processes_of(start_number(store, 1)))
        first[0].kill()

    threading.Thread(target=kill_it).start()
    with pytest.raises(StageCrashed, match="engine was killed"):
        supervisor.attempt("engine")
    assert len(first) == 3
    assert not alive(first)


def test_only_crashes_in_a_row_count(supervise, store, monkeypatch):
    raised, alert = [], Health.alert
    monkeypatch.setattr(
        Health, "alert", lambda self, name, text: (alert(self, name, text), raised.append(name))
    )
    monkeypatch.setattr(supervising, "STEADY_S", 0.5)
    supervisor = supervise(serving=True, gateway="runs")
    for n in (1, 2, 3, 4):
        os.kill(start_number(store, n)["pid"], signal.SIGKILL)
        eventually(lambda n=n: raised.count("gateway_restarted") == n, 120)
        eventually(lambda: not store.health.alerts(), 120)
    assert start_number(store, 5)
    assert len(events(store, "started")) == 5
    supervisor.check()


def test_a_user_error_is_not_retried_and_arrives_whole(supervise, store):
    supervisor = supervise(scorer="refuses")
    with pytest.raises(StageFailed) as failure:
        eventually(supervisor.check, 120)
    assert str(failure.value.with_log_tail()) == "The scorer cannot run. Set this.\nThen set that."
    assert len(events(store, "started")) == 1


@pytest.mark.parametrize(("name", "serving", "times"), [("trainer", False, 3), ("engine", True, 4)])
def test_a_stage_that_keeps_crashing_ends_the_run_with_its_log(supervise, store, name, serving, times):
    supervisor = supervise(serving, **{name: "crashes"})
    with pytest.raises(StageFailed, match=f"{name} ended {times} times in a row") as failure:
        eventually(supervisor.check, 120)
    assert len(events(store, "started")) == times
    assert str(failure.value.with_log_tail()).count("RuntimeError: words of a conversation") == 1
    assert "words of" not in repr(failure.value) + str(store.health.alerts())


def test_a_trainer_that_fails_after_start_up_leaves_chat_running(supervise, store):
    supervisor = supervise(serving=True, gateway="runs", trainer="refuses")
    assert "Set this." in eventually(lambda: store.health.alerts().get("trainer_ended"), 120)
    supervisor.check()
    start_number(store, 2)
    assert not events(store, "stopped")


def test_stop_ends_the_gateway_before_the_engine_and_seals(supervise, store):
    supervisor = supervise(engine="runs", gateway="stops-slowly")
    start_number(store, 2)
    processes = [process for event in events(store, "started") for process in processes_of(event)]
    add_judged(store, seal=False)
    supervisor.stop()
    assert [event["name"] for event in events(store, "stopped")] == ["gateway", "engine"]
    assert not alive(processes)
    assert store.turns.counts().ready == 1
    supervisor.attempt("engine")
    assert len(events(store, "started")) == 2


def test_other_peoples_processes_are_untouched(supervise, store):
    """They are `sleep`, under the names that a clean-up by name would look for."""
    names = ["vllm serve", "raylet", "gcs_server", f"python -m {PUPPET} engine runs"]
    others = [subprocess.Popen([name, "600"], executable="sleep") for name in names]
    try:
        supervisor = supervise(serving=True, engine="starts-a-group")
        os.kill(start_number(store, 1)["pid"], signal.SIGKILL)
        start_number(store, 2)
        supervisor.stop()
        assert [other.poll() for other in others] == [None] * len(names)
    finally:
        for other in others:
            other.kill()
            other.wait()


def test_a_stage_that_will_not_stop_is_killed(config, store):
    child = Child([PUPPET, "engine", "ignores-signals"], config, Log(store.data_dir, "engine"), os.environ)
    processes = processes_of(start_number(store, 1))
    stop([child], grace_s=0.2)
    assert child.poll() == -signal.SIGKILL
    assert not alive(processes)


@pytest.mark.parametrize("stage_too", [False, True])
def test_killing_the_supervisor_leaves_nothing(store, stage_too):
    script = f"""
from openclaw.config import load_config
from openclaw.store import Store
from openclaw.runtime.supervisor import Supervisor
config = load_config(["data_dir={store.data_dir}"])
Supervisor(config, Store(config.data_dir), {{"engine": ("{PUPPET}", "engine", "runs")}}).attempt("engine")
"""
    parent = subprocess.Popen([sys.executable, "-c", script])
    try:
        stage = psutil.Process(start_number(store, 1)["pid"])
        processes = psutil.Process(parent.pid).children(recursive=True)
        if stage_too:
            stage.suspend()
    finally:
        parent.kill()
        parent.wait()
    if stage_too:
        stage.kill()
    eventually(lambda: not alive(processes), 120)
    assert len(events(store, "stopped")) == (0 if stage_too else 1)


def test_a_log_stays_bounded_and_keeps_its_latest_lines(store, monkeypatch):
    monkeypatch.setattr(children, "MAX_LOG_BYTES", 1000)
    log = Log(store.data_dir, "engine")
    with log.open_for_attempt() as file:
        for n in range(2000):
            file.write(f"line {n}\n".encode())
            file.flush()
            log.trim()
    files = sorted(log.path.parent.iterdir(), reverse=True)
    assert [path.stat().st_size <= 1000 for path in files] == [True, True]
    assert "".join(path.read_text() for path in files).endswith(
        "".join(f"line {n}\n" for n in range(1910, 2000))
    )


def test_a_log_that_was_emptied_gives_only_what_came_afterwards(store):
    log = Log(store.data_dir, "engine")
    log.path.write_text("an earlier attempt\n" * 100)
    with log.open_for_attempt() as file:
        file.write(b"error: private words\n")
        file.flush()
        assert log.user_error() == "private words"
        os.truncate(log.path, 0)  # as `forget` does
        file.write(b"error: Set another port.\n")
    assert (log.user_error(), log.tail()) == ("Set another port.", "  error: Set another port.")
