"""Does anything cost more in a store of 100,000 turns than in one of 10,000, and what does a turn weigh?

It also compares a session of 300 turns with one of 30.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figure import Figure

SIZES = (10_000, 100_000)


def measure() -> Iterator[Figure]:
    # Late, or the process whose memory `replay` measures would load a gateway too.
    from benchmarks.growth import costs, dashboard, disk, long_session, replay, stores

    with TemporaryDirectory() as folder:
        small, large = (stores.fill(Path(folder, str(size)), size) for size in SIZES)
        yield from costs.of_the_loop(small, large)
        yield from dashboard.answers(small, large)
        yield costs.of_forgetting(small, large)
        yield from replay.reading(Path(folder, "replay"), SIZES)
        yield disk.ledger_rows(small, large)
        yield from disk.agent_turns(Path(folder, "agent"))
        yield from long_session.reading(Path(folder, "long"))
