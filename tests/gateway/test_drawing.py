"""What real requests leave for the scorer to draw lessons from."""

from openclaw.config.train import TrainConfig
from openclaw.lessons.book import LessonBook
from tests.gateway.harness import history, system

WISH = "From now on, always give temperatures in Celsius."


def test_a_dropped_lesson_survives_every_way_of_resending_its_chat(shared, embedder):
    store, book = shared.store, LessonBook(shared.store, embedder)

    def states_after(*texts, reply="Fine.", **fields):
        shared.chat(history(*texts), reply, **fields)
        while saying := store.lesson_queue.next():
            book.hear(saying)
        return [lesson.state for lesson in store.lessons.all()]

    assert states_after("Is it warm?", reply="It is 70 degrees.") == []
    said = "Is it warm?", "It is 70 degrees.", WISH
    assert states_after(*said) == ["noted"]
    store.lessons.drop(store.lessons.all()[0].id)

    assert states_after(*said) == ["dropped"]
    store.sessions.expire(idle_s=0)
    store.shards.seal()
    assert states_after(*said) == ["dropped"]
    assert states_after(*said, session_id="another") == ["dropped"]
    assert states_after(*said, "Fine.", "And tomorrow?") == ["dropped"]
    assert states_after(WISH) == ["dropped", "noted"]


def test_a_wish_under_an_agents_long_prompt_waits_for_the_trainer_without_an_alert(shared, embedder):
    prompt, wish = system("Use the tools well. " * 2600), "Always write dates with the year first."
    first = shared.chat([prompt, *history("When is it due?")], "On 3 May.")
    shared.chat([prompt, *history("When is it due?", "On 3 May.", wish)])
    book = LessonBook(shared.store, embedder)
    while saying := shared.store.lesson_queue.next():
        book.hear(saying)
    assert len(shared.turn(first).prompt_ids) > 13_000 > TrainConfig().max_tokens
    assert wish in [lesson.text for lesson in shared.store.lessons.untrained()]
    assert shared.status()["alerts"] == {}
