import asyncio
import sqlite3
from contextlib import asynccontextmanager

import pytest

from openclaw.config import Config
from openclaw.records import NextState, Verdict
from openclaw.scoring import worker
from openclaw.scoring.__main__ import main
from openclaw.scoring.judges import models
from openclaw.scoring.judges.base import JudgeDown
from tests.scoring.scripted_judge import refusal, scripted_judge
from tests.support.turns import make_turn
from tests.support.waiting import until

HINT = "Write it in prose."


def complain(asked):
    return f"[HINT_START]{HINT}[HINT_END]" if asked.wants_hint else r"\boxed{-1}"


def add_waiting(store, said="No lists.", **changes):
    store.turns.capture(turn := make_turn(**changes))
    store.turns.attach_next_state(turn.turn_id, NextState("user", said))
    return turn


@asynccontextmanager
async def scorer(store, config, method="distill"):
    train = config.train.model_copy(update={"method": method})
    async with asyncio.TaskGroup() as group:
        task = group.create_task(main(config.model_copy(update={"data_dir": store.data_dir, "train": train})))
        yield
        task.cancel()


@pytest.mark.parametrize(("method", "hints"), [("distill", (HINT,)), ("rl", ())])
def test_a_turn_is_judged_and_sealed_whole(store, method, hints):
    async def run():
        async with scripted_judge(complain) as server, scorer(store, server.config(), method):
            await until(lambda: store.turns.counts().ready)
            assert any(asked.wants_hint for asked in server.asked) == bool(hints)

    turn = add_waiting(store, request="long " * 20_000)
    asyncio.run(run())
    (judged,) = store.turns.ready(9)
    assert (judged.turn, judged.verdict) == (turn, Verdict(-1.0, (-1, -1, -1), hints))


def test_concurrency_is_used_and_bounded(store):
    async def run():
        async def when_full(asked):
            await until(lambda: server.most_in_flight >= 3)
            await asyncio.sleep(0.05)
            return [complain(asked)]

        async with scripted_judge(when_full) as server, scorer(store, server.config(concurrency=3), "rl"):
            await until(lambda: store.turns.counts().ready == 9)
        assert (server.most_in_flight, len(server.asked)) == (3, 27)

    for _ in range(9):
        add_waiting(store)
    asyncio.run(run())


@pytest.mark.parametrize("failure", [lambda: "", lambda: refusal(400), lambda: refusal(500)])
def test_one_bad_turn_blocks_nobody_and_gets_no_reward(store, failure):
    async def run():
        async with (
            scripted_judge(
                lambda asked: failure() if "poison" in asked.prompt else complain(asked)
            ) as server,
            scorer(store, server.config(concurrency=1)),
        ):
            await until(lambda: store.turns.counts().ready == 2)

    for said in ("poison", "No lists.", "No lists."):
        add_waiting(store, said)
    asyncio.run(run())
    assert store.turns.counts().waiting_for_verdict == 1


@pytest.mark.parametrize("status", [401, 503])
def test_an_outage_is_reported_loses_nothing_and_ends(store, monkeypatch, status):
    monkeypatch.setattr(JudgeDown, "alert_after_s", 0.0)
    monkeypatch.setattr(models, "_MISCONFIGURED_PAUSE_S", 1.0)

    async def run():
        async with scripted_judge(lambda _: refusal(status)) as server, scorer(store, server.config()):
            await until(lambda: "judge" in store.health.alerts())
            assert str(status) in store.health.alerts()["judge"]
            assert store.turns.counts().waiting_for_verdict == 30
            assert len(server.asked) < 30
            server.script = complain
            await until(lambda: store.turns.counts().ready == 30 and not store.health.alerts())

    for _ in range(30):
        add_waiting(store)
    asyncio.run(run())


def test_an_engine_that_is_still_starting_raises_no_alert(store, tiny_model, monkeypatch):
    monkeypatch.setattr(JudgeDown, "alert_after_s", 0.0)

    async def run():
        async with scorer(store, Config(model={"name": str(tiny_model)}, judge={"kind": "label"})):
            await until(lambda: store.ledger.value("SELECT attempts FROM judge_queue") >= 2)
            assert not store.health.alerts()

    add_waiting(store)
    asyncio.run(run())
    assert store.turns.counts().waiting_for_verdict == 1


def test_the_worker_survives_a_failing_store(store, monkeypatch):
    def fail_once(owner, name, error):
        def failing(*_):
            monkeypatch.delattr(owner, name)
            raise error

        monkeypatch.setattr(owner, name, failing)

    async def approve(_):
        fail_once(store.shards, "seal", OSError("disk full"))
        return Verdict(1.0)

    async def run():
        task = asyncio.create_task(worker.Worker(store, approve, 1).run())
        await until(lambda: store.turns.counts().ready or task.done())
        task.cancel()

    monkeypatch.setattr(worker, "_STORE_PAUSE_S", 0.01)
    add_waiting(store)
    fail_once(store.turns, "awaiting_verdict", sqlite3.OperationalError("database is locked"))
    fail_once(store.turns, "record_verdict", sqlite3.OperationalError("disk is full"))
    asyncio.run(run())
    assert store.turns.counts().ready == 1
