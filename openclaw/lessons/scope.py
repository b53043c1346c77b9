"""Decide which lessons fit a request, and find example requests inside and outside a lesson's scope.

A *fit* is a number: 0 or more means that the lesson applies, and the further from 0, the surer. A subject
that the bank has a name for, such as cooking, is decided by the bank's classifier, and one of the library's,
such as chess, by its terms and requests. Any other, and a fact, are decided by their words and embeddings.
"""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, islice, zip_longest

import numpy as np
from numpy.typing import NDArray

from openclaw.lessons.bank import Bank, similarities, stored_vectors
from openclaw.lessons.conditions import act_pattern, keywords, read_condition, stems
from openclaw.lessons.library import Library
from openclaw.model.embedding import Embedder, Vectors, unit
from openclaw.records import Lesson, LessonKind

MAX_FACTS = 3
MAX_INSIDE, MAX_NEAR, MAX_FAR = 40, 24, 80

_SUBJECTS_SEARCHED = 4
_PASSAGE_BYTES = 300
_RULE_BYTES = 4000
"""How much of each end of a long request is embedded, and how much a rule about its form reads."""

# Set on benchmarks/scopes/development.yaml. The first two are of shares, and the others are cosines.
_IN_TOPIC = 0.15
_OF_RIVAL = 0.6
_SAME_NAME = 0.8
_CONTAINED_NAME = 0.7
_ON_SUBJECT = 0.42
_ON_SUBJECT_IN_TOPIC = 0.35
_IN_LIBRARY = 0.35
_OWN_TERM, _RIVAL_TERM = 0.3, 0.15
_ON_FACT = 0.3
_LIKE_FACT = 0.42
_SHARED_WORD = 0.2
_SURE = 0.1

_BEARS_ON = {
    "I am allergic to nuts.": "food",
    "I am a vegetarian.": "food",
    "I don't eat fish or dairy.": "food",
    "I don't drink alcohol.": "drinks",
    "I have diabetes.": "health, food",
    "I am pregnant.": "health, food, fitness",
    "I take medication for my blood pressure.": "health",
    "I have an injured back.": "health, fitness",
    "I use a wheelchair.": "travel, fitness",
    "I live in a city in Spain.": "weather, here, near, nearby, local, time zone",
    "I moved to Chicago.": "weather, here, near, nearby, local, time zone",
    "I drive an old Ford.": "cars",
    "My computer runs Ubuntu.": "shell, tech support, install",
    "Our project uses TypeScript and yarn.": "programming, install",
    "I have two small children.": "parenting",
    "I work as a teacher.": "careers",
    "My name is Alex.": "sign, signature, introduce",
}
"""Kinds of fact, each by an example, and the subjects on which they matter though no word is shared."""

_SHOWN_BY_TOPIC = ("measurements", "dates", "money", "programming", "cooking", "emails", "maths")
"""A wish that speaks of one of these, such as "use metres", shows only on requests about it."""

_Rows = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class ScopedRequests:
    """Requests that ship with the product, to train a lesson on. The first few of each are varied."""

    inside: tuple[str, ...]
    """Those that it surely fits, best first."""
    near: tuple[str, ...]
    """The closest of those that it surely does not fit."""
    far: tuple[str, ...]
    """A spread of the others that it does not fit, with writing tasks and word problems."""


@dataclass(frozen=True, slots=True)
class _Passage:
    text: str
    keywords: frozenset[str]
    vector: Vectors
    shares: Vectors
    terms: Vectors
    """For each subject of the library, how many of its terms the text has."""


_Fit = Callable[[_Passage], float]


