"""What the loop asks of the store."""

import asyncio
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.figure import Figure
from benchmarks.growth.compare import SAME, Work, median_ms
from openclaw.gateway.capture import Recorder
from openclaw.gateway.linking import Placement
from openclaw.observe.conversations import transcript_page
from openclaw.records import Link
from openclaw.store import Store, upkeep
from openclaw.store.forgetting import forget
from openclaw.store.replies import Mark
from tests.support.turns import add_judged, make_turn

ROUNDS = 200
BATCH = 8


def of_the_loop(small: Store, large: Store) -> Iterator[Figure]:
    with asyncio.Runner() as runner, ThreadPoolExecutor(1) as threads:
        few, many = Recorder(small, threads), Recorder(large, threads)
        baseline = _works(small, few, runner)
        for name, work in _works(large, many, runner).items():
            yield Figure(name, *median_ms(work, baseline[name], ROUNDS), "ms", at_most=SAME)
    reads = (partial(transcript_page, store, _first_session(store)) for store in (large, small))
    yield Figure("Reading one session", *median_ms(*reads, ROUNDS), "ms")


def of_forgetting(small: Store, large: Store) -> Figure:
    works = (partial(forget, store, session_id=_first_session(store)) for store in (large, small))
    return Figure("Forgetting a session, which rewrites the ledger", *median_ms(*works, 1), "ms")


def _works(store: Store, recorder: Recorder, runner: asyncio.Runner) -> dict[str, Work]:
    for _ in range(BATCH):
        add_judged(store)

    def capture() -> None:
        name = uuid.uuid4()
        mark = Mark(name.bytes[:8], name.bytes[8:], None)
        runner.run(
            recorder.capture(
                make_turn(session_id=name.hex),
                Placement(name.hex, name.hex, Link.NEW),
                mark,
                None,
                store.sessions.forget_count(),
            )
        )

    def start() -> None:
        """What the gateway asks of the store before it serves, and its first chores."""
        opened = Store(store.data_dir, durable=False)
        opened.shards.reconcile()
        Recorder(opened, ThreadPoolExecutor(1))
        opened.sessions.expire(3600)
        upkeep.Upkeep(opened, turn_days=365).step()

    def next_batch() -> None:
        assert store.turns.batch_due(BATCH, 20)
        assert len(store.turns.ready(BATCH)) == BATCH

    return {
        "Capturing a turn": capture,
        "The store's part of start-up": start,
        "The trainer's next batch": next_batch,
    }


def _first_session(store: Store) -> str:
    return store.ledger.value("SELECT session_id FROM turns WHERE seq = 1")
