"""Everyday requests that ship with the product, by topic, and a topic classifier fitted on them.

`bank.txt` is model-written. A line that starts with `#` opens a topic and lists the names that people have
for it. Topics share the broader names, so "programming" stands for Python, SQL and more. Every other line is
a request, in which `\\n` is a line break.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock
from huggingface_hub import cached_assets_path
from threadpoolctl import threadpool_limits

from openclaw.model.embedding import Embedder, Vectors

_SHARPNESS = 2.0
_RIDGE = 0.1


def read_topics() -> list[tuple[list[str], list[str]]]:
    """The names and the requests of each topic."""
    topics: list[tuple[list[str], list[str]]] = []
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("# "):
            topics.append((line[2:].split(", "), []))
        elif line:
            topics[-1][1].append(line.replace("\\n", "\n"))
    return topics


class Bank:
    """The requests and the topics' names, with their vectors."""

    def __init__(self, embedder: Embedder) -> None:
        topics = read_topics()
        self.requests = [request for _, requests in topics for request in requests]
        self.topic_of = np.repeat(np.arange(len(topics)), [len(requests) for _, requests in topics])
        self.topics_named: dict[str, set[int]] = defaultdict(set)
        for topic, (names, _) in enumerate(topics):
            for name in names:
                self.topics_named[name].add(topic)
        self.names = list(self.topics_named)
        vectors = stored_vectors(embedder, [*self.requests, *self.names])
        self.vectors, self.name_vectors = np.split(vectors, [len(self.requests)])

        with threadpool_limits(1, "blas"):  # kernel ridge regression, of each topic against the rest
            kernel = _kernel(self.vectors @ self.vectors.T)
            targets = np.eye(len(topics), dtype=np.float32)[self.topic_of]
            self._weights = np.linalg.solve(kernel + _RIDGE * np.eye(len(kernel), dtype=np.float32), targets)
            self.request_shares = kernel @ self._weights

    @staticmethod
    @cache
    def load(embedder: Embedder) -> "Bank":
        """The one bank of this process."""
        return Bank(embedder)

    def shares(self, vector: Vectors) -> Vectors:
        """How much a text belongs to each topic: about 1 if wholly, and about 0 if not at all."""
        return similarities(self._weights.T, _kernel(similarities(self.vectors, vector)))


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
        file = cached_assets_path("openclaw-rl", "vectors") / f"{identity}.npz"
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
