"""One scorer for several people."""

import asyncio

import pytest

from openclaw.config import Config
from openclaw.engine.client import EngineClient, EngineInfo
from openclaw.lessons.book import LessonBook
from openclaw.records import NextState, Verdict
from openclaw.scoring import worker
from openclaw.scoring.judges.base import Case, JudgeError
from openclaw.scoring.judges.factory import open_judge
from openclaw.store.people import People
from tests.scoring.scripted_judge import scripted_judge
from tests.scoring.test_worker import add_waiting, complain, scorer
from tests.support.waiting import until


@pytest.fixture
def people(store):
    return People(store)


def add(people, name):
    return people.store(people.add(name)[0])


def judge_until(store, judge, condition):
    async def run():
        task = asyncio.create_task(worker.Worker(store, judge, 1).run())
        await until(lambda: condition() or task.done())
        assert not task.done()
        task.cancel()

    asyncio.run(run())


def test_a_talkative_person_holds_up_neither_verdicts_nor_lessons(store, people, monkeypatch):
    heard = []

    def hear(book, saying, hear=LessonBook.hear):
        heard.append(saying.words)
        hear(book, saying)

    async def run():
        async with scripted_judge(complain) as server, scorer(store, server.config(concurrency=1, votes=1)):
            await until(lambda: store.turns.counts().ready == 6 and second.turns.counts().ready)
            await until(lambda: not store.lesson_queue.waiting() and second.lessons.in_force())
            assert any("Fahrenheit" in asked.prompt for asked in server.asked[:4])

    monkeypatch.setattr(LessonBook, "hear", hear)
    second = add(people, "second")
    for _ in range(6):
        add_waiting(store, "From now on, always give temperatures in Celsius.")
    add_waiting(second, wish := "From now on, always give temperatures in Fahrenheit.")
    asyncio.run(run())
    assert heard.index(wish) < 4
    [ours], [theirs] = store.lessons.all(), second.lessons.all()
    assert "Celsius" in ours.text and "Fahrenheit" in theirs.text and store.lessons.in_force()


def test_one_persons_failures_and_removal_hold_up_nobody_and_alert_nobody_else(store, people, monkeypatch):
    async def judge(case):
        if case.next_state.text == "poison":
            raise RecursionError
        if case.next_state.text == "goodbye":
            people.remove("leaving")
            add_waiting(add(people, "late"))
        return Verdict(1.0)

    monkeypatch.setattr(worker, "_ATTEMPTS_BEFORE_ALERT", 1)
    failing, poisoned, leaving = (add(people, name) for name in ("failing", "poisoned", "leaving"))
    for whose, said in ((failing, "Hm."), (poisoned, "poison"), (leaving, "goodbye")):
        add_waiting(whose, said)
    failing.ledger.execute("CREATE TRIGGER fail BEFORE UPDATE ON turns BEGIN SELECT raise(ABORT, 'no'); END")
    judge_until(store, judge, lambda: leaving.is_removed() and people.store("late").turns.counts().ready)
    assert list(poisoned.health.alerts()) == ["judge"] and not store.health.alerts()
    assert failing.turns.counts().waiting_for_verdict == 1


@pytest.mark.parametrize("launch", [False, True])
def test_the_judges_engine_caches_each_persons_words_apart(store, tiny_model, monkeypatch, launch):
    salts = []

    async def info(_):
        return EngineInfo("model", 4096)

    async def call(_, method, path, body):
        salts.append(body.get("cache_salt"))
        raise JudgeError("Enough.")

    async def run():
        judge = {"kind": "label"} | ({"launch": True, "model": str(tiny_model)} if launch else {})
        config = Config(model={"name": str(tiny_model)}, judge=judge)
        async with open_judge(config, store, hints=False) as judge:
            for person_id in ("a1", "", "b2"):
                with pytest.raises(JudgeError, match="Enough"):
                    await judge(Case("Hi.", "Hello.", NextState("user", "No."), person_id))

    monkeypatch.setattr(EngineClient, "info", info)
    monkeypatch.setattr(EngineClient, "_call", call)
    asyncio.run(run())
    assert salts == ["a1", None, "b2"]
