"""A real Prefect server: the flows that share it, and who else can get in."""

import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from queue import Queue
from types import SimpleNamespace

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from openclaw.cli.launch import finite_flow
from openclaw.config import load_config
from openclaw.errors import UserError
from openclaw.runtime.prefect_server import prefect_server
from openclaw.store import Store
from tests.runtime.prefect_view import Prefect, key_of, recorded
from tests.runtime.puppet import events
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
    (store.data_dir / "prefect").mkdir()
    (store.data_dir / "prefect" / "key").write_text("an earlier server's")
    with ThreadPoolExecutor() as pool:
        try:
            flows, ids = [], []
            for _ in range(2):
                flows.append(pool.submit(run, "waits", store.data_dir, started.put, until=tmp_path / "end"))
                ids.append(started.get(timeout=PATIENCE_S)["run"])
            Prefect(store.processes.find("prefect").url, store.data_dir).cancel(ids[0])
            with pytest.raises(UserError, match="stopped from outside"):
                flows[0].result(PATIENCE_S)
        finally:
            (tmp_path / "end").touch()
        assert flows[1].result() == {"key": KEY}

    assert not store.processes.is_held("prefect") and not store.processes.is_held("prefect-server")
    assert recorded(store.data_dir, "flow_run") == ["CANCELLED", "COMPLETED"]
    assert key_of(store.data_dir).startswith("openclaw:")
    assert not any(KEY.encode() in path.read_bytes() for path in store.data_dir.glob("prefect/prefect.db*"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = load_config([f"data_dir={tmp_path_factory.mktemp('server')}"])
    with prefect_server(config) as found:
        eventually(lambda: Store(config.data_dir).processes.is_held("prefect-ready"))
        with httpx.Client(base_url=found.api_url, trust_env=False, timeout=PATIENCE_S) as http:
            key = key_of(config.data_dir)
            yield SimpleNamespace(
                ui_url=found.ui_url,
                api_url=found.api_url,
                data_dir=config.data_dir,
                key=key,
                auth=tuple(key.split(":")),
                http=http,
                view=Prefect(found.ui_url, config.data_dir),
            )


@pytest.fixture
def theirs(server, monkeypatch):
    """The same server as another `data_dir` sees it: the user's own."""
    monkeypatch.setenv("PREFECT_API_URL", server.api_url)
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", server.key)
    return server


def test_prefect_retries_a_stage_and_gives_up_on_it_even_while_its_server_hangs(theirs, store):
    def gateways():
        return [event["pid"] for event in events(store, "started") if event["name"] == "gateway"]

    def kill_gateway(n):
        os.kill(eventually(lambda: gateways()[n - 1 :])[0], signal.SIGKILL)

    [process] = [
        each for each in psutil.Process().children(recursive=True) if "flows.server" in each.cmdline()
    ]
    with ThreadPoolExecutor() as pool:
        flow = pool.submit(run, "restarts", store.data_dir)
        eventually(gateways)
        process.suspend()
        try:
            kill_gateway(1)
            eventually(lambda: "gateway_restarted" in store.health.alerts())
            eventually(lambda: store.health.alerts().keys() == {"scorer_ended", "trainer_ended"})
            kill_gateway(2)  # it had recovered, and so has its retry back
            kill_gateway(3)
        finally:
            process.resume()
        result = flow.result(PATIENCE_S)

    assert result["failure"].startswith("The gateway ended 2 times in a row, and last was killed")
    assert len(gateways()) == 3

    def shown():
        runs = [each for each in theirs.view.all("task_runs") if each["flow_run_id"] == result["run"]]
        return sorted((each["name"], each["state_name"], each["run_count"]) for each in runs)

    expected = [
        ("gateway", "Failed", 2),
        ("gateway", "Recovered", 2),
        ("scorer", "Failed", 2),
        ("trainer", "Failed", 1),
    ]
    eventually(lambda: shown() == expected, 60, shown)
    logs = [log["message"] for log in theirs.view.all("logs")]
    assert [line for line in logs if "The gateway was killed" in line and "Retry 1/1" in line]
    assert "words of" not in str(logs)


def test_a_timed_out_attempt_is_dead_before_its_retry_starts(theirs, store):
    found = run("times_out", store.data_dir)
    assert found["attempt"] > 1
    assert (found["started"], found["alive"]) == (2, 0)
    assert not (store.data_dir / "prefect" / "prefect.db").exists()


def test_a_flows_memory_does_not_grow_with_its_updates(theirs, store):
    growth = run("reports_updates", store.data_dir, count=40)["growth"]
    assert growth < 400  # Prefect's caches warm up by about 100; the events of these runs alone are 2,300
    eventually(lambda: recorded(theirs.data_dir, "task_run", "name").count("accepted v1") == 2)
    assert "rejected v0" in recorded(theirs.data_dir, "task_run", "name")


def test_a_server_that_refuses_the_key_is_one_error(theirs, store, monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "openclaw:wrong")
    with pytest.raises(UserError, match=r"answers 401\. Check the address, and the key"):
        run("waits", store.data_dir)


@pytest.fixture
def deployment(server):
    """Its id. It must still be there afterwards, and never have been run."""
    post = partial(server.http.post, auth=server.auth)
    flow_id = post("/flows/", json={"name": "precious"}).raise_for_status().json()["id"]
    created = post("/deployments/", json={"name": "mine", "flow_id": flow_id}).raise_for_status().json()
    yield created["id"]
    assert [each["id"] for each in server.view.all("deployments")] == [created["id"]]
    assert not [each for each in server.view.all("flow_runs") if each["deployment_id"]]


def test_a_stranger_on_the_machine_can_neither_read_the_key_nor_do_without_it(server, deployment):
    assert (server.data_dir / "prefect" / "key").stat().st_mode & 0o777 == 0o600
    assert len(server.auth[1]) >= 32
    for auth in (None, ("openclaw", ""), ("openclaw", "wrong")):
        for path in (
            "/deployments/bulk_delete",
            f"/deployments/{deployment}/create_flow_run",
            "/logs/filter",
        ):
            assert server.http.post(path, json={}, auth=auth).status_code == 401
        assert server.http.get("/admin/settings", auth=auth).status_code == 401
    assert server.auth[1] not in server.http.get(f"{server.ui_url}/ui-settings").raise_for_status().text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Host": "rebound.example:4200", "Origin": "http://rebound.example:4200"}, 400),
    ],
)
def test_another_site_is_refused_even_with_the_key(server, deployment, headers, status):
    answer = server.http.post("/deployments/bulk_delete", headers=headers, auth=server.auth)
    assert answer.status_code == status


