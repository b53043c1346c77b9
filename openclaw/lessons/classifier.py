"""Say what a sentence does in a chat: a logistic regression on its embedding, its n-grams and a few cues.

The examples are the files in `sentences/`, one for each `Act`. They are model-written and model-labelled.
After changing them or the features, fit the weights again, and with them the tagger's:

    python -m openclaw.lessons.classifier
"""

import hashlib
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from openclaw.config.learning import LessonsConfig
from openclaw.lessons import clauses, tagger, wording
from openclaw.lessons.prose import Prose
from openclaw.model.embedding import Embedder

EXAMPLES = Path(__file__).with_name("sentences")
WEIGHTS = EXAMPLES / "weights.npz"

_BUCKETS = 1 << 14
_PENALTY = 0.06
_STEPS = 300
_PLAINLY = 0.7
_CUES = (
    wording.FROM_NOW_ON,
    wording.ALWAYS,
    wording.BY_THE_WAY,
    wording.AN_END,
    wording.any_of("this|these|here|that one|ce|cette|dies\\w*|est[ea]|quest[oa]|это\\w*", "这|この|이번"),
    wording.any_of("it|them|that|those|above|instead|again|now"),
    wording.any_of("(?:your|all|every|each) (?:\\w+ )?(?:answers?|repl(?:y|ies)|responses?|messages?)"),
    wording.any_of("(?:when|whenever|if|any ?time|every time) (?:i|we) (?:ask|say|talk|send|paste|need)"),
    wording.any_of("(?:stop|quit|keep) \\w+ing"),
    wording.any_of("your (?:\\w+ )?(?:answer|reply|response)"),
    wording.any_of("he|she|they|his|her|their"),
    wording.any_of(r"(?:my|our|the) \w+ (?:always |never |only )?(?:likes|prefers|wants|hates|insists)"),
    wording.any_of(r"the (?:\w+ )?(?:first|second|third|last|ones?|version|draft)|an? (?:\w+ ){1,2}one$"),
    wording.any_of("someone|somebody|(?:a|the) (?:user|customer|player|bot)s?"),
    wording.any_of("i (?:always|never) (?!want|need|prefer|like|expect)\\w+"),
    wording.any_of("^(?:please )?(?:answer|reply|respond|speak|talk|address|call me)|(?:with|to) me"),
    wording.any_of("your?|you're"),
    r"[?？؟]\s*$",
    r"[:：]\s*$",
    r"[a-z]_[a-z]|\w\(|\w\.[a-z]{1,4}\b|(?-i:[a-z][A-Z][a-z])|[<>={}\[\]/]",
)

Floats = NDArray[np.float32]


class Act(StrEnum):
    """What a sentence does."""

    RULE = "rule"
    """A wish that names later replies: "from now on…", "when I ask about…"."""
    HABIT = "habit"
    """A general wish or dislike: "always…", "stop apologising". Within a task it may be for that task."""
    MANNER = "manner"
    """How to answer, with no word on how long: "no lists, please"."""
    PASSING = "passing"
    """A wish with an end."""
    VAGUE = "vague"
    """Makes something else last: "always do it like that", "remember this", "a rule for recipes"."""
    MEMO = "memo"
    """A fact that is offered to be kept: "remember that…", "by the way…"."""
    FACT = "fact"
    """A lasting fact about the person or their world."""
    RETRACTION = "retraction"
    TASK = "task"
    """Asks for a piece of work: a text, code, a translation."""
    EDIT = "edit"
    """Asks for a change to the work in hand, or says what it must do."""
    QUESTION = "question"
    CODING = "coding"
    """Asks for help with a program, so that its answer is work in hand too."""
    SCENE = "scene"
    """What follows is not the person's own: a role-play, a supposition, a quotation, another's wish."""
    REMARK = "remark"
    """A complaint, a report, a detail of the task or small talk."""
    PRAISE = "praise"


