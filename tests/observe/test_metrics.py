import sqlite3

from openclaw.observe.metrics import Metrics
from openclaw.observe.status import status
from openclaw.records import Standing, Version
from tests.support.collector import samples
from tests.support.turns import add_judged


def scrape(metrics, document):
    body, _ = metrics.render(document)
    return {
        (each.name.removeprefix("openclaw_"), *each.labels.values()): each.value
        for each in samples(body.decode())
    }


def test_the_ledgers_figures_are_read_at_each_scrape(store):
    metrics = Metrics(store)
    assert scrape(metrics, status(store))["turns", "ready"] == 0
    add_judged(store)
    add_judged(store, reward=0.0)
    store.versions.add(Version("v7", "base", 7, 0.0, "rl", 1, {}))
    store.versions.add(Version("v8", "v7", 8, 0.0, "rl", 1, {}, Standing.REJECTED))
    with store.versions.write("v7", "base"):
        pass
    store.versions.promote("v7")
    store.health.count("drop", "aborted", 3)
    store.health.alert("judge", "The judge is down.")
    note = {"phase": "training", "batch_size": 4, "quiet_s": 20, "rejected_in_a_row": 1}
    store.health.set_note("trainer", note | {"metrics": {"loss": 0.5, "grad_norm": float("nan")}})
    with store.processes.hold("trainer"):
        found = scrape(metrics, status(store))
    expected = {
        ("turns", "ready"): 1,
        ("turns_excluded", "no_signal"): 1,
        ("drops_total", "aborted"): 3,
        ("drops_total", "refused"): 0,
        ("links", "new"): 2,
        ("versions", "accepted"): 1,
        ("versions", "rejected"): 1,
        ("version_depth",): 7,
        ("rejections_in_a_row",): 1,
        ("trainer_phase", "training"): 1,
        ("last_step", "loss"): 0.5,
        ("stage_up", "trainer"): 1,
        ("stage_up", "scorer"): 0,
        ("alert", "judge"): 1,
        ("ledger_up",): 1,
    }
    assert {key: found[key] for key in expected} == expected


def test_requests_are_still_counted_when_the_ledger_fails(store, monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("disk I/O error")

    metrics, last_known = Metrics(store), status(store)
    metrics.observe("captured", 0.7, 0.2, 100, 10)
    metrics.observe("refused", 0.01, None, 0, 0)
    monkeypatch.setattr(store.ledger, "execute", fail)
    found = scrape(metrics, last_known)
    assert found["ledger_up",] == 0
    assert found["request_seconds_sum", "captured"] == 0.7
    assert found["first_token_seconds_count",] == 1
    assert (found["tokens_total", "prompt"], found["tokens_total", "reply"]) == (100, 10)
