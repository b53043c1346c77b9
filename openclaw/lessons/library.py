"""Hundreds of subjects that are narrower than the bank's topics, such as chess, with requests about each.

The files in `subjects/` are model-written, in the bank's format. An entry without terms only adds requests
to a topic of the bank. To embed them all takes minutes, so the centre of each entry's requests ships too.
After changing a request, compute those again:

    python -m openclaw.lessons.library
"""

import hashlib
import re
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from openclaw.config.learning import LessonsConfig
from openclaw.lessons.bank import Terms, read_topics
from openclaw.lessons.conditions import content_words
from openclaw.model.embedding import Embedder, Vectors

_FOLDER = Path(__file__).with_name("subjects")
CENTRES = _FOLDER / "centres.npz"
_SAME_SUBJECT = 0.75
"""The least cosine between a name and a phrase that adds a word to it."""
_PLURAL = re.compile(r"(?<=\w\w)(?:ies?|y|s)$")
_ONLY_AS_WRITTEN = ("Go", "Node", "Rails", "REST", "Swift")


class Library:
    """A subject is known by its number."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self.subjects = [each for file in sorted(_FOLDER.glob("*.txt")) for each in read_topics(file)]
        self.term_counts = Terms(self.subjects)
        broad = {_words(name) for topic in read_topics() for name in topic.names}
        self._named = {
            words: (name, number)
            for number, subject in enumerate(self.subjects)
            for name in subject.names
            if subject.terms and (words := _words(name)) and words not in broad
        }

    @staticmethod
    @cache
    def load(embedder: Embedder) -> "Library":
        """The one library of this process."""
        return Library(embedder)

    def named(self, phrase: str) -> int | None:
        """The subject that a phrase names. "Playing chess" is chess, but "red wine" is less than wine."""
        words = _words(phrase)
        start = words[words[0].endswith("ing") :] if words else ()
        for part in (words, start, words[:-1], start[:-1]):
            name, number = self._named.get(part, ("", None))
            if name in _ONLY_AS_WRITTEN and name not in phrase.split():
                continue
            if name and (part == words or np.dot(*self._embedder([name, phrase])) >= _SAME_SUBJECT):
                return number
        return None

    def centre(self, number: int) -> Vectors:
        """The mean vector of a subject's requests. Another embedder than the default computes its own."""
        return self._computed_centre(number) if self._centres is None else self._centres[number]

    def fingerprint(self) -> str:
        """Changes with the requests, so centres that record another are out of date."""
        return hashlib.sha256(repr([each.requests for each in self.subjects]).encode()).hexdigest()

    def save_centres(self) -> None:
        centres = np.array([*map(self._computed_centre, range(len(self.subjects)))], np.float16)
        np.savez_compressed(
            CENTRES, centres=centres, probe=self._embedder.probe, fingerprint=self.fingerprint()
        )

    @cached_property
    def _centres(self) -> Vectors | None:
        with np.load(CENTRES) as shipped:
            return shipped["centres"].astype(np.float32) if self._embedder.gives(shipped["probe"]) else None

    def _computed_centre(self, number: int) -> Vectors:
        return np.asarray(self._embedder(self.subjects[number].requests).mean(axis=0))


def _words(name: str) -> tuple[str, ...]:
    """Singular or plural alike. Stems would also join "training" and "trains"."""
    return tuple(_PLURAL.sub("", word.casefold()) for word in content_words(name))


if __name__ == "__main__":
    Library(Embedder.load(LessonsConfig().embedder)).save_centres()