WISHES = (Act.RULE, Act.HABIT, Act.MANNER, Act.PASSING)
FACTS = (Act.MEMO, Act.FACT)
WORK = (Act.TASK, Act.EDIT, Act.CODING)


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence, with the probability of each act."""

    text: str
    odds: dict[Act, float]

    def chance(self, *acts: Act) -> float:
        return sum(self.odds[act] for act in acts)

    def does(self, *acts: Act) -> bool:
        return self.chance(*acts) >= 0.5

    def as_act(self, act: Act) -> "Sentence":
        return Sentence(self.text, {each: float(each is act) for each in Act})


class Classifier:
    """Uses the shipped weights. With another embedder than theirs it fits its own, which takes minutes."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._weights = _weights_for(embedder)["acts"]
        self._tagger = tagger.Tagger(embedder, _weights_for(embedder)["scopes"])

    def __call__(self, sentences: Sequence[str]) -> list[Sentence]:
        if not sentences:
            return []
        rows = _softmax(_features(self._embedder, sentences) @ self._weights)
        return [
            Sentence(text, dict(zip(Act, map(float, row), strict=True)))
            for text, row in zip(sentences, rows, strict=True)
        ]

    def scope(self, sentence: str) -> tagger.Span:
        """The words of a wish, or of a sentence about one, that name the requests which it is for."""
        return self._tagger(sentence)

    def own_sentences(self, prose: Prose) -> list[Sentence]:
        """The sentences up to a role-play or a supposition, without the text that a colon brings in."""
        read = iter(self([text for text in prose.sentences if text]))
        own: list[Sentence] = []
        introduced = False
        for text in prose.sentences:
            if not text:  # a marked block: if it is what the colon announced, the person's words go on
                introduced = False
                continue
            if introduced:
                break
            own.append(sentence := self._telling_part(next(read)))
            if sentence.does(Act.SCENE):
                break
            is_lesson = sentence.does(*WISHES, *FACTS, Act.VAGUE, Act.RETRACTION)
            introduced = wording.has(r":(?:\s|$)|：", text) and not is_lesson
        return own

    def _telling_part(self, sentence: Sentence) -> Sentence:
        """Of "Add this: never run" only the order counts, and of "Good, but no lists" only the wish.

        A long reason can drown the wish beside it, so that is weighed alone.
        """
        is_lesson = sentence.does(*WISHES, *FACTS)
        if sentence.chance(Act.REMARK) > 1 - _PLAINLY and (parts := clauses.split_reason(sentence.text)):
            [wish] = self(parts[:1])
            if wish.chance(*WISHES) > _PLAINLY:
                return Sentence(sentence.text, wish.odds)
        order, colon, _ = sentence.text.partition(": ")
        if is_lesson and colon and not clauses.split_condition(sentence.text)[1]:
            [head] = self([f"{order}:"])
            return head if head.chance(Act.TASK, Act.EDIT, Act.SCENE) > _PLAINLY else sentence
        if not is_lesson and not colon and sentence.chance(Act.PRAISE, Act.REMARK) > 1 - _PLAINLY:
            for start, end in wording.clause_breaks(sentence.text)[:1]:
                head, tail = self([sentence.text[:start], sentence.text[end:]])
                if min(head.chance(Act.PRAISE), tail.chance(*WISHES, *FACTS)) > _PLAINLY:
                    return tail
        return sentence


@cache
def _weights_for(embedder: Embedder) -> dict[str, Floats]:
    with np.load(WEIGHTS) as shipped:
        if embedder.gives(shipped["probe"]):
            return {name: shipped[name].astype(np.float32) for name in ("acts", "scopes")}
    return fit(embedder)


def _plain(sentence: str) -> str:
    """In lower case, and without what it quotes, which says nothing of what the sentence does."""
    return wording.QUOTED.sub('"x"', sentence).lower().replace("’", "'")


def _features(embedder: Embedder, sentences: Sequence[str]) -> Floats:
    """The embeddings of each sentence and of its first words, which show its mood, and then its surface."""
    plain = [_plain(sentence) for sentence in sentences]
    wholes = embedder([text.rstrip(".!。 ") for text in plain])
    openings = embedder([" ".join(clauses.trimmed(text).split()[:3])[:24] for text in plain])
    return np.hstack([1.4 * wholes, openings, [*map(surface, sentences)]], dtype=np.float32)


