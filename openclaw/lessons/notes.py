"""Put lessons in a prompt: as the gateway shows them to the model, and as the teacher is shown them."""

from collections.abc import Sequence

from openclaw.lessons.rules import rules_of
from openclaw.records import Lesson, LessonKind, Message

_SYSTEM: Message = {"role": "system", "content": "You are a helpful assistant."}
_OF_FACTS = 'Context: The user said, "{}"\nAnswer the question.'
"""Shown a bare fact, a small model says that it has no access to personal data. Told to answer from it, it
refuses every request that the fact only bears on, such as a vegetarian's for a recipe."""
_IN_SYSTEM = "In every answer, follow this instruction from the user:"
_LONGEST_REPEATED = 1000
"""Characters of a request."""


def with_notes(messages: Sequence[Message], index: int | None, lessons: Sequence[Lesson]) -> list[Message]:
    """The messages as they are served, with the lessons after the person's last words, at `index`.

    A small model answers whatever it read last. So where a note could pass for the request, as "Stop
    apologising" does after "Write a poem", the request is said again.
    """
    request = "" if index is None else messages[index]["content"]
    if not (any(map(_may_distract, lessons)) and 0 < len(request) <= _LONGEST_REPEATED):
        return with_bare_notes(messages, index, lessons)
    wishes = [lesson.text for lesson in lessons if lesson.kind is not LessonKind.FACT]
    if reminder := "\n".join(rule.restated for wish in wishes for rule in rules_of(wish) if rule.restated):
        request += f" ({reminder})"
    return _appended(messages, index, f"{_note(lessons)}\n\n{request}")


def with_bare_notes(
    messages: Sequence[Message], index: int | None, lessons: Sequence[Lesson]
) -> list[Message]:
    """The messages, with nothing after the notes. They are obeyed best so, if the request is answered."""
    return _appended(messages, index, _note(lessons)) if lessons else list(messages)


def with_system_notes(messages: Sequence[Message], lessons: Sequence[Lesson]) -> list[Message]:
    """The messages, with the lessons' texts in the system prompt. Only the teacher is shown them there."""
    if not lessons:
        return list(messages)
    first, *rest = messages if messages[0]["role"] == "system" else [_SYSTEM, *messages]
    return [{**first, "content": f"{first['content']} {_IN_SYSTEM} {_note(lessons)}"}, *rest]


def _appended(messages: Sequence[Message], index: int | None, text: str) -> list[Message]:
    """All that comes before the text stays as it is, so an agent's cached prefix survives."""
    noted = list(messages)
    if index is None:
        return [*noted, {"role": "user", "content": text}]
    noted[index] = {**noted[index], "content": f"{noted[index]['content']}\n\n{text}"}
    return noted


def _may_distract(lesson: Lesson) -> bool:
    """Whether it is a wish that meets every kind of request, or that names no form of a reply."""
    return lesson.kind is LessonKind.WISH and not (lesson.when and rules_of(lesson.text))


def _note(lessons: Sequence[Lesson]) -> str:
    facts = "\n".join(lesson.text for lesson in lessons if lesson.kind is LessonKind.FACT)
    wishes = [_restated(lesson.text) for lesson in lessons if lesson.kind is not LessonKind.FACT]
    return "\n".join([_OF_FACTS.format(facts), *wishes] if facts else wishes)


def _restated(wish: str) -> str:
    return " ".join([wish, *(rule.restated for rule in rules_of(wish) if rule.restated not in wish)])
