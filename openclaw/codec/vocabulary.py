"""Text to ids and back, where the string of an added token is that token only if it is marked.

The mark is half a surrogate pair. `well_formed` takes those out of whatever a client sends, so the marks in a
rendered prompt are all the template's own, however the pieces were cut and joined.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import orjson
from tokenizers import Tokenizer, decoders, pre_tokenizers

from openclaw.codec.cache import SegmentCache

MARK = "\ud800"
_MARK_END = "\ud801"
"""Keeps the text after a token from making a longer token of it."""

_FALLBACK_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted(set(range(0x100)) - set(_PRINTABLE)))
}
"""Byte-level tokenizers spell each byte as a printable character."""


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._text_only, self._opening = _without_added_tokens(tokenizer)
        self._byte_level = isinstance(tokenizer.decoder, decoders.ByteLevel)
        self._added = tokenizer.get_added_tokens_decoder()
        self._added_ids: dict[str, int] = {token.content: id_ for id_, token in self._added.items()}
        # Some tokenizers add runs of spaces or newlines as tokens. Those are ordinary text, and need no mark.
        blanks = {token for token in self._added_ids if not token.strip(" \t\r\n▁")}
        controls = self._added_ids.keys() - blanks
        self._control_ids = frozenset(self._added_ids[token] for token in controls)
        self._control = re.compile(_any_of(controls))
        self._boundary = re.compile(
            f"({MARK}{_any_of(controls)}" + (f"|{_any_of(blanks)})" if blanks else ")")
        )
        self._cache = SegmentCache()
        self.token_bytes = lru_cache(2**15)(self._token_bytes)
        vocabulary = orjson.dumps(tokenizer.get_vocab(), option=orjson.OPT_SORT_KEYS)
        self.fingerprint = hashlib.sha256(vocabulary).hexdigest()[:16]

    def mark(self, trusted: str) -> str:
        """Make each added token's string in `trusted` encode as that token."""
        return self._control.sub(lambda token: MARK + token[0] + _MARK_END, trusted)

    def unmarked_tokens(self, marked: str) -> set[str]:
        """The added tokens whose strings would stay text."""
        return {token for text in self._boundary.split(marked)[::2] for token in self._control.findall(text)}

    def encode_marked(self, marked: str) -> list[int]:
        parts = self._boundary.split(marked)
        texts = [without_marks(text) for text in parts[::2]]
        tokens = [self._added_ids[token.removeprefix(MARK)] for token in parts[1::2]]
        for index, id_ in enumerate(tokens):
            if self._added[id_].lstrip:
                texts[index] = texts[index].rstrip()
            if self._added[id_].rstrip:
                texts[index + 1] = texts[index + 1].lstrip()
        if texts[0] and not texts[0].startswith(self._opening):
            texts[0] = self._opening + texts[0]
        ids = list(self._encode(texts[0]))
        for id_, text in zip(tokens, texts[1:], strict=True):
            ids.append(id_)
            ids.extend(self._encode(text))
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._tokenizer.decode(list(ids), skip_special_tokens=False)
        return text

    def _token_bytes(self, id_: int) -> bytes:
        """What one token adds to a text: maybe part of a character, and nothing for an unassigned id."""
        token: str = self._tokenizer.id_to_token(id_) or ""
        if id_ in self._control_ids:
            return token.encode()
        if self._byte_level:
            return token.encode() if id_ in self._added else bytes(_BYTE_OF[char] for char in token)
        if byte := _FALLBACK_BYTE.fullmatch(token):
            return bytes.fromhex(byte[1])
        return token.replace("▁", " ").encode()

    def _encode(self, text: str) -> Sequence[int]:
        if (cached := self._cache.get(text)) is not None:
            return cached
        # The batch call lets other threads run meanwhile, and the plain one does not.
        ids: list[int] = self._text_only.encode_batch_fast([text], add_special_tokens=False)[0].ids
        if not self._control_ids.isdisjoint(ids):
            ids = [part for id_ in ids for part in self._spelled(id_)]
        self._cache.put(text, ids)
        return ids

    def _spelled(self, id_: int) -> list[int]:
        """An added token that ordinary merges can reach too is written letter by letter."""
        if id_ not in self._control_ids:
            return [id_]
        model = self._text_only.model
        return [piece.id for char in self._added[id_].content for piece in model.tokenize(char)]


def without_marks(marked: str) -> str:
    return marked.replace(MARK, "").replace(_MARK_END, "")


def _without_added_tokens(tokenizer: Tokenizer) -> tuple[Tokenizer, str]:
    """A tokenizer for the text between added tokens, and what to put before the very first such text."""
    bare = Tokenizer(tokenizer.model)
    if tokenizer.normalizer:
        bare.normalizer = tokenizer.normalizer
    splitter = tokenizer.pre_tokenizer
    if isinstance(splitter, pre_tokenizers.Metaspace) and splitter.prepend_scheme == "first":
        bare.pre_tokenizer = pre_tokenizers.Metaspace(splitter.replacement, "never", splitter.split)
        return bare, " "
    if splitter:
        bare.pre_tokenizer = splitter
    return bare, ""


def _any_of(strings: Iterable[str]) -> str:
    """A pattern for the longest of `strings`, which matches nothing if there are none."""
    return f"(?:{'|'.join(map(re.escape, sorted(strings, key=len, reverse=True))) or '(?!)'})"
