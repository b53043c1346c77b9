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
_PROBE = "An embedder is recognised by what it makes of this sentence."
_WORDS = "embeddings.word_embeddings.weight"


class Tokens(NamedTuple):
    """A text's tokens, with the special ones at its ends."""

    offsets: list[tuple[int, int]]
    """Where each starts and ends in the text."""
    states: Vectors


class _Linear(NamedTuple):
    weight: Vectors
    """A row for each input, which is the layout that BLAS multiplies a few tokens by soonest."""
    bias: Vectors

    def __call__(self, inputs: Vectors) -> Vectors:
        outputs = inputs @ self.weight
        outputs += self.bias
        return outputs


class _Norm(NamedTuple):
    weight: Vectors
    bias: Vectors
    epsilon: float

    def __call__(self, hidden: Vectors) -> Vectors:
        width = hidden.shape[1]
        centred: Vectors = hidden - np.einsum("ij->i", hidden)[:, None] / width
        centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred) / width + self.epsilon)[:, None]
        centred *= self.weight
        centred += self.bias
        return centred


class _Layer(NamedTuple):
    heads: int
    query_key_value: _Linear
    attended: _Linear
    attended_norm: _Norm
    widen: _Linear
    narrow: _Linear
    norm: _Norm

    def __call__(self, hidden: Vectors, batch: int) -> Vectors:
        """`hidden` has a row for each token of `batch` sequences of one length."""
        hidden = self.attended_norm(hidden + self.attended(self._attend(hidden, batch)))
        return self.norm(hidden + self.narrow(_gelu(self.widen(hidden))))

    def _attend(self, hidden: Vectors, batch: int) -> Vectors:
        shape = (batch, len(hidden) // batch, 3, self.heads, -1)
        query, key, value = self.query_key_value(hidden).reshape(shape).transpose(2, 0, 3, 1, 4)
        # A column for each query, since NumPy reduces short rows slowly.
        shares = key @ (query / math.sqrt(query.shape[-1])).swapaxes(2, 3)
        shares -= shares.max(axis=2, keepdims=True)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=2, keepdims=True)
        return np.asarray((shares.swapaxes(2, 3) @ value).swapaxes(1, 2).reshape(hidden.shape))


class _Weights(NamedTuple):
    positions: Vectors
    norm: _Norm
    layers: list[_Layer]


class Embedder:
    """A BERT sentence encoder with mean pooling. It is thread-safe, and reads its files on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._config = json.loads((folder / "config.json").read_text())
        self._file: Any = safe_open(folder / "model.safetensors", "numpy")
        names: list[str] = self._file.keys()  # type: ignore[no-untyped-call]
        if self._config.get("model_type") != "bert" or _WORDS not in names:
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

    @cached_property
    def probe(self) -> Vectors:
        """A vector that is stored with whatever suits this embedder only."""
        return np.asarray(self([_PROBE])[0])

    def gives(self, probe: Vectors) -> bool:
        """Whether this is the embedder that `probe` is from."""
        return self.probe.shape == probe.shape and bool(self.probe @ probe > 0.99)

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
    def _weights(self) -> _Weights:
        """All but the vocabulary's table, which is most of the file and stays on disk."""

        def tensor(name: str) -> Vectors:
            return np.asarray(self._file.get_tensor(name), np.float32)

        def linear(*names: str) -> _Linear:
            weight, bias = ([tensor(f"{name}.{part}") for name in names] for part in ("weight", "bias"))
            return _Linear(np.concatenate(weight).T.copy(), np.concatenate(bias))

        def norm(name: str) -> _Norm:
            weight, bias = (tensor(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
            return _Norm(weight, bias, self._config["layer_norm_eps"])

        def layer(name: str) -> _Layer:
            return _Layer(
                self._config["num_attention_heads"],
                linear(*(f"{name}.attention.self.{part}" for part in ("query", "key", "value"))),
                linear(f"{name}.attention.output.dense"),
                norm(f"{name}.attention.output"),
                linear(f"{name}.intermediate.dense"),
                linear(f"{name}.output.dense"),
                norm(f"{name}.output"),
            )

        positions, kinds = (tensor(f"embeddings.{of}_embeddings.weight") for of in ("position", "token_type"))
        layers = [layer(f"encoder.layer.{number}") for number in range(self._config["num_hidden_layers"])]
        return _Weights(positions + kinds[0], norm("embeddings"), layers)

    def _encode(self, text: str) -> Encoding:
        valid = text[:_MAX_CHARS].encode(errors="replace").decode()  # JSON can carry a lone surrogate
        return self._tokenizer.encode(valid)

    def _forward(self, ids: list[list[int]], layers: int) -> Vectors:
        """The hidden states of each sequence after so many layers. All have one length."""
        batch, length = len(ids), len(ids[0])
        words = self._file.get_slice(_WORDS)
        hidden = np.concatenate([words[token : token + 1] for row in ids for token in row], dtype=np.float32)
        hidden = self._weights.norm(hidden + np.tile(self._weights.positions[:length], (batch, 1)))
        for layer in self._weights.layers[:layers]:
            hidden = layer(hidden, batch)
        return hidden.reshape(batch, length, -1)


def unit(vectors: Vectors) -> Vectors:
    """The vector, or each row, scaled to length 1."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _gelu(x: Vectors) -> Vectors:
    """The tanh form, since NumPy has no erf. It is written as `x / (1 + exp(-2u))`, which is quicker."""
    scale = -2 * math.sqrt(2 / math.pi)
    work = x * x
    work *= scale * 0.044715
    work += scale
    work *= x
    with np.errstate(over="ignore"):
        np.exp(work, out=work)
    work += 1
    return np.asarray(np.divide(x, work, out=work))
