"""`up` with a real Prefect server. Each start takes a while, so each test tells a longer story.

SIGKILL of the flow, and what follows it, is in test_chaos.py.
"""

import signal

import httpx
import pytest

from tests.runtime.prefect_view import Prefect, key_of, recorded
from tests.support.loop import free_port, running, started
from tests.support.ports import WEB_PAGE, listening
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

KEY = "key-that-stays-private"
WORDS = "words that stay private"
HELLO = [{"role": "user", "content": WORDS}]
SERVER = "flows.server"


def kill_and_await_successor(loop, module):
    old = loop.process_of(module)
    old.kill()
    loop.while_running(lambda: loop.process_of(module) not in (None, old))


def test_a_run_survives_its_stages_and_prefect_and_can_be_cancelled(tmp_path):
    for name in ("tasks", "flows", "openclaw", "prefect"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user')")
    settings = ["opd", f"gateway.api_key={KEY}", "gate.max_drift=1e-9", "train.lr=0.01"]
    with running("up", tmp_path, *settings) as loop:
        assert f"{loop.url}/v1" in loop.output()
        assert f"{loop.url}/ui" in loop.output()
        page = httpx.get(loop.document()["ui_url"], trust_env=False, follow_redirects=True)
        assert "<script" in page.text
        assert f"cat {loop.data_dir}/prefect/key\n" in loop.output()
        prefect_key = key_of(loop.data_dir).partition(":")[2]
        prefect = Prefect(loop.document()["ui_url"], loop.data_dir)

        for port in listening(loop.processes()):
            assert port.is_loopback and port.status("POST", "/api/flows/filter") == 401
            assert port.status("POST", "/api/flows/filter", WEB_PAGE) in (401, 403)

        loop.chat(HELLO, session_id="chat")
        feedback = {"session_id": "chat", "score": -1, "text": "Answer in one word."}
        loop.http.post("/v1/feedback", json=feedback).raise_for_status()
        loop.while_running(lambda: "The gate rejected v1-" in loop.output())
        loop.while_running(
            lambda: [name for name in prefect.tasks("COMPLETED") if name.startswith("rejected v1-")]
        )

        server = loop.process_of(SERVER)
        server.suspend()
        loop.chat(HELLO)
        kill_and_await_successor(loop, "openclaw.gateway")
        loop.wait_for(lambda status: "gateway" in status["running"])
        loop.chat(HELLO)
        kill_and_await_successor(loop, SERVER)
        loop.while_running(
            lambda: [
                run for run in prefect.all("task_runs") if (run["name"], run["run_count"]) == ("gateway", 2)
            ]
        )
        loop.while_running(lambda: "The gateway was killed" in loop.output())

        command_lines = " ".join(word for process in loop.processes() for word in process.cmdline())
        assert KEY not in command_lines and prefect_key not in command_lines
        assert prefect_key not in str(loop.process_of("openclaw.gateway").environ())
        [run] = prefect.all("flow_runs")
        prefect.cancel(run["id"])
        assert loop.process.wait(300) == 0
        assert not loop.processes()

    assert recorded(loop.data_dir, "flow_run") == ["CANCELLED"]
    assert set(recorded(loop.data_dir, "task_run")) == {"COMPLETED"}
    kept = [*loop.data_dir.glob("prefect/prefect.db*"), *loop.data_dir.glob("logs/*")]
    everything = b"".join(path.read_bytes() for path in kept) + loop.output().encode()
    assert b"gateway.api_key=(hidden)" in everything
    assert KEY.encode() not in everything
    assert prefect_key.encode() not in everything + str(loop.document()).encode()
    assert WORDS.encode() not in everything


def test_starts_that_are_interrupted_killed_or_hopeless_leave_nothing(tmp_path):
    with started("up", tmp_path) as loop:
        loop.while_running(lambda: (loop.data_dir / "prefect" / "prefect.db").exists())
        assert loop.stop(signal.SIGINT) == 0  # while Prefect creates its tables
        eventually(lambda: not loop.processes(), 120)

    with started("up", tmp_path, f"engine.url=http://127.0.0.1:{free_port()}") as loop:
        loop.while_running(lambda: loop.process_of("openclaw.training"))
        loop.stop(signal.SIGKILL)
        eventually(lambda: not loop.processes(), 120)
    assert not (loop.data_dir / "logs" / "engine.log").exists()

    with started("up", tmp_path, f"model.chat_template={tmp_path / 'missing.jinja'}") as loop:
        loop.while_running(lambda: loop.process_of("openclaw.gateway"))
        assert loop.process.wait(300) == 1
        eventually(lambda: not loop.processes(), 120)
        assert "missing.jinja" in loop.document()["error"]
        assert loop.output().count("error: ") == 1
        assert "Traceback" not in loop.output()
    assert recorded(loop.data_dir, "flow_run") == ["CANCELLED", "FAILED"]
