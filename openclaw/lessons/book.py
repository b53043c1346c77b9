"""Keep the list of lessons true to what a person says: add, strengthen, replace and drop."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from openclaw.errors import UserError
from openclaw.lessons.drawing import Drawer
from openclaw.lessons.files import Written
from openclaw.lessons.relations import Relations
from openclaw.model.embedding import Embedder, Vectors
from openclaw.records import Draft, Lesson, LessonState
from openclaw.store import Store
from openclaw.store.lesson_queue import Said, Saying
from openclaw.store.lessons import MOST_IN_FORCE, LessonRefused, checked
from openclaw.text.files import BadLine

_COMPARED = 10


@dataclass(frozen=True)
class _Entry:
    """A draft, and how it stands to the lessons that exist."""

    draft: Draft
    same: Lesson | None
    against: list[str]

    def as_known(self) -> Draft:
        """The draft, in the words of the lesson that it repeats."""
        return replace(self.draft, text=self.same.text, when=self.same.when) if self.same else self.draft


class LessonBook:
    """Joins the drawing of lessons to the store. No transaction is open while a text is embedded."""

    def __init__(self, store: Store, embedder: Embedder) -> None:
        self._store = store
        self._drawer = Drawer(embedder)
        self._relations = Relations(embedder)
        self._embedder = embedder
        self._vectors: dict[str, Vectors] = {}

    def teach(self, text: str, when: str | None = None) -> Lesson:
        """Put a lesson in force, in place of its opposites. If it is there already, it is that one."""
        entry = self._relate(self._drawer.taught(text, when), self._store.lessons.all())
        return self._store.lessons.add(entry.as_known(), against=entry.against)

    def edit(self, lesson_id: str, text: str, when: str | None = None) -> Lesson:
        """Put these words in force in a lesson's place, however little they differ from it."""
        others = [each for each in self._store.lessons.all() if each.id != lesson_id]
        entry = self._relate(self._drawer.taught(text, when), others)
        return self._store.lessons.reword(lesson_id, entry.as_known(), against=entry.against)

    def teach_all(self, written: Sequence[Written]) -> list[Lesson]:
        """Teach all of a file's lessons, or raise `BadLine` and teach none. Returns each once, as it ends."""
        lessons, entries = self._store.lessons, self._plan(written)
        ids: dict[str, str] = {}
        with self._store.ledger.transaction():
            for place, (each, entry) in enumerate(zip(written, entries, strict=True)):
                with _at_line(each.line):
                    against = [ids.get(other, other) for other in entry.against]
                    ids[_stand_in(place)] = lessons.add(entry.as_known(), against=against).id
            return [lessons.require(lesson_id) for lesson_id in dict.fromkeys(ids.values())]

    def _plan(self, written: Sequence[Written]) -> list[_Entry]:
        """How each stands to the stored lessons and to those above it.

        Those that were exported were in force together, so none is merged with another or replaces it.
        """
        stored, entries = self._store.lessons.all(), []
        above: list[Lesson] = []
        for place, each in enumerate(written):
            with _at_line(each.line):
                if each.kind:  # only the store's limits apply, so whatever one has held, another takes
                    draft = Draft(*checked(each.text, each.when), each.kind, lasting=each.lasting)
                else:
                    draft = self._drawer.taught(each.text, each.when)
                entries.append(entry := self._relate(draft, stored if each.kind else [*stored, *above]))
                draft = entry.as_known()
                above.append(
                    Lesson(_stand_in(place), draft.text, draft.when, draft.kind, lasting=draft.lasting)
                )
                if len({(lesson.text, lesson.when) for lesson in above}) > MOST_IN_FORCE:
                    raise UserError(f"At most {MOST_IN_FORCE} lessons can be in force.")
        return entries

    def warm_up(self) -> None:
        """Load all that drawing needs, so that the first words do not wait for it."""
        self._drawer.draw("From now on, keep it short.")
        self._embed(self._store.lessons.all())

    def hear(self, saying: Saying) -> None:
        """Apply queued words to the lessons, in the transaction that takes them off the queue."""
        store = self._store
        retracted, entries = ([], []) if store.evidence.is_resent(saying) else self._read(saying)
        is_a_wish = bool(entries) and self._is_a_wish_by_itself(saying)
        confirming = [is_a_wish and not self._drawer.is_vague(entry.draft) for entry in entries]
        with store.ledger.transaction():
            if not store.lesson_queue.finish(saying.job):
                return
            for lesson in retracted:
                store.evidence.retract(saying, lesson.id)
            for entry, confirms in zip(entries, confirming, strict=True):
                try:
                    store.evidence.add(saying, entry.draft, entry.same, entry.against, confirms=confirms)
                except LessonRefused:  # it holds a secret, or is too long
                    continue

    def _read(self, saying: Saying) -> tuple[list[Lesson], list[_Entry]]:
        """The lessons that the words take back, and those that they hold."""
        drafts = self._draw(saying, explicit=saying.where is Said.FEEDBACK)
        if saying.where is Said.WITH_APPROVAL:  # praise, unless it is clearly a wish
            drafts = [draft for draft in drafts if draft.state is LessonState.NOTED]
        lessons = self._store.lessons.all()
        if saying.is_echo:
            return [], [
                self._relate(each, lessons) for each in drafts if not self._relations.same(each, lessons)
            ]
        retracted = self._relations.retracted(saying.words, _alive(lessons))
        entries = [self._relate(draft, lessons) for draft in drafts]
        return retracted, [entry for entry in entries if entry.same not in retracted]

    def _is_a_wish_by_itself(self, saying: Saying) -> bool:
        """Any complaint that is sent as feedback is suggested. To send "wrong" twice makes it no rule."""
        return saying.where is not Said.FEEDBACK or bool(self._draw(saying, explicit=False))

    def _draw(self, saying: Saying, *, explicit: bool) -> list[Draft]:
        return self._drawer.draw(saying.words, request=saying.request, reply=saying.reply, explicit=explicit)

    def _relate(self, draft: Draft, lessons: Sequence[Lesson]) -> _Entry:
        """A dropped lesson is never the same, but if it is accepted again it must replace this one."""
        alive = self._nearest(draft, _alive(lessons))
        dropped = self._nearest(draft, [each for each in lessons if each.state is LessonState.DROPPED])
        same = self._relations.same(draft, [each for each in alive if each.lasting == draft.lasting])
        twin = self._relations.same(draft, dropped)
        against = [*self._relations.opposed(draft, [*alive, *dropped]), *filter(None, [twin])]
        return _Entry(draft, same, [lesson.id for lesson in against])

    def _nearest(self, draft: Draft, lessons: list[Lesson]) -> list[Lesson]:
        """The few that are worth a close comparison, which is slow. Opposites lie close together too."""
        if len(lessons) <= _COMPARED:
            return lessons
        own, *others = self._embed([draft, *lessons])
        return [lessons[at] for at in np.argsort(-(np.stack(others) @ own))[:_COMPARED]]

    def _embed(self, lessons: Sequence[Draft | Lesson]) -> list[Vectors]:
        texts = [f"{each.text} {each.when or ''}" for each in lessons]
        new = [text for text in texts if text not in self._vectors]
        self._vectors |= zip(new, self._embedder(new), strict=True)
        return [self._vectors[text] for text in texts]


def _stand_in(place: int) -> str:
    """The id of a file's lesson until it is stored."""
    return f"#{place}"


@contextmanager
def _at_line(line: int) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise BadLine(line, str(error)) from error


def _alive(lessons: Sequence[Lesson]) -> list[Lesson]:
    return [lesson for lesson in lessons if lesson.state is not LessonState.DROPPED]
