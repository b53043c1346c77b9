"""How many rounds a lesson gets, by what the gate finds."""

from types import SimpleNamespace

import pytest

from openclaw.gate.lessons import LessonExam, Tally, Trial
from openclaw.records import Lesson, LessonKind
from openclaw.training.rounds import Round, next_round

CHEF, PENNY = Lesson("chef", "Say chef.", "cooking"), Lesson("penny", "Say penny.", "money")


def rounds(found, outside=32):
    """All rounds of a step in which the gate always finds, for each new lesson, `(obeyed of 8, leaks)`."""
    exam = LessonExam(None, SimpleNamespace(lessons=list(found), noted=frozenset()), "v1", seed=0)
    exam._new = list(found)
    for lesson, (obeyed, leaks) in found.items():
        trials = [Trial(None, None, at < obeyed) for at in range(8)]
        exam.tallies[lesson.id] = Tally(trials, [Trial(None, None, True)] * leaks, outside)
    taken = [Round(None, list(found), frozenset())]
    while following := next_round(taken[0], taken[-1], "trained", exam):
        taken.append(following)
    return taken


@pytest.mark.parametrize(
    ("found", "outside", "each_try"),
    [((4, 7), 32, 1), ((7, 4), 8, 3), ((2, 0), 32, 2), ((8, 11), 32, 2), ((5, 0), 32, 3), ((8, 2), 8, 3)],
)
def test_the_nearer_a_lesson_comes_the_more_rounds_it_gets_without_its_note_and_with(
    found, outside, each_try
):
    taken = rounds({CHEF: found}, outside)
    assert [each.noted for each in taken] == [set()] * each_try + [{CHEF.id}] * each_try
    assert [each.state for each in taken] == [None, *["trained"] * (each_try - 1)] * 2


def test_of_several_new_lessons_only_the_one_that_falls_short_keeps_its_note():
    assert rounds({CHEF: (8, 0), PENNY: (2, 0)})[-1].noted == {PENNY.id}


def test_a_retry_never_gets_a_note():
    retry = Lesson("retry", "Call it so.", kind=LessonKind.RETRY)
    assert [each.noted for each in rounds({retry: (2, 0)})] == [set(), set()]
