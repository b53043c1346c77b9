"""Put lessons in a prompt. The gateway and the teacher show them in the same way."""

from collections.abc import Sequence

from openclaw.records import Lesson, Message


def with_notes(messages: Sequence[Message], index: int | None, lessons: Sequence[Lesson]) -> list[Message]:
    """The messages, with the lessons' texts after the person's last words, which `messages[index]` holds.

    All that comes before those words stays as it is, so an agent's cached prefix survives.
    """
    noted = list(messages)
    if not lessons:
        return noted
    note = "\n".join(lesson.text for lesson in lessons)
    if index is None:
        return [*noted, {"role": "user", "content": note}]
    noted[index] = {**noted[index], "content": f"{noted[index]['content']}\n\n{note}"}
    return noted
