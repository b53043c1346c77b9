"""How new words stand to the lessons that exist: they repeat one, contradict some, or take some back.

A wrong match loses what a person taught, so lessons that are not plainly the same or opposed both stay.
"""

from collections.abc import Iterable, Sequence
from itertools import product

from openclaw.lessons import wording
from openclaw.lessons.claims import Claim, claims
from openclaw.lessons.classifier import Act, Classifier
from openclaw.lessons.prose import read_prose
from openclaw.model.embedding import Embedder
from openclaw.records import Draft, Lesson, LessonKind

_SYNONYMOUS = 0.88
"""The similarity from which two words count as one."""
_ATTRIBUTES = frozenset({"name", "home", "job", "employer", "age", "favourite", "birthday", "timezone"})
"""What has one value at a time, so that a new value replaces the old, however it is written."""
_SETTINGS = frozenset({"branch", "editor", "shell", "region", "size", "username", "codename", "email", "day"})
_NAMED = frozenset({"start", "end", "manager", "doctor", "server", "host", "databas", "cluster", "compan"})
"""What has one name or phrase at a time."""
_SEVERAL = frozenset({"friend", "colleagu", "coworker", "neighbour", "cousin", "client", "other", "also"})
_ABOUT_REQUESTS = frozenset({"question", "topic", "request", "anyth", "relat", "stuff", "com", "discuss"})
_TAKING_BACK = wording.any_of(
    r"forget|delete|erase|remove|cancel|scrap|scratch|ignore|disregard|undo|unlearn|never ?mind|take|back"
    r"|rules?|instructions?|preferences?|notes?|lessons?|memory|remember\w*|what|where|which|who|how|told"
    r"|said|asked|mentioned|know|everything|earlier|before|longer|fine|ok(?:ay)?|allowed|free|feel|may|true"
    r"|appl(?:y|ies)|after all|mind|needn't|oublie[zr]?|besoin|plus|peux|de nouveau|vergiss|mehr|wieder"
    r"|musst|kannst|darfst|olvida|ya|hace falta que|dimentica|più|devi|esque[çc][ae]|vergeet|забудь",
    "忘记|忘掉|忘れて",
)
_PERMITS = r"^(?!.*\b(?:stop|drop|skip|forget|not|don'?t|no)\b).*\b(?:again|fine|ok|okay|allowed|wieder)\b"
_EXCUSES = r"^(?!.*\b(?:avoid|skip|leave)\w*\b).*\b(?:need|have|needn't) to\b"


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
        return [
            lesson
            for lesson in _worded(lessons)
            if any(_conflict(*pair, draft.kind) for pair in product(claims(draft.text), claims(lesson.text)))
            and not self._says_the_same(draft.text, lesson.text)
            and self._share_scope(draft.when, lesson.when)
        ]

    def retracted(self, words: str, lessons: Sequence[Lesson]) -> list[Lesson]:
        """The lessons that the words take back, as in "forget my dog's name"."""
        if not (lessons := _worded(lessons)):
            return []
        sentences = self._classify.own_sentences(read_prose(words))
        retractions = [each.text for each in sentences if each.does(Act.RETRACTION)]
        return [lesson for lesson in lessons if any(self._takes_back(each, lesson) for each in retractions)]

    def _takes_back(self, retraction: str, lesson: Lesson) -> bool:
        """Whether the lesson holds every telling word of one of the retraction's clauses."""
        held = claims(lesson.text)
        forbids = any(claim.negated and not claim.is_aside for claim in held)
        if wording.has(_EXCUSES if forbids else _PERMITS, retraction):
            return False  # "you can use lists again" agrees with "use lists"
        terms = _terms(f"{lesson.text}. {lesson.when or ''}")
        subjects = frozenset(term for claim in held for term in claim.subject)
        return any(
            self._covers(terms, named.terms) and (subjects <= named.terms or not named.terms <= _ATTRIBUTES)
            for named in claims(wording.without(_TAKING_BACK, retraction))
        )

    def _says_the_same(self, one: str, other: str) -> bool:
        if one.casefold().strip(" .!") == other.casefold().strip(" .!"):
            return True
        ours, theirs = ([claim for claim in claims(text) if not claim.is_aside] for text in (one, other))
        agree = [[self._agree(a, b) for b in theirs] for a in ours]
        return bool(ours and theirs) and all(map(any, agree)) and all(map(any, zip(*agree, strict=True)))

    def _agree(self, one: Claim, other: Claim) -> bool:
        if one.negated != other.negated or one.choices != other.choices:
            return False
        return one.terms == other.terms or (
            one.values == other.values and self._alike(one.words, other.words)
        )

    def _share_scope(self, one: str | None, other: str | None) -> bool:
        if one is None or other is None:
            return one is other
        return self._alike(_terms(one) - _ABOUT_REQUESTS, _terms(other) - _ABOUT_REQUESTS)

    def _alike(self, ours: frozenset[str], theirs: frozenset[str]) -> bool:
        return self._covers(ours, theirs) and self._covers(theirs, ours)

    def _covers(self, terms: frozenset[str], wanted: frozenset[str]) -> bool:
        """Whether each wanted term is there, or a synonym or a translation of it."""
        missing, spare = sorted(wanted - terms), sorted(terms - wanted)
        if not missing:
            return True
        if len(missing) > min(2, len(spare)) or not all(map(str.isalpha, missing)):
            return False
        similar = self._embedder(missing) @ self._embedder(spare).T
        return bool(similar.max(axis=1).min() >= _SYNONYMOUS)


def _conflict(new: Claim, old: Claim, kind: LessonKind) -> bool:
    if new.negated != old.negated:
        return new.terms == old.terms
    if new.negated or new.terms == old.terms or new.words & _SEVERAL:
        return False
    if kind is LessonKind.WISH and new.words == old.words and _pick_differently(new, old):
        return True
    if new.subject == old.subject and new.subject & (_ATTRIBUTES | _SETTINGS):
        return not (new.terms <= old.terms or old.terms <= new.terms)
    if not (new.values and old.values) or new.values & old.values or new.choices != old.choices:
        return False
    if new.words - {"name"} != old.words - {"name"}:
        return False
    counts = [all(value[0].isdigit() for value in claim.values) for claim in (new, old)]
    if all(counts):  # "three examples", "five examples"; but "my son is 7" beside "my son is 5" is two sons
        return kind is LessonKind.WISH or bool(new.words & _ATTRIBUTES)
    return not any(counts) and bool(new.words & old.words & (_ATTRIBUTES | _NAMED))


def _pick_differently(new: Claim, old: Claim) -> bool:
    """Whether both choose on one topic, and nothing that they choose there is the same."""
    ours, theirs, agreed = (
        {topic for topic, _ in c} for c in (new.choices, old.choices, new.choices & old.choices)
    )
    return bool((ours & theirs) - agreed)


def _worded(lessons: Iterable[Lesson]) -> list[Lesson]:
    return [lesson for lesson in lessons if lesson.kind is not LessonKind.RETRY]


def _terms(text: str) -> frozenset[str]:
    return frozenset(term for claim in claims(text) for term in claim.terms)
