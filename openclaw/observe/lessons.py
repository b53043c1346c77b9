"""The lessons as people see them: the document of `/api/lessons` and of `openclaw-rl lessons --json`."""

from collections.abc import Sequence
from dataclasses import asdict

from openclaw.observe.titles import titles
from openclaw.records import Json, Lesson, LessonKind, LessonState
from openclaw.store import Store
from openclaw.store.browse import first_holders, lesson_source
from openclaw.text.counting import counted

_CONVERSATIONS = 3


def lessons_document(store: Store) -> Json:
    """Every lesson, oldest first."""
    return {"lessons": described(store, store.lessons.all())}


def described(store: Store, lessons: Sequence[Lesson]) -> list[Json]:
    """Each lesson's fields, with where it came from and why it is in its state."""
    serving, hindrance = store.versions.current(), _hindrance(store)
    held, learned = store.lessons.held_by(serving), store.lessons.learned_by(serving)
    holders, in_training = first_holders(store), _in_training(store) if not hindrance else None
    sources = [lesson_source(store, lesson) for lesson in lessons]
    named = titles(store, {each["session_id"] for source in sources for each in _conversations(source)})
    return [
        asdict(lesson)
        | {
            "source": source,
            "origin": _origin(lesson, source),
            "conversations": [each | {"title": named[each["session_id"]]} for each in _conversations(source)],
            "learned_in": holders.get(lesson.id) if lesson.id in learned else None,
            "why": "It is being trained now."
            if lesson.id == in_training
            else _why(store, lesson, source, lesson.id in held, hindrance),
        }
        for lesson, source in zip(lessons, sources, strict=True)
    ]


def _conversations(source: Json) -> list[Json]:
    """The first few in which it was said, each by one of its turns."""
    return list({turn["session_id"]: turn for turn in source["turns"]}.values())[:_CONVERSATIONS]


def _origin(lesson: Lesson, source: Json) -> str:
    parts = ["taught directly"] * source["taught"]
    if chats := len({turn["session_id"] for turn in source["turns"]}):
        how = "found" if lesson.kind is LessonKind.RETRY else "said"
        parts.append(f"{how} in {counted(chats, 'conversation')}")
    if imported := source.get("imported"):
        where = counted(imported["conversations"], "imported chat")
        parts.append(f"said {counted(imported['times'], 'time')} in {where}")
    return ", and ".join(parts).capitalize() or "From a conversation that is no longer stored"


def _in_training(store: Store) -> str | None:
    """The trainer takes the oldest that waits, once the weights hold nothing that has to go."""
    serving = store.versions.current()
    is_busy = store.health.trainer().get("phase") in ("training", "publishing")
    if not is_busy or store.lessons.stale_in(serving) or store.lessons.saw_forgotten(serving):
        return None
    return next((lesson.id for lesson in store.lessons.untrained()), None)


def _hindrance(store: Store) -> str | None:
    """Why no lesson is being trained, as a clause."""
    trainer = store.health.trainer()
    if trainer.get("learns_lessons") is False:
        return "this training method learns no lessons"
    if store.versions.is_paused():
        return "learning is paused"
    return None if store.processes.is_held("trainer") else "no trainer is running"


def _why(store: Store, lesson: Lesson, source: Json, is_held: bool, hindrance: str | None) -> str:
    detail = f": {lesson.findings.detail}" if lesson.findings and lesson.findings.detail else ""
    detail = detail.replace(f"lesson {lesson.id}", "the lesson")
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
            how = "A later lesson replaced it." if lesson.replaced_by else "It was dropped."
            return how + " The serving version holds it until it is trained again." * is_held
    is_retry = lesson.kind is LessonKind.RETRY
    if lesson.kind is LessonKind.FACT:
        return "A fact stays a note, since the weights would garble it."
    if not lesson.lasting:
        return "It has an end, so it stays a note. Drop it when it is over."
    if lesson.findings and lesson.findings.given_up:
        return f"{'It does nothing' if is_retry else 'It stays a note'}, since training did not take{detail}."
    if store.lessons.is_trained(lesson.id):
        return f"It stays a note, which the model was trained to follow{detail}."
    waiting = "It waits to be trained" if is_retry else "It is a note until it is trained"
    return f"{waiting}, and {hindrance}." if hindrance else f"{waiting}{detail}."