def surface(sentence: str) -> Floats:
    """Hashed word n-grams and character n-grams, each of unit length, and then the cues."""
    plain = re.sub(r"\d+", "0", _plain(sentence).replace("'", ""))
    words = re.findall(r"[\u3040-\u9fff]|\w+|[?:*\"]", plain)
    core = re.findall(r"[\u3040-\u9fff]|\w+", clauses.trimmed(_plain(sentence)).replace("'", ""))
    spaced = f" {' '.join(words)} "
    groups = (
        {*words, *map(" ".join, pairwise(words)), *(f"^{core[:n]}" for n in (1, 2)), f"${words[-1:]}"},
        {f"#{spaced[i : i + n]}" for n in (3, 4, 5) for i in range(len(spaced) - n + 1)},
    )
    hashed = np.zeros(_BUCKETS, np.float32)
    for grams in groups:
        for gram in grams:
            hashed[zlib.crc32(gram.encode(errors="replace")) % _BUCKETS] += len(grams) ** -0.5
    cues = [*(wording.has(cue, sentence) for cue in _CUES), len(words) < 4, len(words) > 20, True]
    return np.concatenate([hashed, 0.7 * np.array(cues, np.float32)])


def _softmax(scores: Floats) -> Floats:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Floats = powers / powers.sum(axis=1, keepdims=True)
    return shares


def examples() -> list[tuple[str, Act]]:
    return [(line, act) for act in Act for line in (EXAMPLES / f"{act}.txt").read_text("utf-8").splitlines()]


def fingerprint() -> str:
    """Changes with the examples and with the features, so weights that record another are out of date."""
    labelled = examples()
    digest = hashlib.sha256(repr((labelled, _CUES, _PENALTY, _STEPS)).encode())
    for sentence, _ in labelled[::20]:
        digest.update(repr(np.flatnonzero(surface(sentence)).tolist()).encode())
    return digest.hexdigest()


def fit(embedder: Embedder) -> dict[str, Floats]:
    """The weights of the classifier and of the tagger."""
    labelled = examples()
    marked = [sentence for sentence, act in labelled if act in (Act.RULE, Act.HABIT, Act.MANNER, Act.VAGUE)]
    plain = [(tagger.MARKS.sub("", sentence), act) for sentence, act in labelled]
    return {"acts": _fit_acts(embedder, plain), "scopes": tagger.fit(embedder, marked)}


def _fit_acts(embedder: Embedder, labelled: Sequence[tuple[str, Act]]) -> Floats:
    """Minimise the penalised log loss by Nesterov's method, with one coefficient for each example and act."""
    sentences, acts = zip(*labelled, strict=True)
    features = _features(embedder, sentences)
    centre = features.mean(axis=0)
    centre[-1] = 0  # the constant stays, and takes up the centring at the end
    features -= centre
    kernel = features @ features.T
    wanted = np.array([[act is each for each in Act] for act in acts], np.float32)
    rate = 4 / float(np.linalg.norm(kernel))
    current: NDArray[np.floating] = np.zeros_like(wanted)
    ahead = current
    for step in range(_STEPS):
        moved = ahead - rate * (_softmax((kernel @ ahead).astype(np.float32)) - wanted + _PENALTY * ahead)
        current, ahead = moved, moved + step / (step + 3) * (moved - current)
    weights = (features.T @ current).astype(np.float32)
    weights[-1] -= centre @ weights / features[0, -1]
    return weights


def save(embedder: Embedder) -> None:
    acts, scopes = (weights.astype(np.float16) for weights in fit(embedder).values())
    np.savez_compressed(WEIGHTS, acts=acts, scopes=scopes, probe=embedder.probe, fingerprint=fingerprint())


if __name__ == "__main__":
    save(Embedder.load(LessonsConfig().embedder))
