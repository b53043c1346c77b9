"""Find the words that name a wish's scope, however the sentence is built: a logistic regression on each word.

It learns from the classifier's examples, in which `[[` and `]]` stand around those words.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from openclaw.lessons import wording
from openclaw.model.embedding import Embedder, Vectors

MARKS = re.compile(r"\[\[|\]\]")

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:['’-]\w+)*[+#]*|\S")
_JOINING = ("and", "or", "&", "/")
_DEPTH = 0.75
_PENALTY = 60.0
_STEPS = 8
_LEAN = 0.7
"""Added to each word's log-odds, so that a doubtful word beside a sure one is kept."""


class Span(NamedTuple):
    """Words of a sentence, and the chance that the likeliest of them names its scope."""

    text: str
    chance: float


class Tagger:
    """`weights` are those that `fit` gave for this embedder."""

    def __init__(self, embedder: Embedder, weights: Vectors) -> None:
        self._embedder = embedder
        self._weights = weights

    def __call__(self, sentence: str) -> Span:
        """The run of words that is likeliest to name the scope. A quotation is never part of it."""
        [(words, features)] = _read(self._embedder, [sentence])
        odds, blanked = features @ self._weights, wording.blank_quotes(sentence)
        odds[[blanked[start] == "_" != sentence[start] for start, _ in words]] = -30
        totals = np.concatenate([[0], np.cumsum(odds + _LEAN)])
        if not (end := int(np.argmax(totals - np.minimum.accumulate(totals)))):
            return Span("", 0.0)
        start = int(np.argmin(totals[:end]))
        start -= start > 0 and sentence[slice(*words[start])] in _JOINING
        end += end < len(words) and sentence[slice(*words[end - 1])] in _JOINING
        text = sentence[words[start][0] : words[end - 1][1]].strip(" ,.:;-–—")
        return Span(text, float(_sigmoid(odds[start:end]).max()))


def fit(embedder: Embedder, marked: Sequence[str]) -> Vectors:
    """Minimise the penalised log loss by Newton's method."""
    rows, wanted = [], []
    plain = [MARKS.sub("", sentence) for sentence in marked]
    for sentence, (words, features) in zip(marked, _read(embedder, plain), strict=True):
        first, last = sentence.find("[["), sentence.find("]]") - 2
        rows.append(features)
        wanted += [first <= start < last for start, _ in words]
    features = np.concatenate(rows)
    weights = np.zeros(features.shape[1], np.float32)
    for _ in range(_STEPS):
        chances = _sigmoid(features @ weights)
        scaled = features * np.sqrt(chances * (1 - chances))[:, None]
        curvature = scaled.T @ scaled + _PENALTY * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, (chances - wanted) @ features + _PENALTY * weights)
    return weights


def _read(embedder: Embedder, sentences: Sequence[str]) -> Iterator[tuple[list[tuple[int, int]], Vectors]]:
    """Each sentence's words, and for each word its own states, its neighbours' and a constant."""
    for sentence, (offsets, states) in zip(sentences, embedder.tokens(sentences, _DEPTH), strict=True):
        starts, ends = np.array(offsets).T
        words = [word.span() for word in _WORD.finditer(sentence, endpos=ends.max())]
        inside = np.array([(starts < end) & (ends > start) for start, end in words]).reshape(-1, len(states))
        own = inside @ states / inside.sum(axis=1, keepdims=True).clip(1)
        row = np.concatenate([states[:1], own, states[-1:]]) / states.std()
        yield words, np.hstack([row[:-2], row[1:-1], row[2:], np.full((len(own), 1), 10)], dtype=np.float32)


def _sigmoid(odds: Vectors) -> Vectors:
    return np.asarray((1 + np.tanh(odds / 2)) / 2)
