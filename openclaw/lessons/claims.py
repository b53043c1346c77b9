"""Reduce a lesson to what it claims, so that two lessons can be compared whatever their wording.

An embedding puts "use Celsius" beside "use Fahrenheit", and "emojis" beside "no emojis". So a claim keeps what
an embedding blurs: whether it is negated, its telling words, and which of several alternatives it picks.
"""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import yaml

from openclaw.lessons import wording

_TERMS = yaml.safe_load(Path(__file__).with_name("claims.yaml").read_text("utf-8"))
_UNSPACED = "\u3040-\u9fff\uac00-\ud7af"


def _pattern(phrases: str) -> re.Pattern[str]:
    edge = rf"[^\W{_UNSPACED}]"
    return re.compile(rf"(?:(?<!{edge})|(?=[{_UNSPACED}]))(?:{phrases})(?:(?!{edge})|(?<=[{_UNSPACED}]))")


def _any(phrases: str) -> re.Pattern[str]:
    return _pattern("|".join(phrases.split()).replace("_", " "))


_NEGATION = _any(_TERMS["negations"])
_FILLER = _any(_TERMS["filler"])
_SYNONYMS = {name: _any(phrases) for name, phrases in _TERMS["synonyms"].items()}
_CHOICES = {
    f"{topic}={value}": _any(phrases)
    for topic, values in _TERMS["choices"].items()
    for value, phrases in values.items()
}
_CONTRAST = re.compile(
    r",? (?:not|instead of|rather than|and not|but not|never|nicht|statt|pas|au lieu de) .*"
)
_BEFORE_A_VALUE = re.compile(r".+? (?:is called|is named|is|are|in|to|at|as|for|from|me)(?= \w)")
_CLAUSES = re.compile(r"[.;!,] +|[。，]| and (?=(?:always|never|don't|no|use|be|keep|answer|give) )")


@dataclass(frozen=True, slots=True)
class Claim:
    """One clause of a lesson."""

    negated: bool
    words: frozenset[str]
    """The stems of its telling words. Synonyms share one."""
    choices: frozenset[str]
    """Such as `temperature=celsius`. Two values of one topic exclude each other."""
    values: frozenset[str]
    """What it quotes, names or counts."""
    subject: frozenset[str]
    """The terms before its value, as in "my favourite colour is…" or "I live in…"."""

    @property
    def terms(self) -> frozenset[str]:
        return self.words | self.choices | self.values


def claims(text: str) -> list[Claim]:
    """What a lesson says, clause by clause. In "metres, not feet" the feet are left out."""
    quotes = [_folded(quote[1:-1]).strip(" .,!:") for quote in wording.QUOTED.findall(text)]
    numbers = iter(range(len(quotes)))
    text = wording.QUOTED.sub(lambda _: f" QUOTE{next(numbers)} ", wording.trimmed(text)).replace("’", "'")
    text = re.sub(r"\b(Dr|Mr|Mrs|Ms|Prof|St)\.", r"\1", text)
    found = []
    for sentence in re.split(r"(?<=[.!;]) +", text):
        contrast = _CONTRAST.search(sentence)
        if contrast and _claim(sentence[: contrast.start()], quotes).terms:
            sentence = sentence[: contrast.start()]
        found += [_claim(clause, quotes) for clause in _CLAUSES.split(sentence)]
    return [claim for claim in found if claim.terms]


def _claim(clause: str, quotes: list[str]) -> Claim:
    verb = _BEFORE_A_VALUE.match(_folded(clause))
    subject = _claim(verb[0], quotes).terms if verb else frozenset()
    names = {_folded(word) for word in re.findall(r"(?<=\w )\w[\w-]*", clause) if word[0].isupper()}
    text = _folded(clause)
    negated = bool(_NEGATION.search(text))
    choices, words, values = set(), set(), set()
    for found, patterns in ((choices, _CHOICES), (words, _SYNONYMS)):
        for name, pattern in patterns.items():
            text, count = pattern.subn(" ", text)
            if count:
                found.add(name)
    text = _FILLER.sub(" ", _NEGATION.sub(" ", re.sub(r"'s\b", "", text)))
    for word in re.findall(rf"[{_UNSPACED}]|[^\W{_UNSPACED}](?:[^\W{_UNSPACED}]|[+#]|[-:/.](?=\w))*", text):
        if quote := re.fullmatch(r"quote(\d+)", word):
            values.update(quotes[int(quote[1]) : int(quote[1]) + 1])
        elif word in names or any(map(str.isdigit, word)) or word in _TERMS["numbers"]:
            values.add(str(_TERMS["numbers"].get(word, word)))
        else:
            words.add(_stem(word))
    words.update(char for char in text if unicodedata.category(char) == "So")
    return Claim(negated, frozenset(words), frozenset(choices), frozenset(values), subject)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|ly|e|(?<!s)s|y|ies|ic)$", "", word.replace("iz", "is"))