def test_the_ui_works_through_a_tunnel_to_another_port(server):
    headers = {"Host": "localhost:9999", "Origin": "http://localhost:9999"}
    assert server.http.post("/flows/count", headers=headers, auth=server.auth).status_code == 200


@pytest.mark.parametrize(
    "path",
    [
        "events/in",
        "events/out",
        "logs/out",
        "task_runs/subscriptions/scheduled",
        "work_pools/p/workers/connect",
    ],
)
def test_websockets_need_the_key_and_the_origin_too(server, path):
    def log_in(token, subprotocols=("prefect",), **options):
        url = f"{server.api_url.replace('http', 'ws')}/{path}"
        with connect(url, subprotocols=subprotocols, proxy=None, open_timeout=60, **options) as socket:
            socket.send(json.dumps({"type": "auth", "token": token}))
            return json.loads(socket.recv(60))["type"]

    assert log_in(server.key) == "auth_success"
    for token in (None, "openclaw:wrong"):
        with pytest.raises(ConnectionClosed):
            log_in(token)
    with pytest.raises(InvalidStatus, match="403"):
        log_in(None, subprotocols=None)
    with pytest.raises(InvalidStatus, match="403"):
        log_in(server.key, origin="https://page.example")


def test_in_a_browser_the_key_opens_the_ui_and_another_page_can_do_nothing(server, deployment, tmp_path):
    site = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    with site, sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server", only_loopback]
        )
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.goto(server.ui_url)
        page.locator("input[type=password]").fill(server.key)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Deployments").first.click()
        expect(page.get_by_text("precious").first).to_be_visible(timeout=120_000)

        page.goto(f"http://127.0.0.1:{site.server_port}")
        for url, script in {
            f"{server.api_url}/deployments/bulk_delete": (
                "url => { fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'}) }"
            ),
            f"{server.ui_url}/v2/deployments": (
                "src => document.body.append(Object.assign(document.createElement('iframe'), {src}))"
            ),
        }.items():
            with page.expect_response(url) as answer:
                page.evaluate(script, url)
            assert answer.value.status == 403
        site.shutdown()


def test_a_server_that_does_not_answer_is_one_error_without_its_password(store, monkeypatch):
    address = f"127.0.0.1:{free_port()}/api"
    monkeypatch.setenv("PREFECT_API_URL", f"http://me:{KEY}@{address}")
    with pytest.raises(UserError, match=f"PREFECT_API_URL is http://{address}, which does not answer"):
        run("waits", store.data_dir)
