"""The last byte waits for the commit, and chat does not depend on the store."""

import errno
import json
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from openclaw.gateway import capture
from openclaw.store import ledger, shards
from openclaw.store.ledger import Ledger
from tests.gateway.harness import assistant, user
from tests.support.waiting import eventually

ASK = [user("q")]


def command(*arguments):
    ended = subprocess.run([sys.executable, "-m", "openclaw", *arguments], capture_output=True, text=True)
    assert "Traceback" not in ended.stderr
    return ended.stdout or ended.stderr


def test_the_last_byte_waits_for_the_commit_and_the_loop_does_not(start):
    gateway = start(gateway={"keepalive_s": 0.01})
    with ExitStack() as streaming:
        with gateway.store.ledger.transaction():
            request = gateway.http.stream(
                "POST", "/v1/chat/completions", json={"messages": ASK, "stream": True}
            )
            data = (line for line in streaming.enter_context(request).iter_lines() if line)
            next(line for line in data if '."}' in line)
            assert all('"finish_reason":null' in next(data) for _ in range(10))
            assert gateway.http.get("/healthz").is_success
            assert gateway.store.turns.counts().captured == 0
        next(line for line in data if '"finish_reason":"stop"' in line)
        assert gateway.store.turns.counts().captured == 1


def test_the_first_token_of_a_named_session_does_not_wait_for_the_ledger(gateway):
    first = gateway.chat(ASK, "r", session_id="s")
    body = {"messages": [*ASK, assistant("r"), user("No")], "stream": True, "session_id": "s"}
    with ExitStack() as streaming:
        with gateway.store.ledger.transaction():
            answer = streaming.enter_context(gateway.http.stream("POST", "/v1/chat/completions", json=body))
            lines = answer.iter_lines()
            assert any('"content":"Fine' in line for line in lines)
        assert "data: [DONE]" in list(lines)
    assert gateway.feedback() == {first: "No"}
    assert gateway.turn(gateway.store.sessions.latest_turn("s")).parent_id == first
    assert not gateway.status()["alerts"]


def test_chat_goes_on_while_the_ledger_fails_and_the_loss_is_counted(gateway, monkeypatch):
    version = gateway.publish()
    first = gateway.chat(ASK, "r")

    def fail(_):
        raise sqlite3.OperationalError("disk I/O error")

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "_lease", fail)
        answer = gateway.post([*ASK, assistant("r"), user("lost")])
        assert (answer.status_code, answer.headers["x-openclaw-version"]) == (200, version)
        status = gateway.status()
        assert "disk I/O error" in status["alerts"]["store"]
        assert status["dropped"] == {"store_error": 1}
        assert gateway.http.post("/v1/feedback", json={"id": first, "score": 1}).status_code == 503

    gateway.chat([*ASK, assistant("r"), user("kept")])
    assert gateway.feedback() == {first: "kept"}
    eventually(lambda: not gateway.status()["alerts"])
    assert gateway.store.health.counts("drop") == {"store_error": 1}


def test_chat_goes_on_while_the_ledger_stays_locked_and_is_stored_afterwards(gateway, monkeypatch):
    first = gateway.chat(ASK, "r")
    monkeypatch.setattr(capture, "TIMEOUT_S", 0.05)
    monkeypatch.setattr(capture, "SHORT_TIMEOUT_S", 0.05)
    with gateway.store.ledger.transaction():
        for messages in (ASK, ASK, [*ASK, assistant("r"), user("No.")]):
            gateway.chat(messages)
        assert "locked" in gateway.status()["alerts"]["store"]

    eventually(lambda: gateway.status()["turns"]["captured"] == 4)
    assert (gateway.feedback(), gateway.status()["dropped"]) == ({first: "No."}, {})


def test_a_full_disk_delays_sealing_and_loses_nothing(gateway, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shards, "write_whole", full)
        gateway.chat(ASK, session_done=True)
        eventually(lambda: "No space" in gateway.status()["alerts"].get("sealing", ""))
        gateway.chat(ASK, session_done=True)
    eventually(lambda: gateway.status()["turns"]["excluded"] == {"unjudged": 2})
    eventually(lambda: not gateway.status()["alerts"])


@pytest.fixture
def small_disk(tmp_path):
    """Mounted where the gateway's `data_dir` will be."""
    (folder := tmp_path / "data").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk takes privileges")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_disk_that_is_really_full_leaves_chat_running_and_loses_nothing(small_disk, gateway):
    sealed = gateway.sealed(gateway.chat(ASK, session_done=True)).turn
    waiting = gateway.turn(gateway.chat(ASK, "r"))
    with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))

    for _ in range(3):
        gateway.chat([user("lost " * 2000)])
    status = gateway.status()
    assert "disk is full" in status["alerts"]["store"]
    assert (status["dropped"], status["turns"]["captured"]) == ({"store_error": 3}, 2)
    assert gateway.http.get("/healthz").is_success
    assert {"store", "disk_full"} <= json.loads(command("status", "--json", f"data_dir={small_disk}"))[
        "alerts"
    ].keys()
    metrics = gateway.http.get("/metrics").text
    assert 'openclaw_alert{name="disk_full"} 1.0' in metrics
    assert 'openclaw_drops_total{reason="store_error"} 3.0' in metrics
    assert 'openclaw_request_seconds_count{outcome="captured"} 2.0' in metrics
    assert "is full" in command("capture", f"data_dir={small_disk / 'new'}")

    (small_disk / "filler").unlink()
    gateway.chat([*ASK, assistant("r"), user("kept")])
    assert gateway.feedback() == {waiting.turn_id: "kept"}
    assert [each.turn for each in gateway.store.reader.turns([sealed.turn_id, waiting.turn_id])] == [
        sealed,
        waiting,
    ]
    assert gateway.store.ledger.value("PRAGMA integrity_check") == "ok"
    eventually(lambda: "store" not in gateway.status()["alerts"])


@pytest.mark.parametrize(
    "lose", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["deleted", "emptied"]
)
def test_a_ledger_that_goes_while_in_use_is_an_alert_and_no_feedback_is_acknowledged(gateway, lose):
    turn_id = gateway.sealed(gateway.chat(ASK, session_done=True)).turn.turn_id
    lose(gateway.store.ledger.path)

    eventually(lambda: "openclaw-rl recover" in gateway.status()["alerts"].get("store", ""))
    gateway.chat(ASK)
    assert gateway.http.post("/v1/feedback", json={"id": turn_id, "score": 1}).status_code == 503
    metrics = gateway.http.get("/metrics").text
    assert 'openclaw_alert{name="store"} 1.0' in metrics
    assert "openclaw_ledger_up 0.0" in metrics
    assert "openclaw-rl recover" in command("status", f"data_dir={gateway.store.data_dir}")


def test_a_captured_turn_is_put_on_the_disk_with_no_further_request(gateway, monkeypatch):
    gateway.chat(ASK)
    synced = []
    monkeypatch.setattr(ledger, "sync", synced.append)
    assert eventually(lambda: synced)[0].name == "ledger.sqlite-wal"


def test_a_forgotten_session_goes_on_after_the_clock_is_set_back(gateway, monkeypatch):
    gateway.chat(ASK, session_id="s")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + 3600)
        assert gateway.http.delete("/api/sessions/s").json()["turns"] == 1

    gateway.chat([user("anew")], session_id="s")
    assert (gateway.status()["turns"]["captured"], gateway.status()["dropped"]) == (1, {})
