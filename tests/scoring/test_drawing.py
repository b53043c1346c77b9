import asyncio

import pytest

from openclaw.lessons.book import LessonBook
from tests.scoring.scripted_judge import scripted_judge
from tests.scoring.test_worker import add_waiting, complain, scorer
from tests.support.waiting import until

WISH = "From now on, always give temperatures in Celsius."


@pytest.mark.parametrize(("method", "lessons"), [("distill", 1), ("rl", 0)])
def test_lessons_are_drawn_while_paused_and_while_the_judge_is_silent(store, method, lessons):
    async def run():
        answer = asyncio.Event()

        async def when_told(asked):
            await answer.wait()
            return [complain(asked)]

        async with scripted_judge(when_told) as server, scorer(store, server.config(), method):
            await until(lambda: not store.lesson_queue.waiting())
            assert (len(store.lessons.in_force()), store.turns.counts().waiting_for_verdict) == (lessons, 1)
            answer.set()

    store.versions.set_paused(True)
    add_waiting(store, WISH)
    asyncio.run(run())


def test_without_an_embedder_verdicts_go_on_and_the_words_wait(store, tmp_path):
    async def run():
        async with scripted_judge(complain) as server:
            config = server.config()
            missing = config.lessons.model_copy(update={"embedder": str(tmp_path)})
            async with scorer(store, config.model_copy(update={"lessons": missing})):
                await until(lambda: store.turns.counts().ready and "lessons" in store.health.alerts())

    add_waiting(store, WISH)
    asyncio.run(run())
    assert store.lesson_queue.waiting() == 2


def test_words_that_cannot_be_read_hold_up_no_others(store, monkeypatch):
    def hear(book, saying, hear=LessonBook.hear):
        if saying.words == "Poison.":
            raise RecursionError
        hear(book, saying)

    async def run():
        async with scripted_judge(complain) as server, scorer(store, server.config()):
            await until(lambda: store.lessons.in_force() and store.turns.counts().ready == 2)

    monkeypatch.setattr(LessonBook, "hear", hear)
    add_waiting(store, "Poison.")
    add_waiting(store, WISH)
    asyncio.run(run())
    assert store.lesson_queue.waiting() == 0
