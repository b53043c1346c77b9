"""Flows that end by themselves, on a real Prefect server."""

from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import httpx
import pytest

from openclaw.cli.launch import finite_flow
from openclaw.config import load_config
from openclaw.errors import UserError
from openclaw.store import Store
from openclaw.supervisor.prefect_api import prefect_api
from tests.runtime.prefect_view import Prefect, recorded
from tests.support.loop import free_port
from tests.support.waiting import PATIENCE_S, eventually

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("puppets")]

KEY = "key-that-stays-private"


def run(flow, data_dir, on_progress=print, **parameters):
    arguments = [f"data_dir={data_dir}", f"gateway.api_key={KEY}"]
    entry_point = f"tests.runtime.puppet_flows:{flow}"
    return finite_flow(entry_point, arguments, load_config(arguments), on_progress, **parameters)


def test_flows_share_a_server_that_outlives_its_starter_and_leaves_with_the_last(tmp_path, store):
    started = Queue()
    with ThreadPoolExecutor() as pool:
        try:
            flows, ids = [], []
            for _ in range(2):
                flows.append(pool.submit(run, "waits", store.data_dir, started.put, until=tmp_path / "end"))
                ids.append(started.get(timeout=PATIENCE_S)["run"])
            Prefect(store.runtime.find("prefect").url).cancel(ids[0])
            with pytest.raises(UserError, match="stopped from outside"):
                flows[0].result(PATIENCE_S)
        finally:
            (tmp_path / "end").touch()
        assert flows[1].result() == {"key": KEY}

    assert not store.runtime.is_held("prefect") and not store.runtime.is_held("prefect-server")
    assert recorded(store.data_dir, "flow_run") == ["CANCELLED", "COMPLETED"]
    assert not any(KEY.encode() in path.read_bytes() for path in store.data_dir.glob("prefect/prefect.db*"))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """A server that, to another `data_dir`, is the user's own."""
    config = load_config([f"data_dir={tmp_path_factory.mktemp('theirs')}"])
    with prefect_api(config) as api:
        eventually(lambda: Store(config.data_dir).runtime.is_held("prefect-ready"))
        yield api.url, config.data_dir


def test_a_timed_out_attempt_is_dead_before_its_retry_starts(theirs, store, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", theirs[0])
    found = run("times_out", store.data_dir)
    assert found["attempt"] > 1
    assert (found["started"], found["alive"]) == (2, 0)
    assert not (store.data_dir / "prefect" / "prefect.db").exists()


def test_a_flows_memory_does_not_grow_with_its_updates(theirs, store, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", theirs[0])
    growth = run("reports_updates", store.data_dir, count=40)["growth"]
    assert growth < 400  # Prefect's caches warm up by about 100; the events of these runs alone are 2,300
    eventually(lambda: recorded(theirs[1], "task_run", "name").count("accepted v1") == 2)
    assert "rejected v0" in recorded(theirs[1], "task_run", "name")


def test_our_server_answers_only_to_loopback_names(theirs):
    answers = [
        httpx.get(f"{theirs[0]}/health", headers={"Host": host}, trust_env=False, timeout=PATIENCE_S)
        for host in ("localhost:4200", "rebound.example:4200")
    ]
    assert [answer.status_code for answer in answers] == [200, 400]


def test_a_server_that_does_not_answer_is_one_error_without_its_password(store, monkeypatch):
    address = f"127.0.0.1:{free_port()}/api"
    monkeypatch.setenv("PREFECT_API_URL", f"http://me:{KEY}@{address}")
    with pytest.raises(UserError, match=f"PREFECT_API_URL is http://{address}, which does not answer"):
        run("waits", store.data_dir)
