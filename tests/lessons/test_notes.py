"""How a lesson is worded in a prompt."""

import pytest

from openclaw.lessons.notes import with_bare_notes, with_notes
from openclaw.records import Lesson, LessonKind


def note(*lessons):
    [message] = with_bare_notes([{"role": "user", "content": "Hi"}], 0, lessons)
    return message["content"].removeprefix("Hi\n\n")


def test_a_fact_is_context_and_not_all_that_an_answer_may_use():
    fact = Lesson("1", "I am a vegetarian.", kind=LessonKind.FACT)
    assert note(Lesson("2", "Be brief."), fact) == (
        'Context: The user said, "I am a vegetarian."\nAnswer the question.\nBe brief.'
    )


@pytest.mark.parametrize(
    ("wish", "restated"),
    [
        ('Start with "Yum!"', ' Begin your helpful answer with the words "Yum!"'),
        ('Start your reply with "Yum!"', ""),
        ('Make "Bye" your last line.', ' End your answer with the line "Bye"'),
        ('End with "Bye".', ""),
        ("Give me only the code.", " Reply with one code block only, starting with ```"),
        ("Answer in French.", " Réponds en français."),
    ],
)
def test_a_wish_is_restated_where_a_small_model_would_misread_it(wish, restated):
    assert note(Lesson("1", wish)) == wish + restated


@pytest.mark.parametrize(
    ("lesson", "served"),
    [
        (Lesson("1", "Stop apologising."), "Stop apologising.\n\nWrite a poem."),
        (Lesson("1", "Be cheerful.", "poems"), "Be cheerful.\n\nWrite a poem."),
        (
            Lesson("1", "Use French."),
            "Use French. Réponds en français.\n\nWrite a poem. (Réponds en français.)",
        ),
        (Lesson("1", 'End with "Bye".', "poems"), 'End with "Bye".'),
        (
            Lesson("1", "I sail.", kind=LessonKind.FACT),
            'Context: The user said, "I sail."\nAnswer the question.',
        ),
    ],
)
def test_the_request_is_said_again_after_a_note_that_could_pass_for_it(lesson, served):
    [message] = with_notes([{"role": "user", "content": "Write a poem."}], 0, [lesson])
    assert message["content"] == f"Write a poem.\n\n{served}"


def test_a_long_request_is_not_said_again():
    request = "Summarise this. " + "All work and no play. " * 50
    [message] = with_notes([{"role": "user", "content": request}], 0, [Lesson("1", "Stop apologising.")])
    assert message["content"] == f"{request}\n\nStop apologising."
