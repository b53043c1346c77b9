"""How new words stand to the lessons that exist: they repeat one, contradict some, or take some back.

A wrong match loses what a person taught, so lessons that are not plainly the same or opposed stay side by side.
"""

from collections.abc import Iterable, Sequence
from itertools import product

from openclaw.lessons import wording
from openclaw.lessons.claims import Claim, claims
from openclaw.lessons.classifier import Act, Classifier
from openclaw.model.embedding import Embedder
from openclaw.records import Draft, Lesson, LessonKind

_SYNONYMOUS = 0.88
"""The similarity from which two words count as one."""
_ONE_VALUE = frozenset({"name", "home", "origin", "job", "employer", "age", "favourite", "start", "end"})
"""Words for things that have one value at a time, so that a new value replaces the old."""
_SEVERAL = frozenset(
    {"friend", "colleagu", "cowork", "neighbour", "cousin", "client", "other", "also", "second"}
)
_ABOUT_REQUESTS = frozenset({"question", "topic", "request", "anyth", "relat", "stuff", "com", "discus"})
_TAKING_BACK = wording.any_of(
    r"forget|delete|erase|remove|cancel|scrap|scratch|ignore|disregard|undo|unlearn|never ?mind|take (?:that )?back"
    r"|rules?|instructions?|preferences?|notes?|lessons?|memory|remember\w*|what|where|which|who|how|told|said"
    r"|asked|earlier|before|longer|fine|ok(?:ay)?|allowed|free|feel|back|may|true|appl(?:y|ies)|after all|mind"
    r"|oublie[zr]?|vergiss|olvida|dimentica|esqueça|esquece|vergeet|забудь|plus|mehr|wieder|musst|kannst|ya",
    "忘记|忘掉|忘れて",
)


class Relations:
    """Compares a draft, or a person's words, with lessons. Threads may share one."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._classify = Classifier(embedder)

    def same(self, draft: Draft, lessons: Sequence[Lesson]) -> Lesson | None:
        """The lesson that the draft says again, perhaps in other words."""
        for lesson in _worded(lessons):
            if self._says_the_same(draft.text, lesson.text) and self._share_scope(draft.when, lesson.when):
                return lesson
        return None

    def opposed(self, draft: Draft, lessons: Sequence[Lesson]) -> list[Lesson]:
        """The lessons that cannot hold beside the draft, in the same scope."""
        new = claims(draft.text)
        return [
            lesson
            for lesson in _worded(lessons)
            if any(self._conflict(*pair, draft.kind) for pair in product(new, claims(lesson.text)))
            and not self._says_the_same(draft.text, lesson.text)
            and self._share_scope(draft.when, lesson.when)
        ]

    def retracted(self, words: str, lessons: Sequence[Lesson]) -> list[Lesson]:
        """The lessons that the words take back, as in "forget my dog's name"."""
        if not (lessons := _worded(lessons)):
            return []
        found: dict[str, Lesson] = {}
        for sentence in self._classify.own_sentences(wording.read_prose(words)):
            if sentence.does(Act.RETRACTION):
                found |= {lesson.id: lesson for lesson in self._named(sentence.text, lessons)}
        return list(found.values())

    def _named(self, retraction: str, lessons: Sequence[Lesson]) -> list[Lesson]:
        """The lessons that hold every telling word of one of its clauses."""
        named = [claim.terms for claim in claims(wording.without(_TAKING_BACK, retraction))]
        return [
            lesson
            for lesson in lessons
            if any(self._covers(_terms(f"{lesson.text} {lesson.when or ''}"), terms) for terms in named)
        ]

    def _says_the_same(self, one: str, other: str) -> bool:
        if one.casefold().strip(" .!") == other.casefold().strip(" .!"):
            return True
        ours, theirs = claims(one), claims(other)
        if not (ours and theirs):
            return False
        return all(any(self._agree(a, b) for b in theirs) for a in ours) and all(
            any(self._agree(a, b) for a in ours) for b in theirs
        )

    def _agree(self, one: Claim, other: Claim) -> bool:
        return one.negated == other.negated and self._alike(one.terms, other.terms)

    def _conflict(self, new: Claim, old: Claim, kind: LessonKind) -> bool:
        if new.negated != old.negated:
            return self._alike(new.terms, old.terms)
        if new.negated or new.terms & _SEVERAL or self._alike(new.terms, old.terms):
            return False
        shared = new.words & old.words
        same_subject = self._alike(new.words, old.words)
        if kind is LessonKind.WISH and same_subject and _pick_differently(new, old):
            return True
        if new.values and old.values and new.choices == old.choices and not new.values & old.values:
            counts = all(value[0].isdigit() for value in new.values | old.values)
            if same_subject and (shared & _ONE_VALUE or (counts and shared)):
                return True
            # "Our server is called heron-2" and "Our server is egret-5"
            if (new.words ^ old.words) == {"name"} and shared:
                return not any(value.isdigit() for value in new.values | old.values)
        # A value in lower case: "my favourite colour is green", "i live in oslo"
        return bool(new.subject == old.subject and new.subject & _ONE_VALUE - {"start", "end"})

    def _share_scope(self, one: str | None, other: str | None) -> bool:
        if one is None or other is None:
            return one is other
        return self._alike(_terms(one) - _ABOUT_REQUESTS, _terms(other) - _ABOUT_REQUESTS)

    def _alike(self, ours: frozenset[str], theirs: frozenset[str]) -> bool:
        return self._covers(ours, theirs) and self._covers(theirs, ours)

    def _covers(self, terms: frozenset[str], wanted: frozenset[str]) -> bool:
        """Whether each wanted term is there, or a synonym of it."""
        missing, spare = sorted(wanted - terms), sorted(terms - wanted)
        if not missing:
            return True
        if len(missing) > min(2, len(spare)) or not all(map(str.isalpha, missing)):
            return False
        similar = self._embedder(missing) @ self._embedder(spare).T
        return bool(similar.max(axis=1).min() >= _SYNONYMOUS)


def _worded(lessons: Iterable[Lesson]) -> list[Lesson]:
    return [lesson for lesson in lessons if lesson.kind is not LessonKind.RETRY]


def _terms(text: str) -> frozenset[str]:
    return frozenset(term for claim in claims(text) for term in claim.terms)


def _pick_differently(new: Claim, old: Claim) -> bool:
    """Whether both choose on one topic, and nothing that they choose there is the same."""
    topics = [{choice.partition("=")[0] for choice in choices} for choices in (new.choices, old.choices)]
    agreed = {choice.partition("=")[0] for choice in new.choices & old.choices}
    return bool((topics[0] & topics[1]) - agreed)
