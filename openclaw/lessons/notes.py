"""Put lessons in a prompt. The gateway and the teacher show them in the same way."""

from collections.abc import Sequence

from openclaw.lessons.rules import rules_of
from openclaw.records import Lesson, LessonKind, Message

_SYSTEM: Message = {"role": "system", "content": "You are a helpful assistant."}
_OF_FACTS = 'Context: The user said, "{}"\nAnswer the question.'
"""Shown a bare fact, a small model says that it has no access to personal data. Told to answer from it, it
refuses every request that the fact only bears on, such as a vegetarian's for a recipe."""
_IN_SYSTEM = "In every answer, follow this instruction from the user:"


def with_notes(messages: Sequence[Message], index: int | None, lessons: Sequence[Lesson]) -> list[Message]:
    """The messages, with the lessons' texts after the person's last words, which `messages[index]` holds.

    All that comes before those words stays as it is, so an agent's cached prefix survives.
    """
    noted = list(messages)
    if not lessons:
        return noted
    note = _note(lessons)
    if index is None:
        return [*noted, {"role": "user", "content": note}]
    noted[index] = {**noted[index], "content": f"{noted[index]['content']}\n\n{note}"}
    return noted


def with_system_notes(messages: Sequence[Message], lessons: Sequence[Lesson]) -> list[Message]:
    """The messages, with the lessons' texts in the system prompt. Only the teacher is shown them there."""
    if not lessons:
        return list(messages)
    first, *rest = messages if messages[0]["role"] == "system" else [_SYSTEM, *messages]
    return [{**first, "content": f"{first['content']} {_IN_SYSTEM} {_note(lessons)}"}, *rest]


def _note(lessons: Sequence[Lesson]) -> str:
    facts = "\n".join(lesson.text for lesson in lessons if lesson.kind is LessonKind.FACT)
    wishes = [_restated(lesson.text) for lesson in lessons if lesson.kind is not LessonKind.FACT]
    return "\n".join([_OF_FACTS.format(facts), *wishes] if facts else wishes)


def _restated(wish: str) -> str:
    return " ".join([wish, *(rule.restated for rule in rules_of(wish) if rule.restated not in wish)])
