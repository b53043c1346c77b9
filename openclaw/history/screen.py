"""Pass over the messages that plainly hold no lesson, a hundred times sooner than drawing would.

It is a logistic regression on the classifier's examples and on its features but for the embedding, which is
what takes the time. It leans towards letting a message through, since drawing has the last word.

It still misses some: it lets through 474 of the 490 model-labelled wishes and facts in
`benchmarks/drawing/development.jsonl`, most of which were used to set it.
"""

from functools import cache

import numpy as np

from openclaw.lessons.classifier import FACTS, WISHES, Act, Floats, examples, surface
from openclaw.lessons.prose import read_prose
from openclaw.lessons.tagger import MARKS

_TELLING = (*WISHES, *FACTS, Act.RETRACTION)
_LEAST_ODDS = -1.0
"""The log-odds from which a sentence is let through."""
_PENALTY = 0.06
_RATE = 1.0
_EPOCHS = 8


def may_teach(words: str) -> bool:
    """Whether a sentence of the message may be a wish, a fact or a retraction."""
    sentences = filter(None, read_prose(words).sentences)
    return any(surface(sentence) @ _weights() >= _LEAST_ODDS for sentence in sentences)


@cache
def _weights() -> Floats:
    """Fitted by stochastic gradient descent, in about a second."""
    rows = []
    for sentence, act in examples():
        features = surface(MARKS.sub("", sentence))
        present = np.flatnonzero(features)
        rows.append((present, features[present], act in _TELLING))
    weights, shuffle = np.zeros_like(features), np.random.default_rng(0).permutation
    for epoch in range(_EPOCHS):
        rate = _RATE / (1 + epoch)
        for present, values, is_telling in (rows[at] for at in shuffle(len(rows))):
            chance = 1 / (1 + np.exp(-(weights[present] @ values)))
            weights[present] += rate * (is_telling - chance) * values
        weights *= 1 - rate * _PENALTY
    return weights
