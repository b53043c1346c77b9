"""Decide what a step on lessons trains next, from what the gate found after its last round.

It first tries to teach the weights to do without the note. A small model learns a manner far more easily
than it learns to tell a topic, so if that fails the step starts over, and teaches it to follow the note.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from openclaw.gate.lessons import LessonExam
from openclaw.records import Lesson, LessonKind
from openclaw.training.backends.base import Checkpoint

_IF_CONFUSED, _ROUNDS, _IF_PROMISING = 1, 2, 3
"""The rounds of one try."""
MOST_ROUNDS = 2 * _IF_PROMISING
_IF_IGNORED, _IF_LEAKING = 2.0, 0.4
"""By how a lesson fell short, the factor on what its examples count for against its anchors."""


@dataclass(frozen=True)
class Round:
    """One round of training on `focus`, which goes on from `state`."""

    state: Checkpoint | None
    focus: Sequence[Lesson]
    noted: frozenset[str]
    """The ids of the lessons that keep their note."""
    attempt: int = 0
    """How many rounds of this try came before."""
    emphasis: Mapping[str, float] = field(default_factory=dict)


def next_round(first: Round, last: Round, trained: Checkpoint, exam: LessonExam) -> Round | None:
    """What follows a round whose result, `trained`, was rejected. None if the step is to give up."""
    new, short = first.focus, exam.needs_practice()
    if last.attempt + 1 < min((_rounds_for(each, exam) for each in short), default=_IF_PROMISING):
        emphasis = {
            each.id: last.emphasis.get(each.id, 1) * (_IF_IGNORED if exam.ignores(each) else _IF_LEAKING)
            for each in short
        }
        # Only rehearsed, what has just been learned would be lost while an earlier lesson is mended.
        focus = [*new, *(each for each in short if each not in new)]
        return Round(trained, focus, last.noted, last.attempt + 1, emphasis)
    to_blame = short if short and len(new) > 1 else [*new, *short]
    noted = last.noted | {each.id for each in to_blame if each.kind is LessonKind.WISH}
    # From the start, since further rounds do not take a leak out of the weights.
    return replace(first, noted=noted) if noted != last.noted else None


def _rounds_for(lesson: Lesson, exam: LessonExam) -> int:
    return _IF_CONFUSED if exam.confuses(lesson) else _IF_PROMISING if exam.shows_promise(lesson) else _ROUNDS
