import pytest

from benchmarks.growth.stores import fill
from openclaw.observe.versions import versions_document
from openclaw.records import Check, Standing, Version
from openclaw.store import Store
from openclaw.store.browse import Approval, approval_by_version, approval_over_time
from openclaw.store.forgetting import forget
from tests.observe.stores import judged, serve


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "data", durable=False)


def test_approval_follows_late_feedback_and_forgetting(store):
    first, *_ = judged(store, [-1, -1, 0, 0.5], session_id="a", seal=True)
    judged(store, [1], "v1", session_id="b")

    def totals():
        return list(approval_by_version(store, ["base", "v1"]).values())

    assert totals() == [Approval(1, 2), Approval(1, 0)]
    store.feedback.give(first.turn_id, score=1.0)
    assert totals() == [Approval(2, 1), Approval(1, 0)]
    forget(store, session_id="a")
    assert totals() == [Approval(), Approval(1, 0)]
    forget(store, session_id="b")
    assert versions_document(store)["timeline"] == []
    assert not store.ledger.value("SELECT count(*) FROM approval_by_run")


def test_the_timeline_holds_every_verdict_once_at_any_scale(tmp_path):
    store = fill(tmp_path / "data", 700)
    forget(store, before=store.ledger.value("SELECT created_at FROM turns WHERE seq = 150"))
    late = store.ledger.value("SELECT turn_id FROM turns WHERE reward < 0")
    store.feedback.give(late, score=1.0)
    truth = Approval(*store.ledger.execute("SELECT sum(reward > 0), sum(reward < 0) FROM turns").fetchone())
    for points in (1, 4, 9, 120, 1000):
        timeline = approval_over_time(store, points)
        assert 0 < len(timeline) <= points
        assert sum((approval for _, approval in timeline), Approval()) == truth
        assert [at for at, _ in timeline] == sorted(at for at, _ in timeline)


def test_the_versions_document_keeps_the_current_version_in_view(store):
    serve(store, "v1")
    judged(store, [1, 1, -1, 1], "v1")
    checks = (Check("drift", True, "it stayed near"), Check("refusals", False, "it refused"))
    store.versions.add(Version("v2", "v1", 2, 0.0, "rl", 4, {}, Standing.REJECTED, checks, kept=False))
    document = versions_document(store, limit=1)
    rejected, current = document["versions"]
    assert (document["current"], document["previous"], document["total"]) == ("v1", "base", 2)
    assert (rejected["objection"], rejected["kept"], rejected["approval"]["rate"]) == (
        "it refused",
        False,
        None,
    )
    assert (current["objection"], current["approval"]["rate"]) == (None, 0.75)
    assert [point["rate"] for point in document["timeline"]] == [1, 1, 2 / 3, 0.75]
    assert {point["version"] for point in document["timeline"]} == {"v1"}
