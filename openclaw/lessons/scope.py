"""Decide which lessons fit a request, and find the bank's requests inside and outside a lesson's scope."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from openclaw.lessons.bank import Bank, similarities
from openclaw.lessons.conditions import read_condition, stems
from openclaw.model.embedding import Embedder, Vectors
from openclaw.records import Lesson, LessonKind

MAX_FACTS = 3
MAX_INSIDE, MAX_NEAR, MAX_FAR = 40, 24, 48

_SAME_NAME = 0.8
_IN_TOPIC = 0.3
_ON_SUBJECT = 0.45
_ON_FACT = 0.3
_SURE = 0.1


@dataclass(frozen=True, slots=True)
class ScopedRequests:
    """Requests of the bank, to train a lesson on. Any first few of each are varied."""

    inside: tuple[str, ...]
    """Those that it fits."""
    near: tuple[str, ...]
    """The closest of those that it surely does not fit."""
    far: tuple[str, ...]
    """A spread of the others that it does not fit."""


@dataclass(frozen=True, slots=True)
class _Passage:
    vector: Vectors
    shares: Vectors
    stems: frozenset[str]


_Fit = Callable[[_Passage], float]


class Scopes:
    """Matches lessons and requests by meaning. It is thread-safe."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._bank = Bank.load(embedder)
        self._passage = lru_cache(1024)(self._read)
        self._condition = lru_cache(1024)(read_condition)
        self._subject = lru_cache(1024)(self._subject_fit)

    def fitting(self, request: str, lessons: Iterable[Lesson]) -> list[Lesson]:
        """The lessons that apply to the request, in the order given."""
        request = request.strip()
        return [
            lesson
            for lesson in lessons
            if lesson.kind != LessonKind.RETRY
            and self._fit(lesson, request, lambda: self._passage(request[:1000])) >= 0
        ]

    def requests(self, lesson: Lesson) -> ScopedRequests:
        bank = self._bank
        fits = np.array(
            [
                self._fit(lesson, text, lambda p=p: p)
                for text, p in zip(bank.requests, self._examples, strict=True)
            ]
        )
        closeness = similarities(bank.vectors, self._passage(lesson.when or lesson.text).vector)
        inside = self._spread(np.flatnonzero(fits >= _SURE), closeness, MAX_INSIDE)
        outside = np.flatnonzero(fits <= -_SURE)
        near = outside[np.argsort(-closeness[outside])[:MAX_NEAR]]
        far = self._spread(np.setdiff1d(outside, near), 0 * closeness, MAX_FAR)
        return ScopedRequests(*(tuple(bank.requests[row] for row in rows) for rows in (inside, near, far)))

    @cached_property
    def _examples(self) -> list[_Passage]:
        bank = self._bank
        return [*map(_Passage, bank.vectors, bank.request_shares, map(stems, bank.requests))]

    def _read(self, text: str) -> _Passage:
        vector = self._embedder([text])[0]
        return _Passage(vector, self._bank.shares(vector), stems(text))

    def _fit(self, lesson: Lesson, request: str, passage: Callable[[], _Passage]) -> float:
        if lesson.when is None:
            if lesson.kind == LessonKind.FACT:
                return float(self._passage(lesson.text).vector @ passage().vector) - _ON_FACT
            return 1.0
        condition = self._condition(lesson.when)
        if condition.rule:
            return 1.0 if condition.rule(request) else -1.0
        wanted = max((self._subject(each)(passage()) for each in condition.subjects), default=1.0)
        unwanted = max((self._subject(each)(passage()) for each in condition.exceptions), default=-math.inf)
        return min(wanted, -unwanted)

    def _subject_fit(self, phrase: str) -> _Fit:
        subject = self._read(phrase)
        likeness = similarities(self._bank.name_vectors, subject.vector)
        if likeness.max() >= _SAME_NAME:
            topics = [*self._bank.topics_named[self._bank.names[likeness.argmax()]]]
            return lambda passage: float(passage.shares[topics].sum()) - _IN_TOPIC
        return lambda passage: (
            1.0 if subject.stems <= passage.stems else float(subject.vector @ passage.vector) - _ON_SUBJECT
        )

    def _spread(self, rows: Sequence[int], merit: Vectors, count: int) -> list[int]:
        vectors, overlap, chosen = self._bank.vectors[rows], np.zeros(len(rows)), []
        for _ in range(min(count, len(rows))):
            best = int(np.argmax(merit[rows] - overlap))
            chosen.append(rows[best])
            overlap = np.maximum(overlap, similarities(vectors, vectors[best]))
            overlap[best] = math.inf
        return chosen
