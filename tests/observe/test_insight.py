"""What RL-Insight is sent, when, and how often."""

import json
import re
import socket
import subprocess
import sys
import time
from importlib.resources import files

import pytest

from openclaw.config import Config
from openclaw.engine.http_server import LOOPBACK, url_of
from openclaw.observe import export
from openclaw.observe.metrics import Metrics
from openclaw.observe.status import status
from openclaw.records import NextState, Verdict, Version
from openclaw.store import outbox
from openclaw.store.forgetting import forget
from openclaw.store.outbox import Outbox, Series
from tests.support.background import in_background
from tests.support.collector import Collector, samples
from tests.support.turns import add_judged, make_turn
from tests.support.waiting import eventually

DASHBOARD = "config/services/grafana/dashboards/agent_loop_trajectory/agent_loop_trajectory.json"
KEY = "sk-proj-" + "Ab3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0" * 2


@pytest.fixture
def collector():
    with Collector().serving() as collector:
        yield collector


@pytest.fixture(autouse=True)
def _quick_rounds(monkeypatch):
    monkeypatch.setattr(export, "EVERY_S", 0.02)
    monkeypatch.setattr(export, "RETRY_S", 0.02)


@pytest.fixture
def box(store):
    """Pushing has been on since before any turn."""
    box = Outbox(store)
    box.open(0)
    return box


def exporting(store, url):
    config = Config(data_dir=store.data_dir, observe={"insight_url": url, "experiment": "mine"})
    return in_background(export.export_forever(config, store))


def new_turn(store, session_id, **changes):
    index = store.sessions.next_index(session_id)
    return make_turn(**{"session_id": session_id, "turn_index": index, "created_at": time.time()} | changes)


def ended(store, session_id="s", turns=1, **changes):
    made = [add_judged(store, new_turn(store, session_id, **changes), seal=False) for _ in range(turns)]
    store.sessions.close(session_id)
    store.shards.seal()
    return [turn.turn_id for turn in made]


def push_all(store, box, collector):
    with exporting(store, collector.url):
        eventually(lambda: not box.due(1))
    return [span["generation_id"] for span in collector.spans("gateway_generation")]


def calling(name, arguments):
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def panel_rows(panel, spans, **variables):
    """Run the panel's TraceQL query, from the installed package, on the spans."""
    spec = json.loads(files("rl_insight").joinpath(DASHBOARD).read_text())["spec"]["elements"][panel]["spec"]
    query = spec["data"]["spec"]["queries"][0]["spec"]["query"]["spec"]["query"]
    query = re.sub(r"\$\{(\w+)\}", lambda name: variables[name[1]], query)
    conditions, columns = re.fullmatch(r"\{(.*)\} \| select\((.*)\)", query).groups()
    holds = {"=": lambda a, b: a == b, ">=": lambda a, b: a >= b, "=~": lambda a, b: re.fullmatch(b, a)}
    for condition in conditions.replace("resource.service.name", "span.service").split(" && "):
        name, operator, value = re.fullmatch(r"span\.([\w.]+) ?(=~|>=|=) ?(.*)", condition).groups()
        spans = [span for span in spans if name in span and holds[operator](span[name], json.loads(value))]
    return [{name: span[name] for name in re.findall(r"span\.(\w+)", columns)} for span in spans]


