"""The versions and their approval: the document of `/api/versions`, and the tables in Prefect's UI."""

from dataclasses import asdict

from openclaw.records import BASE, Json, Version
from openclaw.store import Store
from openclaw.store.browse import Approval, approval_by_version, approval_over_time, version_at, version_count

_POINTS = 120
_SMOOTHING = 8
"""The rate at each point is over this many verdicts at least, or over a sixteenth of them all."""


def versions_document(store: Store, limit: int = 50) -> Json:
    """The latest `limit` versions, and the current and the previous one however old they are."""
    current, previous = store.versions.current(), store.versions.previous()
    listed = {version.name: version for version in reversed(store.versions.all(limit))}
    for name in (current, previous):
        if name and name not in listed and (version := store.versions.get(name)):
            listed[name] = version
    approval = approval_by_version(store, [BASE, *listed])
    return {
        "current": current,
        "previous": previous,
        "paused": store.versions.is_paused(),
        "total": version_count(store),
        "versions": [_version(store, version, approval[name]) for name, version in listed.items()],
        "base": {"approval": approval[BASE].json()},
        "timeline": _timeline(store),
    }


def _version(store: Store, version: Version, approval: Approval) -> Json:
    return asdict(version) | {
        "checks": [{"name": c.name, "passed": c.passed, "detail": c.detail} for c in version.checks],
        "objection": version.objection or None,
        "approval": approval.json(),
        "lessons": sorted(store.lessons.held_by(version.name)),
        "dropped_lessons": sorted(store.lessons.dropped_among(store.lessons.held_by(version.name))),
    }


def _timeline(store: Store) -> list[Json]:
    """The points of the approval chart, each with the rate over a trailing window of verdicts."""
    points = approval_over_time(store, _POINTS)
    enough = max(_SMOOTHING, sum(approval.verdicts for _, approval in points) // (2 * _SMOOTHING))
    timeline = []
    for index, (at, approval) in enumerate(points):
        window = Approval()
        for _, earlier in points[index::-1]:
            window += earlier
            if window.verdicts >= enough:
                break
        timeline.append({"at": at, "version": version_at(store, at), **approval.json(), "rate": window.rate})
    return timeline


_CURVE_POINTS = 40
_BAR = 20


def turn_counts(store: Store) -> str:
    """A Markdown table of the turns in each state."""
    counts = store.turns.counts()
    rows = [
        ("Waiting for feedback", counts.waiting_for_next_state),
        ("Waiting for the judge", counts.waiting_for_verdict),
        ("Ready", counts.ready),
        ("Trained", counts.trained),
        *((f"Excluded: `{reason}`", n) for reason, n in sorted(counts.excluded.items())),
        ("**Captured**", f"**{counts.captured}**"),
    ]
    return _table([("Turns", "Count"), (":--", "--:"), *rows])


def learning_curve(store: Store) -> str:
    """A Markdown table of approval for the base and the latest versions, in the order that they served."""
    names = list(dict.fromkeys([BASE, *store.versions.promotions(_CURVE_POINTS)]))
    rows: list[tuple[object, ...]] = [("Version", "Approved", "Disapproved", "Approval", "")]
    rows.append((":--", "--:", "--:", "--:", ":--"))
    for name, approval in approval_by_version(store, names).items():
        rate = approval.rate
        drawn = ("–", "") if rate is None else (f"{rate:.0%}", ("█" * round(rate * _BAR)).ljust(_BAR, "░"))
        rows.append((f"`{name}`", approval.approved, approval.disapproved, *drawn))
    return "How each version's replies were received. Neutral verdicts count for neither side.\n\n" + _table(
        rows
    )


def _table(rows: list[tuple[object, ...]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
