"""`up` with a real Prefect server. Each start takes a while, so each test tells a longer story."""

import signal
import sqlite3
from contextlib import closing, suppress

import httpx
import pytest

from openclaw.config import load_config
from openclaw.store import Store
from openclaw.supervisor.prefect_server import PrefectServer
from tests.support.engines import builtin_engine
from tests.support.loop import eventually, free_port, running, started

pytestmark = pytest.mark.slow

KEY = "key-that-stays-private"
WORDS = "words that stay private"
HELLO = [{"role": "user", "content": WORDS}]
STAGES = ["engine", "gateway", "scorer", "trainer"]
FLOW = "openclaw.supervisor.flow_host"
SERVER = "openclaw.supervisor.prefect_server"


def ask_prefect(loop, kind):
    with suppress(httpx.TransportError):
        return httpx.post(f"{loop.document()['ui_url']}/api/{kind}/filter", json={}, trust_env=False).json()
    return []


def running_tasks(loop):
    return {
        run["name"]: run["run_count"]
        for run in ask_prefect(loop, "task_runs")
        if run["state_type"] == "RUNNING"
    }


def recorded_states(loop, table):
    with closing(sqlite3.connect(loop.data_dir / "prefect" / "prefect.db")) as database:
        return [state for (state,) in database.execute(f"SELECT state_type FROM {table} ORDER BY created")]


def kill_and_await_successor(loop, module):
    old = loop.process_of(module)
    old.kill()
    eventually(lambda: loop.process_of(module) not in (None, old), explain=loop.report)


def test_a_run_survives_its_stages_and_prefect_and_ends_cleanly(tmp_path):
    for name in ("tasks", "flows", "openclaw", "prefect"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user')")
    with running("up", tmp_path, f"gateway.api_key={KEY}", "train.batch_size=1") as loop:
        assert f"{loop.url}/v1" in loop.output()
        page = httpx.get(loop.document()["ui_url"], trust_env=False, follow_redirects=True)
        assert "<script" in page.text
        assert [flow["name"] for flow in ask_prefect(loop, "flows")] == ["openclaw-rl"]
        eventually(lambda: running_tasks(loop) == dict.fromkeys(STAGES, 1), explain=loop.report)

        loop.chat(HELLO, session_id="chat")
        feedback = {"session_id": "chat", "score": -1, "text": "Answer in one word."}
        loop.http.post("/v1/feedback", json=feedback).raise_for_status()
        version = loop.wait_for(lambda status: status["version"] != "base")["version"]
        eventually(lambda: f"Now serving {version}" in loop.output())

        kill_and_await_successor(loop, "openclaw.scoring")
        eventually(lambda: running_tasks(loop).get("scorer") == 2, explain=loop.report)
        eventually(lambda: "The scorer was killed" in loop.output())

        server = loop.process_of(SERVER)
        server.suspend()
        loop.chat(HELLO)
        kill_and_await_successor(loop, "openclaw.gateway")
        loop.wait_for(lambda status: "gateway" in status["running"])
        loop.chat(HELLO)
        kill_and_await_successor(loop, SERVER)
        eventually(lambda: running_tasks(loop).get("gateway") == 2, explain=loop.report)

        assert not [process for process in loop.processes() if KEY in " ".join(process.cmdline())]
        assert loop.stop(signal.SIGINT) == 0
        assert not loop.processes()

    assert recorded_states(loop, "flow_run") == ["CANCELLED"]
    assert recorded_states(loop, "task_run") == ["COMPLETED"] * 4
    kept = [*loop.data_dir.glob("prefect/prefect.db*"), *loop.data_dir.glob("logs/*")]
    everything = b"".join(path.read_bytes() for path in kept) + loop.output().encode()
    assert b"gateway.api_key=(hidden)" in everything
    assert KEY.encode() not in everything
    assert WORDS.encode() not in everything


def test_an_early_ctrl_c_and_sigkill_of_the_flow_or_the_command_leave_nothing(tmp_path):
    with started("up", tmp_path) as loop:
        eventually(lambda: (loop.data_dir / "prefect" / "prefect.db").exists(), explain=loop.report)
        assert loop.stop(signal.SIGINT) == 0  # while Prefect creates its tables
        eventually(lambda: not loop.processes(), 120)

    with running("up", tmp_path) as loop:
        loop.chat(HELLO)
        loop.process_of(FLOW).kill()
        assert loop.process.wait(300) == 1
        assert "error: The flow was killed" in loop.output()
        eventually(lambda: not loop.processes(), 120)

    with running("up", tmp_path) as loop:
        assert loop.status()["turns"]["captured"] == 1
        loop.stop(signal.SIGKILL)
        eventually(lambda: not loop.processes(), 120)
    assert recorded_states(loop, "flow_run")[-2:] == ["CRASHED", "CANCELLED"]


def test_a_stage_that_cannot_start_fails_the_flow_with_one_error(tmp_path):
    with started("up", tmp_path, f"model.chat_template={tmp_path / 'missing.jinja'}") as loop:
        eventually(lambda: loop.process_of("openclaw.gateway"), explain=loop.report)
        assert loop.process.wait(300) == 1
        assert not loop.processes()
        assert "missing.jinja" in loop.document()["error"]
        assert loop.output().count("error: ") == 1
        assert "Traceback" not in loop.output()
    assert recorded_states(loop, "flow_run") == ["FAILED"]


def test_the_users_own_prefect_server_and_engine_are_used_instead_of_ours(tmp_path, tiny_model):
    api_url = f"http://127.0.0.1:{free_port()}/api"
    with started("up", tmp_path, env={"PREFECT_API_URL": api_url}) as loop:
        assert loop.process.wait(300) == 1
        assert f"PREFECT_API_URL is {api_url}, which does not answer" in loop.output()

    theirs = load_config([f"data_dir={tmp_path / 'theirs'}"])
    Store(theirs.data_dir)
    server = PrefectServer(theirs)
    try:
        server.wait_until_ready()
        with (
            builtin_engine(tiny_model) as engine_url,
            running(
                "up", tmp_path, f"engine.url={engine_url}", env={"PREFECT_API_URL": f"{server.ui_url}/api"}
            ) as loop,
        ):
            assert loop.document()["ui_url"] == server.ui_url
            assert loop.process_of(SERVER) is None
            eventually(lambda: sorted(running_tasks(loop)) == STAGES[1:], explain=loop.report)
            loop.chat(HELLO)
            assert loop.stop(signal.SIGHUP) == 0
            assert [run["state_type"] for run in ask_prefect(loop, "flow_runs")] == ["CANCELLED"]
    finally:
        server.stop()
