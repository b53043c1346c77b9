"""Sentence embeddings on one CPU core, in NumPy, so that the gateway and the scorers need no PyTorch."""

import json
import math
import threading
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from threadpoolctl import ThreadpoolController
from tokenizers import Encoding, Tokenizer

from openclaw.errors import UserError
from openclaw.model.hub import model_folder

Vectors = NDArray[np.float32]

MAX_TOKENS = 128
"""Only this much of the start of a text is read."""
_MAX_CHARS = 8 * MAX_TOKENS
_BATCH = 16
_WORDS = "embeddings.word_embeddings.weight"


class Tokens(NamedTuple):
    """A text's tokens, with the special ones at its ends."""

    offsets: list[tuple[int, int]]
    """Where each starts and ends in the text."""
    states: Vectors


class Embedder:
    """A BERT sentence encoder with mean pooling. It is thread-safe, and reads its files on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._config = json.loads((folder / "config.json").read_text())
        self._file: Any = safe_open(folder / "model.safetensors", "numpy")
        self._names: list[str] = self._file.keys()  # type: ignore[no-untyped-call]
        if self._config.get("model_type") != "bert" or _WORDS not in self._names:
            raise ValueError("it is not a BERT sentence encoder")
        if not (folder / "tokenizer.json").is_file():
            raise ValueError("it has no tokenizer.json")
        self._lock = threading.Lock()

    @staticmethod
    @cache
    def load(name: str) -> "Embedder":
        """The embedder with this hub name or in this folder. A process holds one copy of each."""
        try:
            return Embedder(model_folder(name, weights=True))
        except (UserError, OSError, ValueError, SafetensorError) as error:
            raise UserError(f"lessons.embedder={name} cannot be used: {error}") from error

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """One row of unit length for each text."""
        vectors = np.empty((len(texts), self._config["hidden_size"]), np.float32)
        for row, tokens in enumerate(self.tokens(texts)):
            vectors[row] = tokens.states.mean(axis=0)
        return unit(vectors)

    def tokens(self, texts: Sequence[str], depth: float = 1.0) -> list[Tokens]:
        """Each text's tokens, after this share of the layers. The lower ones know more of grammar."""
        layers = round(depth * self._config["num_hidden_layers"])
        read: dict[int, Vectors] = {}
        with self._lock, self._pools.limit(limits=1, user_api="blas"):
            encoded = [self._encode(text) for text in texts]
            by_length = sorted(range(len(texts)), key=lambda row: len(encoded[row]))
            for _, group in groupby(by_length, key=lambda row: len(encoded[row])):  # so no padding or mask
                rows = list(group)
                for start in range(0, len(rows), _BATCH):
                    batch = rows[start : start + _BATCH]
                    states = self._forward([encoded[row].ids for row in batch], layers)
                    read.update(zip(batch, states, strict=True))
        return [Tokens(each.offsets, read[row]) for row, each in enumerate(encoded)]

    @cached_property
    def _pools(self) -> ThreadpoolController:
        return ThreadpoolController()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        return tokenizer

    @cached_property
    def _weights(self) -> dict[str, Vectors]:
        """All but the vocabulary's table, which is most of the file and stays on disk."""
        return {
            name: self._file.get_tensor(name).astype(np.float32, copy=False)
            for name in self._names
            if name != _WORDS
        }

    def _encode(self, text: str) -> Encoding:
        valid = text[:_MAX_CHARS].encode(errors="replace").decode()  # JSON can carry a lone surrogate
        return self._tokenizer.encode(valid)

    def _forward(self, ids: list[list[int]], layers: int) -> Vectors:
        """The hidden states of each sequence after so many layers. All have one length."""
        batch, length = len(ids), len(ids[0])
        words = self._file.get_slice(_WORDS)
        hidden = np.concatenate([words[token : token + 1] for row in ids for token in row], dtype=np.float32)
        hidden += np.tile(self._weights["embeddings.position_embeddings.weight"][:length], (batch, 1))
        hidden += self._weights["embeddings.token_type_embeddings.weight"][0]
        hidden = self._norm("embeddings", hidden)
        for number in range(layers):
            layer = f"encoder.layer.{number}"
            attended = self._attend(f"{layer}.attention.self", hidden, batch)
            hidden += self._linear(f"{layer}.attention.output.dense", attended)
            hidden = self._norm(f"{layer}.attention.output", hidden)
            inner = _gelu(self._linear(f"{layer}.intermediate.dense", hidden))
            hidden += self._linear(f"{layer}.output.dense", inner)
            hidden = self._norm(f"{layer}.output", hidden)
        return hidden.reshape(batch, length, -1)

    def _attend(self, name: str, hidden: Vectors, batch: int) -> Vectors:
        shape = (batch, len(hidden) // batch, self._config["num_attention_heads"], -1)
        query, key, value = (
            self._linear(f"{name}.{part}", hidden).reshape(shape).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) / math.sqrt(query.shape[-1])
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        return np.asarray((shares @ value).swapaxes(1, 2).reshape(hidden.shape))

    def _linear(self, name: str, inputs: Vectors) -> Vectors:
        return (self._weights[f"{name}.weight"] @ inputs.T).T + self._weights[f"{name}.bias"]

    def _norm(self, name: str, hidden: Vectors) -> Vectors:
        centred = hidden - hidden.mean(axis=-1, keepdims=True)
        centred /= np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return np.asarray(centred * weight + bias)


def unit(vectors: Vectors) -> Vectors:
    """The vector, or each row, scaled to length 1."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _gelu(x: Vectors) -> Vectors:
    """The tanh form, since NumPy has no erf."""
    return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))))
