from pathlib import Path

import pytest

from openclaw.evaluation.reports import Archive, is_clearly_worse, mean_interval, rate_interval


@pytest.mark.parametrize(
    ("count", "n", "low", "high"),
    [(81, 263, 0.2553, 0.3662), (0, 20, 0, 0.1611), (1, 29, 0.0061, 0.1718), (16, 16, 0.8064, 1)],
)
def test_wilsons_interval(count, n, low, high):
    rate = rate_interval([True] * count + [False] * (n - count))
    assert (rate["rate"], rate["low"], rate["high"]) == (count / n, low, high)


def test_a_mean_has_students_interval_within_its_bounds():
    assert mean_interval([10, 12, 14], 3, 72) == {"mean": 12, "low": 7.03, "high": 16.97}
    assert mean_interval([4, 24], 3, 24) == {"mean": 14, "low": 3, "high": 24}
    assert mean_interval([7], 3, 72) == {"mean": 7, "low": None, "high": None}
    assert mean_interval([0, 20] * 8, 0, 72)["high"] == pytest.approx(10 + 2.131 * 10.328 / 4, abs=0.01)


@pytest.mark.parametrize(
    ("lost", "gained", "worse"),
    [(0, 0, False), (5, 0, False), (6, 0, True), (7, 1, False), (8, 1, True), (0, 9, False)],
)
def test_only_a_lopsided_loss_is_clearly_worse(lost, gained, worse):
    reference = [True] * lost + [False] * gained + [True] * 5
    assert is_clearly_worse([False] * lost + [True] * (gained + 5), reference) == worse


def test_only_the_latest_reports_of_each_kind_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("openclaw.evaluation.reports.REPORTS_KEPT", 2)
    reports = [
        Archive(tmp_path).keep_report({"kind": kind}, b"png") for kind in ["methods", *["versions"] * 4]
    ]
    kept = {Path(report[file]) for report in [reports[0], *reports[-2:]] for file in ("report", "plot")}
    assert set((tmp_path / "evaluations").iterdir()) == kept
