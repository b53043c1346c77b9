"""The lessons as people see them: the document of `/api/lessons` and of `openclaw-rl lessons --json`."""

from collections.abc import Sequence
from dataclasses import asdict

from openclaw.records import Json, Lesson, LessonKind, LessonState
from openclaw.store import Store
from openclaw.store.browse import lesson_source


def lessons_document(store: Store) -> Json:
    """Every lesson, oldest first."""
    with store.ledger.snapshot():
        return {"lessons": described(store, store.lessons.all())}


def described(store: Store, lessons: Sequence[Lesson]) -> list[Json]:
    """Each lesson's fields, with where it came from and why it is in its state."""
    held, hindrance = store.lessons.held_by(store.versions.current()), _hindrance(store)
    sources = [lesson_source(store, lesson) for lesson in lessons]
    return [
        asdict(lesson) | {"source": source, "why": _why(lesson, source, lesson.id in held, hindrance)}
        for lesson, source in zip(lessons, sources, strict=True)
    ]


def _hindrance(store: Store) -> str | None:
    """Why no lesson is being trained, as a clause."""
    trainer = store.health.trainer()
    if trainer.get("learns_lessons") is False:
        return "this training method learns no lessons"
    if store.versions.is_paused():
        return "learning is paused"
    return None if store.processes.is_held("trainer") else "no trainer is running"


def _why(lesson: Lesson, source: Json, is_held: bool, hindrance: str | None) -> str:
    detail = f": {lesson.findings.detail}" if lesson.findings and lesson.findings.detail else ""
    match lesson.state:
        case LessonState.SUGGESTED if "imported" in source and not source["turns"]:
            later = "You later took it back, or said the opposite. " * source["imported"]["outdated"]
            return f"{later}It does nothing until you accept it."
        case LessonState.SUGGESTED if lesson.lasting:
            return "It does nothing until you accept it, or say it again in another conversation."
        case LessonState.SUGGESTED:
            return "It has an end, so it does nothing unless you accept it."
        case LessonState.LEARNED:
            return f"The weights hold it, so it needs no note{detail}."
        case LessonState.DROPPED:
            how = f"Lesson {lesson.replaced_by} replaced it." if lesson.replaced_by else "It was dropped."
            return how + " The serving version holds it until it is trained again." * is_held
    is_retry = lesson.kind is LessonKind.RETRY
    if lesson.kind is LessonKind.FACT:
        return "A fact stays a note, since the weights would garble it."
    if not lesson.lasting:
        return "It has an end, so it stays a note. Drop it when it is over."
    if lesson.findings and lesson.findings.given_up:
        return f"{'It does nothing' if is_retry else 'It stays a note'}, since training did not take{detail}."
    waiting = "It waits to be trained" if is_retry else "It is a note until it is trained"
    return f"{waiting}, and {hindrance}." if hindrance else f"{waiting}{detail}."
