"""The tables in Prefect's UI: the turns in each state, and approval by version."""

from openclaw.records import BASE
from openclaw.store import Store
from openclaw.store.browse import approval_by_version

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
