"""Everyday requests that ship with the product, by topic, and a topic classifier fitted on them.

`bank.txt` is model-written. A line that starts with `#` opens a topic and lists the names that people have
for it. Topics share the broader names, so "programming" stands for Python, SQL and more. A line that starts
with `+` lists terms that give the topic away, with hyphens in a term of two or three words. Every other line
is a request, in which `\\n` is a line break.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock
from huggingface_hub import constants as hub
from threadpoolctl import threadpool_limits

from openclaw.lessons.conditions import stems
from openclaw.model.embedding import Embedder, Vectors

_FILE = Path(__file__).with_suffix(".txt")
_SHARPNESS = 2.0
_RIDGE = 0.5
_TERM_SHARE = 0.3
_SHORT_WORDS = 16
"""In a longer text, one term says less about the whole."""


@dataclass(frozen=True, slots=True)
class Topic:
    names: list[str]
    terms: list[str] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)


def read_topics(file: Path = _FILE) -> list[Topic]:
    topics: list[Topic] = []
    for line in file.read_text(encoding="utf-8").splitlines():
        if line.startswith("# "):
            topics.append(Topic(line[2:].split(", ")))
        elif line.startswith("+ "):
            topics[-1].terms.extend(line[2:].split())
        elif line:
            topics[-1].requests.append(line.replace("\\n", "\n"))
    return topics


class Terms:
    """Counts each topic's terms in a text. They tell what a small embedder does not know."""

    def __init__(self, topics: Sequence[Topic]) -> None:
        self._size = len(topics)
        self._topics_with: dict[tuple[str, ...], set[int]] = {}
        for number, topic in enumerate(topics):
            for term in topic.terms:
                self._topics_with.setdefault(tuple(stems(term)), set()).add(number)

    def __call__(self, text: str) -> Vectors:
        words = stems(text)
        counts = np.zeros(self._size, np.float32)
        runs = {tuple(words[at : at + length]) for at in range(len(words)) for length in (1, 2, 3)}
        for term in sorted(runs & self._topics_with.keys()):
            topics = self._topics_with[term]
            counts[[*topics]] += _SHORT_WORDS / max(len(words), _SHORT_WORDS) / len(topics)
        return np.minimum(counts, 1.5)


class Bank:
    """The requests and the topics' names, with their vectors. A topic is known by its number."""

    def __init__(self, embedder: Embedder) -> None:
        topics = read_topics()
        self.requests = [request for topic in topics for request in topic.requests]
        self.topic_of = np.repeat(np.arange(len(topics)), [len(topic.requests) for topic in topics])
        self.labels = np.eye(len(topics), dtype=np.float32)[self.topic_of]
        """The true shares of each request."""
        self.topics_named: dict[str, list[int]] = {}
        for number, topic in enumerate(topics):
            for name in topic.names:
                self.topics_named.setdefault(name, []).append(number)
        self.term_counts = Terms(topics)
        self.names = list(self.topics_named)
        vectors = stored_vectors(embedder, [*self.requests, *self.names])
        self.vectors, self.name_vectors = np.split(vectors, [len(self.requests)])

        with threadpool_limits(1, "blas"):  # kernel ridge regression, of each topic against the rest
            kernel = _kernel(self.vectors @ self.vectors.T)
            kernel[np.diag_indices_from(kernel)] += _RIDGE
            self._weights = np.linalg.solve(kernel, self.labels).T.copy()

    @staticmethod
    @cache
    def load(embedder: Embedder) -> "Bank":
        """The one bank of this process."""
        return Bank(embedder)

    def shares(self, text: str, vector: Vectors) -> Vectors:
        """How much a text belongs to each topic: about 1 if wholly, and about 0 if not at all."""
        by_meaning = similarities(self._weights, _kernel(similarities(self.vectors, vector)))
        return by_meaning + _TERM_SHARE * self.term_counts(text)


def similarities(rows: Vectors, vector: Vectors) -> Vectors:
    """`rows @ vector` without BLAS, whose threads would spin on the engine's cores."""
    return np.asarray(np.einsum("ij,j->i", rows, vector))


def stored_vectors(embedder: Embedder, texts: Sequence[str]) -> Vectors:
    """Embed texts that ship with the product, once for each machine. Never pass a person's words.

    The vectors are kept in Hugging Face's cache of assets, unless that is read-only.
    """
    weights = (embedder.folder / "model.safetensors").resolve()
    identity = hashlib.sha256(f"{weights} {weights.stat().st_mtime_ns}".encode()).hexdigest()[:16]
    known: dict[str, Vectors] = {}
    with suppress(OSError):
        file = Path(hub.HF_ASSETS_CACHE, "openclaw-rl", f"vectors-{identity}.npz")
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(file) as stored:
                known = dict(zip(stored["texts"].tobytes().decode().split("\0"), stored["rows"], strict=True))
            if _embed_missing(embedder, texts, known):
                joined = np.frombuffer("\0".join(known).encode(), np.uint8)
                np.savez(file, texts=joined, rows=np.stack([*known.values()]))
    _embed_missing(embedder, texts, known)
    return np.stack([known[text] for text in texts])


def _embed_missing(embedder: Embedder, texts: Sequence[str], known: dict[str, Vectors]) -> bool:
    if missing := [text for text in texts if text not in known]:
        known.update(zip(missing, embedder(missing), strict=True))
    return bool(missing)


def _kernel(cosines: Vectors) -> Vectors:
    return np.asarray(np.exp(_SHARPNESS * (cosines - 1)))
