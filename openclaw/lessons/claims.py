"""Reduce a lesson to what it claims, so that two lessons can be compared whatever their wording.

An embedding puts "use Celsius" beside "use Fahrenheit", and "emojis" beside "no emojis". So a claim keeps
what an embedding blurs: whether it is negated, its telling words, and which of several alternatives it picks.
"""

import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from openclaw.lessons import clauses, wording

_TERMS = yaml.safe_load(Path(__file__).with_name("claims.yaml").read_text("utf-8"))
_UNSPACED = "\u3040-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W{_UNSPACED}]"


def _any(phrases: str) -> re.Pattern[str]:
    either = "|".join(phrases.split()).replace("_", " ")
    return re.compile(
        rf"(?:(?<!{_LETTER})|(?=[{_UNSPACED}]))(?:{either})(?:(?!{_LETTER})|(?<=['{_UNSPACED}]))"
    )


_NEGATION = _any(_TERMS["negations"])
_FILLER = _any(_TERMS["filler"])
_SYNONYMS = {name: _any(phrases) for name, phrases in _TERMS["synonyms"].items()}
_CHOICES = {
    (topic, value): _any(phrases)
    for topic, values in _TERMS["choices"].items()
    for value, phrases in values.items()
}
_NUMBERS = {name: str(number) for name, number in _TERMS["numbers"].items()}
_OPPOSITE = {("length", "long"): ("length", "short"), ("register", "formal"): ("register", "casual")}
"""What a person wants who says "not so long"."""
_LIMIT = re.compile(
    rf"(?P<floor>at least |over |more than )?(?:no more than |under |at most |max(?:imum)? |within )?"
    rf"\b(?P<count>\d+|{'|'.join(_NUMBERS)})(?: (?:or|to) \w+)? (?P<unit>sentence|line|word|paragraph)s?\b"
    r"(?: max| at most| or less| or fewer| long)?"
)
_CONTRAST = re.compile(r",? (?:and |but )?(?:not|instead of|rather than|nicht|statt|au lieu de) (.*)")
_BEFORE_A_VALUE = re.compile(
    r".+? (?:is|are|in|to|at|as|for|from|me)(?: called| named| on| now)?(?= (?!an? )\w)"
)
_CLAUSES = re.compile(r"[.;!,] +|[。，]| and (?=(?:always|never|don't|no|use|be|keep|answer|give) )")
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTER}(?:{_LETTER}|[+#]|[-:/.](?=\w))*")


@dataclass(frozen=True, slots=True)
class Claim:
    """One clause of a lesson."""

    negated: bool
    words: frozenset[str]
    """The stems of its telling words, and the topics of its choices. Synonyms share one."""
    choices: frozenset[tuple[str, str]]
    """Such as `("temperature", "celsius")`. Two values of one topic exclude each other."""
    values: frozenset[str]
    """What it quotes, names or counts."""
    subject: frozenset[str]
    """The terms before its value, as in "my favourite colour is…" or "I live in…"."""
    is_aside: bool = False
    """It only rules out an alternative to another claim, as the feet do in "metres, not feet"."""

    @property
    def terms(self) -> frozenset[str]:
        return self.words | self.values | {f"{topic}={value}" for topic, value in self.choices}


def claims(text: str) -> list[Claim]:
    """What a lesson says, clause by clause."""
    quotes = [_folded(quote[1:-1]).strip(" .,!:") for quote in wording.QUOTED.findall(text)]
    numbers = iter(range(len(quotes)))
    text = wording.QUOTED.sub(lambda _: f" QUOTE{next(numbers)} ", clauses.trimmed(text)).replace("’", "'")
    text = re.sub(r"\b(Dr|Mr|Mrs|Ms|Prof|St)\.", r"\1", text)
    found = []
    for sentence in re.split(r"(?<=[.!;]) +", text):
        contrast = _CONTRAST.search(sentence)
        if contrast and _claim(sentence[: contrast.start()], quotes).terms:
            found.append(replace(_claim(f"not {contrast[1]}", quotes), is_aside=True))
            sentence = sentence[: contrast.start()]
        found += [_claim(clause, quotes) for clause in _CLAUSES.split(sentence)]
    chosen = {topic for claim in found if not claim.negated for topic, _ in claim.choices}
    return [
        replace(claim, is_aside=True) if claim.negated and claim.words and claim.words <= chosen else claim
        for claim in found
        if claim.terms
    ]


def topics(text: str) -> frozenset[str]:
    """What a text is about: the telling words of its claims, and the parts of a reply that it names."""
    named = re.findall(r"\b(sentence|line|paragraph)s?\b", _folded(text))
    return frozenset(set(named).union(*(claim.words for claim in claims(text))))


def _claim(clause: str, quotes: list[str]) -> Claim:
    text = _folded(clause)
    lead = _BEFORE_A_VALUE.match(text)
    subject = _claim(lead[0], quotes).terms if lead and lead[0] != text else frozenset()
    choices: set[tuple[str, str]] = set()
    values: set[str] = set()
    if limit := _LIMIT.search(text):
        choices.add(("length", "long" if limit["floor"] else "short"))
        values.add(f"{_NUMBERS.get(limit['count'], limit['count'])} {limit['unit']}")
        text = text.replace(limit[0], " ")
    negated = bool(_NEGATION.search(text))
    words: set[str] = set()
    for choice, pattern in _CHOICES.items():
        text, count = pattern.subn(" ", text)
        choices.update([choice] * count)
    for synonym, pattern in _SYNONYMS.items():
        text, count = pattern.subn(" ", text)
        words.update([synonym] * count)
    names = {_folded(word) for word in re.findall(r"(?<=\w )\w[\w-]*", clause) if word.istitle()}
    for word in _WORD.findall(_FILLER.sub(" ", _NEGATION.sub(" ", re.sub(r"'s\b", "", text)))):
        if quote := re.fullmatch(r"quote(\d+)", word):
            values.update(quotes[int(quote[1]) : int(quote[1]) + 1])
        elif word in names or word in _NUMBERS or any(map(str.isdigit, word)):
            values.add(_NUMBERS.get(word, word))
        else:
            words.add(_stem(word))
    words.update(char for char in text if unicodedata.category(char) == "So")
    if negated and choices and choices <= _OPPOSITE.keys():
        negated, choices = False, {_OPPOSITE[choice] for choice in choices}
    words.update(topic for topic, _ in choices)
    return Claim(negated, frozenset(words), frozenset(choices), frozenset(values), subject)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s|y|ies)$", "", word.replace("iz", "is"))
