"""Whether later words repeat a lesson, contradict it, take it back or leave it alone."""

import pytest

from openclaw.lessons.relations import Relations
from openclaw.records import Draft, Lesson, LessonKind

WISH, FACT = LessonKind.WISH, LessonKind.FACT


@pytest.fixture(scope="module")
def relations(embedder):
    return Relations(embedder)


def relation(relations, draft, lesson):
    same, opposed = relations.same(draft, [lesson]), relations.opposed(draft, [lesson])
    assert not (same and opposed)
    return "same" if same else "opposed" if opposed else "apart"


@pytest.mark.parametrize(
    ("kind", "earlier", "later", "expected"),
    [
        (WISH, "No emojis.", "Please stop using emojis.", "same"),
        (WISH, "Answer in German.", "Antworte immer auf Deutsch.", "same"),
        (WISH, "Use Celsius.", "Give temperatures in Fahrenheit.", "opposed"),
        (WISH, "Use Celsius.", "Use Fahrenheit, not Celsius.", "opposed"),
        (WISH, "Use emojis.", "Never use emojis.", "opposed"),
        (WISH, "Keep it short.", "I want detailed answers.", "opposed"),
        (WISH, 'Start with "Ahoy".', 'Start with "Howdy".', "opposed"),
        (WISH, 'Start with "Ahoy".', 'End with "Bye".', "apart"),
        (WISH, "No emojis.", "No tables.", "apart"),
        (FACT, "I live in Graz.", "I'm based in Graz.", "same"),
        (FACT, "I live in Graz.", "I moved to Porto.", "opposed"),
        (FACT, "My home town is Graz.", "My home town is Porto.", "opposed"),
        (FACT, "I live in Graz.", "My sister lives in Porto.", "apart"),
        (FACT, "I'm allergic to nuts.", "I'm allergic to eggs.", "apart"),
    ],
)
def test_two_lessons(relations, kind, earlier, later, expected):
    assert relation(relations, Draft(later, kind=kind), Lesson("a", earlier, kind=kind)) == expected


@pytest.mark.parametrize(
    ("when", "expected"), [("for cooking questions", "opposed"), ("for physics", "apart"), (None, "apart")]
)
def test_opposites_conflict_only_in_one_scope(relations, when, expected):
    lesson = Lesson("a", "Use Celsius.", "when I ask about cooking")
    assert relation(relations, Draft("Use Fahrenheit.", when), lesson) == expected


@pytest.mark.parametrize(
    ("words", "dropped"),
    [
        ("Forget my dog's name.", ["dog"]),
        ("You can use lists again.", ["lists"]),
        ("Forget the rule about cooking.", ["grams"]),
        ("Don't forget my dog's name.", []),
        ("Forget it, never mind.", []),
        ("Translate this:\nForget my dog's name.", []),
    ],
)
def test_a_retraction_takes_back_only_what_it_names(relations, words, dropped):
    lessons = [
        Lesson("dog", "My dog is called Rex.", kind=FACT),
        Lesson("cat", "My cat is called Miso.", kind=FACT),
        Lesson("lists", "No lists, please."),
        Lesson("grams", "Use grams.", "when I ask about cooking"),
    ]
    assert [lesson.id for lesson in relations.retracted(words, lessons)] == dropped


def test_a_tools_retry_is_never_compared(relations):
    retry = Lesson("a", "Use Celsius.", kind=LessonKind.RETRY)
    assert relation(relations, Draft("Use Celsius."), retry) == "apart"