def test_the_packages_dashboard_finds_a_branching_session(store, box, collector):
    store.versions.add(Version("v3", "v2", 3, 0.0, "rl", 1, {}))
    common = {"policy_version": "v3", "duration_s": 2.0}
    first = new_turn(store, "a(b", reply=calling("read", {"path": "é.txt"}), **common)
    add_judged(store, first, reward=1.0)
    store.versions.add(Version("v4", "v3", 4, 0.0, "rl", 1, {}, flow_run="run"))
    store.turns.mark_trained(store.turns.ready(1), "v4")
    add_judged(store, new_turn(store, "a(b", parent_id=first.turn_id, **common), hints=["Be brief."])
    last = new_turn(store, "a(b", parent_id=first.turn_id, finish_reason="length", **common)
    store.turns.capture(last)
    store.sessions.close("a(b")
    store.shards.seal()
    push_all(store, box, collector)

    scraped = samples(Metrics(store).render(status(store))[0].decode())
    (run,), (sample,), (session,), chains = (
        [each.labels for each in scraped if each.name == f"rl_insight_monitor_agent_loop_{level}_info"]
        for level in ("run", "sample", "session", "traj")
    )
    assert (run["project"], run["experiment_name"], run["global_steps"]) == ("openclaw-rl", "mine", "3")
    assert session["sample"] == sample["sample"]
    assert {chain["leaf"]: chain["title"] for chain in chains} == {
        f"{session['sess_key']}/traj=0": "Trajectory #0 · reward 0 · 2 turns",
        f"{session['sess_key']}/traj=1": "Trajectory #1 · reward 0 · 1 turns",
    }

    def rows(panel):
        chosen = {"project": run["project"], "experiment": "mine", "step": "3", "traj": "0"}
        return panel_rows(f"agent-loop-{panel}", collector.spans(), session=session["sess_key"], **chosen)

    assert [tuple(row.values()) for row in rows("repeat-overview")] == [
        (1, "tool_calls"),
        (2, "stop"),
        (3, "length"),
    ]
    assert [tuple(row.values()) for row in rows("repeat-details")] == [
        (1, "tool", '["read"]', '[{"path": "é.txt"}]', "tool_calls", "", "", 3, 2),
        (2, "llm", "", "", "stop", "", "Boil it.", 3, 2),
    ]
    assert [(row["status"], row["reward"], row["error"]) for row in rows("task-summary")] == [
        ("trained", 1, ""),
        ("ready", -1, ""),
        ("excluded", 0, "unjudged"),
    ]
    assert [(row["runner_name"], row["num_trajectories"]) for row in rows("session-summary")] == [("a(b", 2)]
    trained, hinted, _ = collector.spans("agent_task")
    assert (trained["trained_version"], trained["trained_step"], trained["flow_run"]) == ("v4", 4, "run")
    assert hinted["hints"] == "Be brief."
    (whole,) = collector.spans("agent_session")
    assert (whole["start"], whole["end"]) == pytest.approx(
        (first.created_at * 1e9, (last.created_at + 2) * 1e9), abs=1e4
    )


def test_every_text_is_redacted_and_cut(store, box, collector):
    pem = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END PRIVATE KEY-----"
    arguments = {"password": "hunter2-Zq81", "a": [{"b": f"line\n{KEY}"}, pem], KEY: 1, "long": "x " * 9000}
    text = f"Use {KEY} \x00" + "word " * 9000
    reply = calling(KEY, arguments) | {"content": text, "reasoning_content": text * 3}
    add_judged(store, new_turn(store, f"chat {KEY}", reply=reply, request=text), hints=[text])
    store.sessions.close(f"chat {KEY}")
    push_all(store, box, collector)

    sent = b"".join(collector.bodies) + Metrics(store).render(status(store))[0]
    for secret in (KEY[8:30], "hunter2", "MIIEvQ"):
        assert secret.encode() not in sent
    texts = [value for span in collector.spans() for value in span.values() if isinstance(value, str)]
    assert sum(value.startswith("Use ") for value in texts) == 5
    assert max(map(len, texts)) <= 2000


def test_a_session_is_due_once_it_has_ended_and_its_verdicts_are_in(store, box, monkeypatch):
    turn = new_turn(store, "s")
    store.turns.capture(turn)
    store.turns.attach_next_state(turn.turn_id, NextState("user", "No."))
    store.sessions.close("s")
    add_judged(store, new_turn(store, "live"))
    assert box.due(9) == []
    store.turns.record_verdict(turn.turn_id, Verdict(-1.0))
    store.shards.seal()
    assert box.due(9) == ["s"]
    with store.processes.hold("trainer"):
        assert box.due(9) == []
        monkeypatch.setattr(outbox, "TRAINING_PATIENCE_S", -1)
        assert box.due(9) == ["s"]


def test_each_turn_goes_once_through_restarts_long_sessions_and_resumptions(store, box, collector):
    ids = ended(store, turns=outbox.TURNS_PER_PUSH + 1)
    assert push_all(store, box, collector) == ids
    ids += ended(store)
    assert push_all(store, box, collector) == ids
    assert [span["session"] for span in collector.spans("agent_session")] == ["0", "32", "33"]


