"""`deploy`, and its three deployments through `prefect deployment run`, on a real server and worker."""

import importlib
import os
import pkgutil
import re
import signal
import socket
import subprocess
from contextlib import suppress

import psutil
import pytest
import yaml

from openclaw.bundle import DEPLOYMENTS, ROOT
from openclaw.cli.serve import DEPLOYMENTS as NAMES
from openclaw.store import Store
from tests.runtime.prefect_view import Prefect, key_of, recorded
from tests.support.loop import cli, running
from tests.support.waiting import PATIENCE_S, eventually

KEY = "key-that-stays-private"
WORDS = "words that stay private"
STAGES = ["engine", "gateway", "scorer", "trainer"]


def paste(loop, line, cwd):
    """Into the shell of a user who has set nothing up."""
    environment = {"PREFECT_HOME": str(loop.data_dir / "mine"), "COLUMNS": "200"}
    done = subprocess.run(
        line,
        shell=True,
        env=os.environ | environment,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_all_three_deployments_run_and_cancelling_stops_the_loop(tmp_path):
    for name in ("tasks", "flows", "openclaw", "prefect"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user')")
    (tmp_path / "mine.yaml").write_text(
        "train.method: opd\ngate.enabled: false\neval: {held_out: 1, max_tokens: 4}"
    )
    with running("deploy", tmp_path, "mine.yaml", f"gateway.api_key={KEY}") as loop:
        prefect, store = Prefect(loop.document()["ui_url"], loop.data_dir), Store(loop.data_dir)
        prefect_key = key_of(loop.data_dir).partition(":")[2]

        def printed_line(name):
            return re.search(rf"^PREFECT_API_URL=.*prefect deployment run {name}$", loop.output(), re.M)[0]

        def start(name, *options):
            return re.search(r"UUID: (\S+)", paste(loop, " ".join([printed_line(name), *options]), "/"))[1]

        def end_of(run):
            loop.while_running(lambda: prefect.state(run) in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"))
            return prefect.state(run)

        online = start("openclaw-rl/online", "--param", "method=combine")
        loop.while_running(lambda: prefect.state(online) not in ("SCHEDULED", "PENDING"))
        assert prefect.state(online) == "RUNNING", loop.report()
        loop.while_running(lambda: store.processes.find("router") and store.processes.find("gateway"))
        loop.wait_for(lambda status: status["running"] == STAGES)
        loop.chat([{"role": "user", "content": WORDS}], session_id="chat")
        feedback = {"session_id": "chat", "score": -1, "text": "Answer in one word."}
        loop.http.post("/v1/feedback", json=feedback).raise_for_status()
        name = loop.wait_for(lambda status: status["version"] != "base")["version"]
        assert (store.versions.get(name).method, store.versions.get(name).flow_run) == ("combine", online)
        loop.while_running(lambda: f"accepted {name}" in prefect.tasks("COMPLETED"))
        assert prefect.tasks("RUNNING") == dict.fromkeys(STAGES, 1)
        loop.while_running(lambda: name in prefect.artifact("learning-curve"))
        assert "| `base` | 0 | 1 | 0% |" in prefect.artifact("learning-curve")
        assert "| Trained | 1 |" in prefect.artifact("turns")
        loop.while_running(lambda: f"Now serving {name}" in loop.output())

        # Beside the loop: a rival to it, a replay and an evaluation.
        others = [start(each) for each in loop.document()["deployments"]]
        assert [end_of(run) for run in others] == ["FAILED", "COMPLETED", "COMPLETED"], loop.report()
        assert [version.origin for version in store.versions.all()] == ["online", "replay"]
        assert name in prefect.artifact("evaluation-versions")
        assert loop.status()["turns"]["captured"] == 1
        loop.while_running(lambda: [run for run in prefect.all("flow_runs") if run["auto_scheduled"]])

        prefect.cancel(online)
        assert end_of(online) == "CANCELLED"
        loop.while_running(
            lambda: not any("prefect.engine" in command_line(each) for each in loop.processes())
        )
        assert not [stage for stage in STAGES if store.processes.is_held(stage)]
        socket.create_server(("127.0.0.1", int(loop.url.rpartition(":")[2]))).close()

        # The file as it is shipped, and then a stop of the worker in the middle of a run.
        again = start("openclaw-rl/online")
        command = printed_line("openclaw-rl/online").partition(" deployment run")[0]
        assert paste(loop, f"{command} deploy --all", ROOT).count("successfully created") == 3
        loop.while_running(lambda: loop.process_of("openclaw.gateway"))
        assert loop.stop(signal.SIGTERM) == 0
        eventually(lambda: not loop.processes(), 120)

    runs = dict(
        zip(*(recorded(loop.data_dir, "flow_run", column) for column in ("id", "state_type")), strict=True)
    )
    assert runs[again] == "CANCELLED"
    kept = [*loop.data_dir.glob("prefect/prefect.db*"), *loop.data_dir.glob("logs/*")]
    everything = b"".join(path.read_bytes() for path in kept) + loop.output().encode()
    assert KEY.encode() not in everything
    assert prefect_key.encode() not in everything + str(loop.document()).encode()
    assert WORDS.encode() not in everything


def command_line(process):
    with suppress(psutil.NoSuchProcess):
        return process.cmdline()
    return []


def test_the_file_names_the_three_flows_and_takes_no_lease():
    deployments = yaml.safe_load(DEPLOYMENTS.read_text())["deployments"]
    flows = [
        pkgutil.resolve_name(each["entrypoint"].replace(".py", "").replace("/", ".")) for each in deployments
    ]
    assert [f"{flow.name}/{each['name']}" for flow, each in zip(flows, deployments, strict=True)] == list(
        NAMES
    )
    assert [each["name"] for each in deployments if each.get("schedules")] == ["nightly"]
    assert not [each for each in deployments if "concurrency_limit" in each]
    for flow in flows:
        assert len(flow.parameters.properties) > 1
        assert all("anyOf" in schema for schema in flow.parameters.properties.values())  # typed, and optional


def test_no_task_is_cached():
    from prefect import Task
    from prefect.cache_policies import NO_CACHE

    modules = [
        importlib.import_module(f"tasks.{each.name}") for each in pkgutil.iter_modules([ROOT / "tasks"])
    ]
    tasks = [value for module in modules for value in vars(module).values() if isinstance(value, Task)]
    assert len(tasks) > 10
    assert [task.name for task in tasks if task.cache_policy != NO_CACHE or task.persist_result] == []


@pytest.mark.parametrize(
    ("argument", "error"), [("train.lr=fast", "train.lr"), ("data_dir='{{ x }}'", "template")]
)
def test_a_bad_argument_is_refused_before_anything_starts(tmp_path, argument, error):
    done = cli("deploy", argument, cwd=tmp_path)
    assert (done.returncode, error in done.stderr) == (1, True)
    assert not any(tmp_path.iterdir())
