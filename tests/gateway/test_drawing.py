"""What real requests leave for the scorer to draw lessons from."""

from openclaw.lessons.book import LessonBook
from tests.gateway.harness import history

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