def test_what_was_said_while_it_was_off_is_never_sent(store, box, collector):
    store.health.alert("insight", "Left from the last run.")
    with exporting(store, None):
        eventually(lambda: not store.health.alerts())
    ended(store, "private")
    store.health.alert("insight", "Cleared after the first round.")
    with exporting(store, collector.url + "/v1/traces"):
        eventually(lambda: not store.health.alerts())
        ids = ended(store, "shared")
        eventually(lambda: not box.due(1))
    assert [span["generation_id"] for span in collector.spans("gateway_generation")] == ids
    assert collector.paths == ["/v1/traces"]


def test_a_forgotten_session_is_not_sent(store, box, collector):
    ended(store, "regretted")
    ids = ended(store, "kept")
    forget(store, session_id="regretted")
    assert push_all(store, box, collector) == ids


@pytest.mark.parametrize("status", [307, 404, 503])
def test_a_refusal_is_an_alert_and_is_tried_again_at_the_same_url(store, box, collector, status, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", collector.url)
    monkeypatch.setenv("RL_INSIGHT_SERVER_URL", f"{collector.url}/elsewhere")
    collector.status = status
    ids = ended(store)
    with exporting(store, collector.url.replace("//", "//me:hunter2@")):
        alert = eventually(lambda: store.health.alerts().get("insight"))
        collector.status = 200
        eventually(lambda: not store.health.alerts())
    assert f"answers {status}" in alert and "hunter2" not in alert
    assert [span["generation_id"] for span in collector.spans("gateway_generation")] == ids
    assert set(collector.paths) == {"/v1/traces"}
    assert len(set(collector.bodies)) == 1, "a retry has the same span ids"


def test_a_dead_or_silent_collector_is_an_alert_and_loses_nothing(store, box, collector, monkeypatch):
    ended(store)
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        with exporting(store, url_of(deaf)):
            eventually(lambda: "cannot be reached" in store.health.alerts().get("insight", ""))
    collector.hanging = True
    monkeypatch.setattr(export, "TIMEOUT_S", 0.1)
    with exporting(store, collector.url):
        eventually(lambda: "did not answer" in store.health.alerts()["insight"])
    assert box.due(9) == ["s"]


def test_a_missing_package_is_an_alert_that_names_the_extra(store, collector, monkeypatch):
    monkeypatch.setitem(sys.modules, "rl_insight", None)
    monkeypatch.delitem(sys.modules, "openclaw.observe.insight", raising=False)
    with exporting(store, collector.url):
        assert "openclaw-rl[insight]" in eventually(lambda: store.health.alerts().get("insight"))


def test_an_export_that_crashes_ends_alone_with_an_alert(store, box, collector, monkeypatch, caplog):
    monkeypatch.setattr(export, "write_curves", lambda store: {}["private words"])
    with exporting(store, collector.url) as task:
        alert = eventually(lambda: task.result() if task.done() else store.health.alerts().get("tensorboard"))
        ended(store)
        eventually(lambda: collector.spans("gateway_generation"))
        assert not task.done()
    assert "KeyError" in alert and "private" not in alert
    assert caplog.text.count("Traceback") == 1


def test_the_series_are_bounded_in_number_and_age(box, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_SERIES", 3)
    for n in range(6):
        box.mark_pushed([], [Series("info", {"n": str(n)})])
    assert [series.labels["n"] for series in box.series()] == ["3", "4", "5"]
    monkeypatch.setattr(outbox, "SERIES_LIFETIME_S", -1)
    assert box.series() == []


def test_the_libraries_load_late_and_bring_no_ray_no_torch_and_no_network(store, tmp_path):
    ended(store)
    store.versions.add(Version("v1", "base", 1, 0.0, "rl", 1, {"loss": 1.0}))
    script = """
import pathlib, sys
def loaded(*names): return [name for name in names if name in sys.modules]
def offline(event, _):
    assert not event.startswith(("socket.connect", "socket.get", "socket.send")) or "hostname" in event, event
sys.addaudithook(offline)
import openclaw
assert not loaded("pydantic", "pyarrow", "sqlite3")
from openclaw.observe import export
assert not loaded("rl_insight", "tensorboard")
from openclaw.observe.insight import report
store = export.Store(pathlib.Path(sys.argv[1]))
assert report(export.SessionSummary(store, "s").part([store.sessions.latest_turn("s")]), "mine", 0).spans
export.write_curves(store)
assert loaded("rl_insight", "tensorboard", "ray", "torch") == ["rl_insight", "tensorboard"]
"""
    subprocess.run([sys.executable, "-c", script, store.data_dir], check=True, cwd=tmp_path)