class Scopes:
    """Matches lessons and requests by meaning. It is thread-safe."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._bank = Bank.load(embedder)
        self._library = Library.load(embedder)
        self._fact_kinds = stored_vectors(embedder, [*_BEARS_ON])
        self._name_with = {frozenset(stems(name)) - {"the"}: name for name in self._bank.names}
        self._original = self
        self._start_caches()

    def private(self) -> "Scopes":
        """A light copy with caches of its own, whose speed tells nothing of what others have asked."""
        private = copy(self)
        private._start_caches()
        return private

    def _start_caches(self) -> None:
        self._chosen = lru_cache(32)(self._choose)  # an agent sends its request again after each tool call
        self._passage = lru_cache(512)(self._read)
        self._condition = lru_cache(8192)(read_condition)
        self._subject = lru_cache(8192)(self._subject_fit)
        self._fact = lru_cache(8192)(self._fact_fit)
        self._from_library = lru_cache(256)(self._search_library)

    def fitting(self, request: str, lessons: Iterable[Lesson]) -> list[Lesson]:
        """The lessons that apply to the request, in the order given. Of facts, only the best few."""
        return list(self._chosen("\n".join(_ends(request.strip(), _RULE_BYTES)), tuple(lessons)))

    def is_clear(self, request: str, lessons: Iterable[Lesson]) -> bool:
        """Whether this short request is surely inside or surely outside each lesson's scope."""
        return all(abs(self._fit(lesson, request, [self._passage(request)])) >= _SURE for lesson in lessons)

    def requests(self, lesson: Lesson) -> ScopedRequests:
        """The bank's requests on which the classifier and their own topic agree, and the library's."""
        bank = self._bank
        fits = np.array([[self._fit(lesson, way.text, [way]) for way in ways] for ways in self._examples])
        inside = np.flatnonzero((fits[:, 0] >= 0) & (fits[:, 1] >= _SURE))
        outside = np.flatnonzero(fits.max(axis=1) <= -_SURE)
        if lesson.when is None and lesson.kind == LessonKind.WISH:
            inside = self._showing(lesson.text)
        else:
            inside = self._spread(inside, np.minimum(fits[:, 0], 0.5), MAX_INSIDE)
        room = MAX_INSIDE - len(inside)
        more = self._from_library(lesson.when)[:room] if room and lesson.when else []
        if vectors := [*bank.vectors[inside], *(each.vector for each in more)]:
            centre = unit(np.mean(vectors, axis=0))
        else:
            centre = self._passage(lesson.when or lesson.text).vector
        near = self._spread(outside, 4 * similarities(bank.vectors, centre), MAX_NEAR)
        fragile = np.isin(bank.topic_of, bank.topics_named["writing"] + bank.topics_named["word problems"])
        far = self._spread(np.setdiff1d(outside, near), self._typicality + 0.25 * fragile, MAX_FAR)
        found = [tuple(bank.requests[row] for row in rows) for rows in (inside, near, far)]
        return ScopedRequests((*found[0], *(each.text for each in more)), *found[1:])

    def survey(self, count: int) -> list[str]:
        """A sample of the whole bank, always the same."""
        return sorted(self._bank.requests, key=lambda request: zlib.crc32(request.encode()))[:count]

    def _choose(self, text: str, lessons: tuple[Lesson, ...]) -> list[Lesson]:
        ends = _ends(text, _PASSAGE_BYTES) if text else []
        fits = [(lesson, self._fit(lesson, text, map(self._passage, ends))) for lesson in lessons]
        facts = [(fit, lesson.created_at, lesson.id) for lesson, fit in fits if _is_bare_fact(lesson)]
        surplus = {lesson_id for *_, lesson_id in sorted(facts)[:-MAX_FACTS]}
        return [lesson for lesson, fit in fits if fit >= 0 and lesson.id not in surplus]

    def _fit(self, lesson: Lesson, text: str, passages: Iterable[_Passage]) -> float:
        """`passages` is lazy, so a request is embedded only for a lesson that needs it."""
        if lesson.kind == LessonKind.RETRY:
            return -1.0
        if _is_bare_fact(lesson):
            return max(map(self._fact(lesson.text), passages), default=-1.0)
        if lesson.when is None:
            return 1.0
        condition = self._condition(lesson.when)
        if condition.rule:
            return 1.0 if condition.rule(text) else -1.0
        read = list(passages) if condition.subjects or condition.exceptions else []
        wanted, unwanted = (
            max((self._subject(subject)(passage) for subject in subjects for passage in read), default=-1.0)
            for subjects in (condition.subjects, condition.exceptions)
        )
        return min(wanted if condition.subjects else 1.0, -unwanted)

    def _search_library(self, when: str) -> list[_Passage]:
        """Requests that meet the condition: of the subject that does so best, and sure ones of the next."""

        def fit(passage: _Passage) -> float:
            return self._fit(Lesson("", "", when), passage.text, [passage])

        def meeting(number: int, least: float) -> Iterator[_Passage]:
            read = map(self._read, self._library.subjects[number].requests)
            return (passage for passage in read if fit(passage) >= least)

        fits = np.array([*map(fit, self._overviews)])
        best = [number for number in np.argsort(-fits)[:_SUBJECTS_SEARCHED] if fits[number] >= _SURE]
        found = [meeting(number, _SURE if rank else 0) for rank, number in enumerate(best)]
        return [*islice(filter(None, chain.from_iterable(zip_longest(*found))), MAX_INSIDE)]

    def _read(self, text: str) -> _Passage:
        return self._described(text, self._embedder([text])[0])

    def _described(self, text: str, vector: Vectors) -> _Passage:
        shares = self._bank.shares(text, vector)
        return _Passage(text, keywords(text), vector, shares, self._library.term_counts(text))

    def _subject_fit(self, phrase: str) -> _Fit:
        bank = self._bank
        if wording := act_pattern(phrase):
            return lambda passage: 1.0 if wording.search(passage.text) else -1.0
        if (number := self._library.named(phrase)) is not None:
            return self._library_fit(number)
        if name := self._name_with.get(keywords(phrase)):
            return self._topic_fit(bank.topics_named[name])
        subject = self._read(phrase)
        likeness = dict(zip(bank.names, similarities(bank.name_vectors, subject.vector), strict=True))
        by_terms = np.flatnonzero(bank.term_counts(phrase)).tolist()
        contained = {
            name: words
            for words, name in self._name_with.items()  # "unit tests" are not about units
            if words <= subject.keywords and (not by_terms or {*by_terms} & {*bank.topics_named[name]})
        }
        others = [word for word in phrase.split() if not any(keywords(word) <= w for w in contained.values())]
        name = max(contained or bank.names, key=likeness.__getitem__)
        if contained:  # "cooking advice" is cooking, and "Italian cooking" is less
            is_broad = likeness[name] >= _CONTAINED_NAME and not any(word.istitle() for word in others)
        else:  # "Reisen" is travel, and a term such as "wine" is less than its topic
            is_broad = likeness[name] >= _SAME_NAME and not by_terms
        if is_broad or not others:
            return self._topic_fit(bank.topics_named[name])
        return self._narrow_fit(subject, " ".join(others), bank.topics_named[name] if contained else by_terms)

    def _topic_fit(self, topics: list[int]) -> _Fit:
        within = frozenset(topics)
        others = ~np.isin(np.arange(self._bank.labels.shape[1]), topics)

        def fit(passage: _Passage) -> float:
            shares, top = passage.shares, int(passage.shares.argmax())
            rival = float(shares[others].max() if top in within else shares[top])
            return float(sum(map(shares.item, within))) - max(_IN_TOPIC, _OF_RIVAL * rival)

        return fit

    def _library_fit(self, number: int) -> _Fit:
        direction = unit(self._library.centre(number) - self._bank.vectors.mean(axis=0))
        is_rival = np.arange(len(self._library.subjects)) != number

        def fit(passage: _Passage) -> float:
            own, rival = passage.terms[number], passage.terms[is_rival].max()
            terms = _OWN_TERM * math.sqrt(own) - _RIVAL_TERM * max(rival - own, 0)
            return float(direction @ passage.vector + terms) - _IN_LIBRARY

        return fit

    def _narrow_fit(self, subject: _Passage, qualifier: str, topics: list[int]) -> _Fit:
        """The fit of a subject that is the part of `topics` which `qualifier` names, or that has no topic."""
        in_topic, words = self._topic_fit(topics), keywords(qualifier)
        vectors = [subject.vector if qualifier == subject.text else self._read(qualifier).vector]
        mentions = [true for _, true in self._examples if subject.keywords <= true.keywords]
        if examples := [each.vector for each in mentions if in_topic(each) >= 0]:
            vectors.append(np.mean(examples, axis=0))
        is_common_word, is_unspaced = qualifier.islower(), qualifier.lower() == qualifier.upper()
        directions = np.stack([self._distinct(vector) for vector in vectors])

        def fit(passage: _Passage) -> float:
            closeness = float(similarities(directions, passage.vector).max())
            topic_fit = in_topic(passage)
            is_in_topic = topic_fit >= 0
            if is_in_topic and words <= passage.keywords:
                return 1.0
            if subject.keywords <= passage.keywords or (is_unspaced and subject.text in passage.text):
                same_sense = (
                    closeness >= _ON_SUBJECT_IN_TOPIC if is_common_word else qualifier in passage.text
                )
                return 1.0 if same_sense and not topics else 0.0  # "running" is also what taps do
            if not is_in_topic and qualifier != subject.text:
                return min(topic_fit, closeness - _ON_SUBJECT)
            margin = closeness - (_ON_SUBJECT_IN_TOPIC if is_in_topic else _ON_SUBJECT)
            return margin / 3 if margin > 0 or is_in_topic else margin  # a neighbour is easily mistaken

        return fit

    def _distinct(self, vector: Vectors) -> Vectors:
        """Less what all short phrases share, by which an unknown word would resemble "Hello"."""
        common = unit(self._bank.name_vectors.mean(axis=0))
        return unit(vector - (vector @ common) * common)

    def _fact_fit(self, text: str) -> _Fit:
        fact = self._read(text)
        rare = {
            word for word in fact.keywords if sum(word in each.keywords for each, _ in self._examples) < 8
        }
        likeness = similarities(self._fact_kinds, fact.vector)
        subjects = (
            [*_BEARS_ON.values()][likeness.argmax()].split(", ") if likeness.max() >= _LIKE_FACT else []
        )

        def fit(passage: _Passage) -> float:
            direct = float(fact.vector @ passage.vector) + _SHARED_WORD * bool(rare & passage.keywords)
            bears_on = any(self._subject(subject)(passage) >= 0 for subject in subjects)
            return max(direct - _ON_FACT, 0.0) + _SURE if bears_on else direct - _ON_FACT

        return fit

    @cached_property
    def _examples(self) -> list[tuple[_Passage, _Passage]]:
        """Each request of the bank as the classifier reads it, and with its true topic."""
        if self is not self._original:
            return self._original._examples
        read = map(self._described, self._bank.requests, self._bank.vectors)
        return [
            (each, replace(each, shares=true)) for each, true in zip(read, self._bank.labels, strict=True)
        ]

    @cached_property
    def _overviews(self) -> list[_Passage]:
        """Each subject of the library as one passage: its name, with the centre of its requests."""
        library = self._library
        return [
            self._described(subject.names[0], unit(library.centre(number)))
            for number, subject in enumerate(library.subjects)
        ]

    @cached_property
    def _typicality(self) -> Vectors:
        """A small merit for the requests that are plainly of their topic, so a spread is not all oddities."""
        return np.array([0.3 * min(float(read.shares @ true.shares), 1) for read, true in self._examples])

    def _showing(self, wish: str) -> _Rows:
        """A spread over the bank. Two in three are on the wish's own topic, if it shows only there."""
        bank, shares = self._bank, self._passage(wish).shares
        topic = int(shares.argmax())
        shows = shares[topic] >= 0.3 and any(topic in bank.topics_named[name] for name in _SHOWN_BY_TOPIC)
        is_own = (bank.topic_of == topic) & shows
        own = self._spread(np.flatnonzero(is_own), self._typicality, MAX_INSIDE * 2 // 3)
        rest = self._spread(np.flatnonzero(~is_own), self._typicality, MAX_INSIDE - len(own))
        places = np.concatenate([np.arange(len(own)), 2 * np.arange(len(rest)) + 1.5])
        return np.concatenate([own, rest])[places.argsort()]

    def _spread(self, rows: _Rows, merit: Vectors, count: int) -> _Rows:
        """Choose from `rows` one at a time: by merit, less the likeness to those already chosen."""
        vectors, topics = self._bank.vectors[rows], self._bank.topic_of[rows]
        likeness, chosen = np.zeros(len(rows)), []
        for _ in range(min(count, len(rows))):
            best = int(np.argmax(merit[rows] - likeness))
            chosen.append(best)
            likeness = np.maximum(
                likeness, similarities(vectors, vectors[best]) + 0.2 * (topics == topics[best])
            )
            likeness[best] = math.inf
        return rows[chosen]


def _is_bare_fact(lesson: Lesson) -> bool:
    return lesson.kind == LessonKind.FACT and lesson.when is None


def _ends(text: str, size: int) -> list[str]:
    """The text, or its start and its end if it is long. Tokens follow bytes more closely than characters."""
    start, end = (part.encode(errors="replace") for part in (text[: 2 * size + 1], text[-size:]))
    if len(start) <= 2 * size:
        return [text]
    return [part.decode(errors="ignore") for part in (start[:size], end[-size:])]
