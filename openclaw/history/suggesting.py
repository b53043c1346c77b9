"""Group the mentions of all imports into lessons, and suggest those that were repeated most.

It only ever adds suggestions and evidence. What the person has decided about a lesson stands.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from openclaw.history.conversations import Skip
from openclaw.lessons.relations import Relations
from openclaw.model.embedding import Embedder
from openclaw.records import Draft, Lesson, LessonKind, LessonState
from openclaw.store import Store
from openclaw.store.imports import Holdings, Mention
from openclaw.store.lessons import MOST_SUGGESTED

MOST_OFFERED = 50
"""Imported suggestions that wait at once. Another import offers the next, once some are decided."""
_COMPARED = 8
_T = TypeVar("_T")


@dataclass(eq=False)
class _Group:
    """The mentions of one lesson, oldest first."""

    mentions: list[Mention] = field(default_factory=list)
    drafts: list[Draft] = field(default_factory=list)
    latest: int = 0
    """The place of its last mention among all."""
    is_outdated: bool = False
    opposites: list["_Group"] = field(default_factory=list)
    lesson: Lesson | None = None
    """The stored lesson that says the same."""
    against: list[Lesson] = field(default_factory=list)

    @property
    def draft(self) -> Draft:
        """Its commonest wording, and among equals the latest."""
        return Counter(reversed(self.drafts)).most_common(1)[0][0]

    @property
    def is_meant(self) -> bool:
        """It was said again, or so plainly that a chat would have put it in force."""
        return len(self.drafts) > 1 or self.drafts[0].state is LessonState.NOTED

    def rank(self) -> tuple[int, int, bool, int]:
        conversations = len({each.place.session_id for each in self.mentions})
        return conversations, len(self.mentions), self.draft.kind is LessonKind.WISH, self.latest


class _Index(Generic[_T]):
    """Finds the few lessons that are worth a close comparison, which is slow. Each stands for a value."""

    def __init__(self, embedder: Embedder, most: int) -> None:
        self._embedder = embedder
        self._vectors = np.empty((most, embedder([""]).shape[1]), np.float32)
        self._lessons: list[Lesson] = []
        self._values: list[_T] = []

    def add(self, like: Draft | Lesson, value: _T) -> None:
        self._vectors[len(self._values)] = self._embedder([_wording(like)])[0]
        self._lessons.append(Lesson(str(len(self._values)), like.text, like.when, like.kind))
        self._values.append(value)

    def find(self, text: str, test: Callable[[list[Lesson]], Sequence[Lesson | None]]) -> list[_T]:
        """The values of those that `test` chooses among the nearest to `text`."""
        likeness = self._vectors[: len(self._values)] @ self._embedder([text])[0]
        nearest = [self._lessons[at] for at in np.argsort(-likeness)[:_COMPARED]]
        return [self._values[int(each.id)] for each in test(nearest) if each]


class Suggester:
    """Makes suggestions of the stored mentions, and ties each mention to the lesson that it repeats."""

    def __init__(self, store: Store, embedder: Embedder, progress: Callable[[int, int], None]) -> None:
        self._store, self._embedder, self._progress = store, embedder, progress
        self._relations = Relations(embedder)

    def suggest(self) -> list[str | Skip]:
        """For each group, most repeated first: the id of its lesson, or why it has none.

        No transaction is open while texts are compared. If the store changes meanwhile, it starts again.
        """
        while True:
            held = self._store.imports.holdings()
            groups = self._grouped(held.mentions)
            self._match(groups, held)
            with self._store.ledger.transaction():
                if self._store.imports.holdings().states() == held.states():
                    return self._write(groups, held)

    def _grouped(self, mentions: list[Mention]) -> list[_Group]:
        """The groups, most repeated first. Those that later words overrule are marked."""
        index = _Index[_Group](self._embedder, len(mentions))
        self._embedder([_wording(each.draft) for each in mentions if each.draft])  # in one batch, for speed
        by_wording: dict[tuple[str, str | None], _Group] = {}
        for order, mention in enumerate(mentions):
            self._progress(order, len(mentions))
            if not (draft := mention.draft):
                for group in self._retracted(index, mention.words):
                    group.is_outdated = True
                continue
            if (draft.text, draft.when) not in by_wording:
                by_wording[draft.text, draft.when] = self._group_for(draft, index)
            group = by_wording[draft.text, draft.when]
            group.mentions.append(mention)
            group.drafts.append(draft)
            group.latest, group.is_outdated = order, False
        groups = list(dict.fromkeys(by_wording.values()))
        for group in groups:
            group.is_outdated |= any(each.is_meant and each.latest > group.latest for each in group.opposites)
        return sorted(groups, key=_Group.rank, reverse=True)

    def _group_for(self, draft: Draft, index: _Index[_Group]) -> _Group:
        if same := self._same(index, draft):
            return same
        group = _Group(opposites=self._opposed(index, draft))
        for other in group.opposites:
            other.opposites.append(group)
        index.add(draft, group)
        return group

    def _match(self, groups: list[_Group], held: Holdings) -> None:
        """Find the stored lessons that each group repeats and opposes."""
        stored = {lesson.id: lesson for lesson in held.lessons if lesson.kind is not LessonKind.RETRY}
        alive, dropped = (_Index[Lesson](self._embedder, len(stored)) for _ in range(2))
        for lesson in stored.values():
            (dropped if lesson.state is LessonState.DROPPED else alive).add(lesson, lesson)
        for group in groups:
            draft = group.draft
            linked = [
                stored[id_] for each in group.mentions if (id_ := held.lesson_ids.get(each.id)) in stored
            ]
            found = [*linked, self._same(alive, draft), self._same(dropped, draft)]
            group.lesson = min(
                filter(None, found), key=lambda each: each.state is LessonState.DROPPED, default=None
            )
            group.against = [*self._opposed(alive, draft), *self._opposed(dropped, draft)]
            last_said = group.mentions[-1].place.order()
            group.is_outdated |= any(
                each.state is not LessonState.DROPPED
                and each.id not in held.only_imported
                and each.created_at > last_said
                for each in group.against
            )

    def _write(self, groups: list[_Group], held: Holdings) -> list[str | Skip]:
        """It stops short of the limit at which the store would let the oldest suggestion go."""
        room = MOST_SUGGESTED - sum(each.state is LessonState.SUGGESTED for each in held.lessons)
        outcomes: list[str | Skip] = []
        offered = 0
        for group in groups:
            if reason := _hindrance(group, has_room=room > 0 and offered < MOST_OFFERED):
                outcomes.append(reason)
                continue
            if not group.lesson:
                lessons, room = self._store.lessons, room - 1
                group.lesson = lessons.require(
                    lessons.suggest(replace(group.draft, state=LessonState.SUGGESTED))
                )
            self._store.imports.link(group.mentions, group.lesson.id, outdated=group.is_outdated)
            if group.lesson.state is LessonState.SUGGESTED:  # so that accepting it replaces its opposites
                rivals = [*group.against, *filter(None, (each.lesson for each in group.opposites))]
                self._store.lessons.oppose(group.lesson.id, [each.id for each in rivals])
                offered += not group.is_outdated
            outcomes.append(Skip.OUTDATED if group.is_outdated else group.lesson.id)
        return outcomes

    def _same(self, index: _Index[_T], draft: Draft) -> _T | None:
        return next(iter(index.find(_wording(draft), lambda near: [self._relations.same(draft, near)])), None)

    def _opposed(self, index: _Index[_T], draft: Draft) -> list[_T]:
        return index.find(_wording(draft), lambda near: self._relations.opposed(draft, near))

    def _retracted(self, index: _Index[_T], words: str) -> list[_T]:
        return index.find(words, lambda near: self._relations.retracted(words, near))


def _hindrance(group: _Group, *, has_room: bool) -> Skip | None:
    """Why a group is neither a new suggestion nor evidence for a lesson that exists."""
    if group.lesson:
        return Skip.DROPPED if group.lesson.state is LessonState.DROPPED else None
    if group.is_outdated:
        return Skip.OUTDATED
    if not group.is_meant:
        return Skip.UNSURE
    return None if has_room else Skip.NO_ROOM


def _wording(lesson: Draft | Lesson) -> str:
    return f"{lesson.text} {lesson.when or ''}"
