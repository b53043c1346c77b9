"""Is it getting better? The approval of what serves now, against that of the base model."""

import math

from openclaw.records import BASE, Json
from openclaw.store import Store
from openclaw.store.browse import Approval, approval_by_ancestor, approval_by_version

_MAX_VERSIONS = 200
_FEWEST, _PLENTY = 10, 100
"""Bounds on the verdicts that stand for the current version, which alone has seldom had enough."""
_CLEAR_Z = 1.96


def trend(store: Store, current: str) -> Json:
    base = approval_by_version(store, [BASE])[BASE]
    recent, versions = _recent(approval_by_ancestor(store, current, _MAX_VERSIONS, 3 * _PLENTY))
    direction, summary = _of_base(base) if current == BASE else _compare(recent, versions, base)
    return {
        "direction": direction,
        "summary": summary,
        "base": base.json(),
        "recent": recent.json() | {"versions": versions},
    }


def _recent(line: list[Approval]) -> tuple[Approval, int]:
    """Pools the current version with its nearest ancestors, so one that was rolled back does not count."""
    enough = min(max(sum(each.verdicts for each in line) // 3, _FEWEST), _PLENTY)
    pooled, versions = Approval(), 0
    while versions < len(line) and pooled.verdicts < enough:
        pooled += line[versions]
        versions += 1
    return pooled, versions


def _of_base(base: Approval) -> tuple[str, str]:
    if not base.verdicts:
        return "unknown", "Too early to tell: no reply has been approved or disapproved yet."
    return "unknown", f"Nothing to compare yet: the base model is serving, with {_share(base)} approved."


def _compare(recent: Approval, versions: int, base: Approval) -> tuple[str, str]:
    if not recent.verdicts:
        return "unknown", "Too early to tell: no reply has been approved or disapproved since training began."
    whose = "the current version" if versions == 1 else f"the last {versions} versions"
    figures = f"{_share(recent)} from {whose} won approval"
    if not base.verdicts:
        return "unknown", f"Nothing to compare with: {figures}, and none from the base model has a verdict."
    figures += f", against {base.approved:,} of {base.verdicts:,} from the base model"
    z = _z(recent, base)
    if abs(z) >= _CLEAR_Z:
        return ("better", f"Yes: {figures}.") if z > 0 else ("worse", f"No, it is worse: {figures}.")
    if min(recent.verdicts, base.verdicts) < _FEWEST:
        return "unknown", f"Too early to tell: {figures}."
    return "unclear", f"No clear change: {figures}."


def _z(ours: Approval, theirs: Approval) -> float:
    """The difference of two rates, in standard errors, corrected for continuity as counts are small."""
    pooled = (ours + theirs).rate or 0.0
    scale = 1 / ours.verdicts + 1 / theirs.verdicts
    gap = (ours.rate or 0.0) - (theirs.rate or 0.0)
    corrected = abs(gap) - scale / 2
    return math.copysign(corrected / math.sqrt(pooled * (1 - pooled) * scale), gap) if corrected > 0 else 0.0


def _share(approval: Approval) -> str:
    replies = "reply" if approval.verdicts == 1 else "replies"
    return f"{approval.approved:,} of {approval.verdicts:,} rated {replies}"
