"""The same work on the small store and on the large one."""

import statistics
import time
from collections.abc import Callable

SAME = 1.2
"""The highest ratio that counts as the same cost."""

Work = Callable[[], object]


def median_ms(large: Work, small: Work, rounds: int) -> tuple[float, float]:
    """The two take turns, so that whatever else the machine does weighs on both alike."""
    timings = [(_ms(large), _ms(small)) for _ in range(rounds)]
    ours, baseline = map(statistics.median, zip(*timings, strict=True))
    return ours, baseline


def _ms(work: Work) -> float:
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)
