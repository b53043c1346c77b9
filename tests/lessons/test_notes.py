"""How a lesson is worded in a prompt."""

import pytest

from openclaw.lessons.notes import with_notes
from openclaw.records import Lesson, LessonKind


def note(*lessons):
    [message] = with_notes([{"role": "user", "content": "Hi"}], 0, lessons)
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
