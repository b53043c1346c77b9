"""Recognise a client's background call that no pattern describes, because it keeps losing forks.

Otherwise the call that follows the last reply of each chat would stand as that reply's feedback.
"""

from openclaw.gateway.linking import DISTINCTIVE_CHARACTERS
from openclaw.store import serial

_MOST_HELD = 256


class Habits:
    """Digests of the words that opened dropped branches, in memory. One thread writes, and any may read."""

    def __init__(self) -> None:
        self._forks: dict[bytes, frozenset[str]] = {}

    def dropped(self, words: str, fork: str) -> None:
        """Short words are left out: a person may well take back "Go on" twice."""
        if len(words) >= DISTINCTIVE_CHARACTERS:
            key = serial.digest(words)
            forks = self._forks.pop(key, frozenset())
            self._forks[key] = forks if len(forks) > 1 else forks | {fork}
            if len(self._forks) > _MOST_HELD:
                del self._forks[next(iter(self._forks))]

    def kept(self, words: str) -> None:
        """A chat has gone on from these words, so they are the person's."""
        if self._forks:
            self._forks.pop(serial.digest(words), None)

    def is_background(self, words: str) -> bool:
        """Whether they were dropped after two different replies."""
        return bool(self._forks) and len(self._forks.get(serial.digest(words), ())) > 1
