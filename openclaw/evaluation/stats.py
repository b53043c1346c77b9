"""95% intervals, and the test of whether one version is worse than another."""

import math
import statistics
from collections.abc import Sequence

from openclaw.records import Json

_Z = 1.959964
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
"""Student's t for one to ten degrees of freedom."""


def rate(marks: Sequence[bool]) -> Json:
    """With Wilson's interval."""
    count, n = sum(marks), len(marks)
    centre = (count + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(count * (n - count) / n + _Z**2 / 4) / (n + _Z**2)
    low, high = (round(abs(bound), 4) for bound in (centre - half, centre + half))
    return {"rate": count / n, "low": low, "high": high, "count": count, "of": n}


def mean(values: Sequence[float], least: float, most: float) -> Json:
    """With Student's interval, cut to what the values can be. One value has none."""
    centre, freedom = statistics.fmean(values), len(values) - 1
    if not freedom:
        return {"mean": centre, "low": None, "high": None}
    t = _T[freedom - 1] if freedom <= len(_T) else _Z + 2.372 / freedom + 3.1 / freedom**2
    half = t * statistics.stdev(values) / math.sqrt(len(values))
    return {
        "mean": centre,
        "low": round(max(centre - half, least), 2),
        "high": round(min(centre + half, most), 2),
    }


def is_clearly_worse(marks: Sequence[bool], reference: Sequence[bool]) -> bool:
    """McNemar's exact test, one-sided at 2.5%. Only the questions on which the two differ count."""
    lost = sum(was and not now for now, was in zip(marks, reference, strict=True))
    gained = sum(now and not was for now, was in zip(marks, reference, strict=True))
    as_lopsided = sum(math.comb(lost + gained, k) for k in range(gained + 1))
    return 40 * as_lopsided <= 1 << (lost + gained)
