"""Text to ids and back, where an added token's string, such as `<|im_end|>`, is that token only if marked.

This keeps a client from injecting control tokens. The mark is a lone surrogate, and `well_formed` removes
those from whatever a client sends, so every mark in a rendered prompt comes from the template.
"""

import hashlib
import re
import secrets
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import lru_cache
from itertools import chain, islice
from sys import getsizeof
from typing import Self

import orjson
from tokenizers import Tokenizer, decoders, pre_tokenizers

from openclaw.model.codec.blocks import BLOCK, blocks, encodes_words_apart

MARK = "\ud800"
_MARK_END = "\ud801"
"""Keeps the text after a token from making a longer token of it."""

MAX_UNBROKEN_BYTES = 2**20
_PIECE = 2**16
"""About how many characters are tokenized at a time."""
_SHORT = 4 * BLOCK
"""A text of up to this many characters is not cut into blocks."""
_CONTEXT = 256
"""Characters on each side of a cut that must give the same tokens with it as without."""
_CUTS_TRIED = 8
_WORD_END = re.compile(r"\w(?=\W)")

_FALLBACK_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted(set(range(0x100)) - set(_PRINTABLE)))
}
"""Byte-level tokenizers spell each byte as a printable character."""


class TooManyTokens(Exception):
    """The text exceeds the token limit. `tokens` estimates its length from the part that was encoded."""

    def __init__(self, tokens: int) -> None:
        super().__init__(f"The text has about {tokens} tokens.")
        self.tokens = tokens


class UnbrokenText(Exception):
    """The text has over `MAX_UNBROKEN_BYTES` without a word boundary, so it cannot be encoded in pieces."""


class Vocabulary:
    """A tokenizer that encodes marked text, in cached pieces. `fingerprint` is a hash of its tokens."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._text_only, self._opening = _without_added_tokens(tokenizer)
        self._takes_blocks = encodes_words_apart(tokenizer)
        self._byte_level = isinstance(tokenizer.decoder, decoders.ByteLevel)
        self._added = tokenizer.get_added_tokens_decoder()
        self._added_ids: dict[str, int] = {token.content: id_ for id_, token in self._added.items()}
        # Some tokenizers add runs of spaces or newlines as tokens. Those are ordinary text, and need no mark.
        blanks = {token for token in self._added_ids if not token.strip(" \t\r\n▁")}
        controls = self._added_ids.keys() - blanks
        self._control_ids = frozenset(self._added_ids[token] for token in controls)
        self._control = re.compile(_any_of(controls))
        or_blank = f"|{_any_of(blanks)}" if blanks else ""
        self._boundary = re.compile(f"({MARK}{_any_of(controls)}{or_blank}){_MARK_END}?")
        self._strips_before = frozenset(id_ for id_, token in self._added.items() if token.lstrip)
        self._strips_after = frozenset(id_ for id_, token in self._added.items() if token.rstrip)
        self._cache = SegmentCache()
        self.cache_salt = ""
        self.token_bytes = lru_cache(2**15)(self._token_bytes)
        vocabulary = orjson.dumps(tokenizer.get_vocab(), option=orjson.OPT_SORT_KEYS)
        self.fingerprint = hashlib.sha256(vocabulary).hexdigest()[:16]

    def private(self) -> Self:
        """A copy that shares the tokenizer and the cache's room, but finds only what it has cached itself."""
        private = copy(self)
        private.cache_salt = secrets.token_hex(16)
        return private

    def mark(self, trusted: str) -> str:
        """Make each added token's string in `trusted` encode as that token."""
        return self._control.sub(lambda token: MARK + token[0] + _MARK_END, trusted)

    def added_id(self, token: str) -> int | None:
        return self._added_ids.get(token)

    def unmarked_tokens(self, marked: str) -> set[str]:
        """The added tokens whose strings would stay text."""
        return {token for text in self._boundary.split(marked)[::2] for token in self._control.findall(text)}

    def encode_marked(self, marked: str, most: int | None = None) -> list[int]:
        """Encode `marked`. `most` limits the tokens, by raising `TooManyTokens` or `UnbrokenText`."""
        ids: list[int] = []
        for read, piece in self._split(marked):
            if isinstance(piece, int):
                ids.append(piece)
            elif most and len(piece) > _PIECE and len(piece.encode()) > MAX_UNBROKEN_BYTES:
                raise UnbrokenText
            else:
                ids += self._encode(piece)
            if most and len(ids) > most:
                raise TooManyTokens(max(len(ids), len(ids) * len(marked) // read))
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

    def _split(self, marked: str) -> Iterator[tuple[int, str | int]]:
        """Yield pieces of text and ids of added tokens, each with its approximate end offset in `marked`."""
        start, strip_start = 0, False
        for boundary in chain(self._boundary.finditer(marked), [None]):
            id_ = None if boundary is None else self._added_ids[boundary[1].removeprefix(MARK)]
            text = without_marks(marked[start : boundary.start() if boundary else None])
            if strip_start:
                text = text.lstrip()
            if id_ in self._strips_before:
                text = text.rstrip()
            if start == 0 and text and not text.startswith(self._opening):
                text = self._opening + text
            for piece in self._pieces(text) if len(text) > _PIECE else filter(None, [text]):
                start += len(piece)
                yield start, piece
            if boundary and id_ is not None:
                start, strip_start = boundary.end(), id_ in self._strips_after
                yield start, id_

    def _pieces(self, text: str) -> Iterator[str]:
        """Cut a long text where that changes no token. Tokenizing takes over 100 bytes of memory a byte."""
        start = 0
        for reach in range(_PIECE, len(text) - _CONTEXT, _PIECE):
            word_ends = islice(_WORD_END.finditer(text, reach, reach + _PIECE), _CUTS_TRIED)
            if cut := next((end.end() for end in word_ends if self._can_cut(text, end.end())), None):
                yield text[start:cut]
                start = cut
        if start < len(text):
            yield text[start:]

    def _can_cut(self, text: str, at: int) -> bool:
        before, after = text[max(at - _CONTEXT, 0) : at], text[at : at + _CONTEXT]
        first, second, whole = self._tokenize([before, after, before + after])
        return first + second == whole

    def _encode(self, text: str) -> Sequence[int]:
        """A long text is cached whole, which is quickest to find, and in blocks, which outlast an edit."""
        if (cached := self._cache.get(self.cache_salt + text)) is not None:
            return cached
        if len(text) <= _SHORT or not self._takes_blocks:
            return self._remember(text, *self._tokenize([text]))
        parts = list(blocks(text))
        known = {part: ids for part in parts if (ids := self._cache.get(self.cache_salt + part)) is not None}
        new = list(set(parts) - known.keys())
        known.update(zip(new, map(self._remember, new, self._tokenize(new)), strict=True))
        return self._cache.put(
            self.cache_salt + text, tuple(chain.from_iterable(map(known.__getitem__, parts)))
        )

    def _remember(self, text: str, ids: list[int]) -> Sequence[int]:
        if not self._control_ids.isdisjoint(ids):
            ids = [part for id_ in ids for part in self._spell_out(id_)]
        return self._cache.put(self.cache_salt + text, ids)

    def _tokenize(self, texts: list[str]) -> list[list[int]]:
        # The batch call lets other threads run meanwhile, and the plain one does not.
        return [each.ids for each in self._text_only.encode_batch_fast(texts, add_special_tokens=False)]

    def _spell_out(self, id_: int) -> list[int]:
        """Encode a control token character by character, for when ordinary merges have produced it."""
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


class SegmentCache:
    """The ids of recently used pieces of text, since most of a prompt was in the one before it.

    It is bounded by memory, because a piece may be a word or a megabyte.
    """

    def __init__(self, max_bytes: int = 16 << 20) -> None:
        self.size = 0
        self._max_bytes = max_bytes
        self._entries: OrderedDict[str, Sequence[int]] = OrderedDict()
        self._shared: dict[int, int] = {}
        """One object for each id, so that an entry holds only pointers and a hit allocates nothing."""
        self._lock = threading.Lock()

    def get(self, text: str) -> Sequence[int] | None:
        with self._lock:
            ids = self._entries.get(text)
            if ids is not None:
                self._entries.move_to_end(text)
            return ids

    def put(self, text: str, ids: Sequence[int]) -> Sequence[int]:
        """Cache `ids`, and return them in their stored form, which takes a fifth of the memory.

        A tuple is taken to be joined from ids in that form.
        """
        packed = ids if isinstance(ids, tuple) else tuple(map(self._shared.setdefault, ids, ids))
        cost = _cost(text, packed)
        with self._lock:
            if cost <= self._max_bytes // 4 and text not in self._entries:
                self._entries[text] = packed
                self.size += cost
            while self.size > self._max_bytes:
                self.size -= _cost(*self._entries.popitem(last=False))
        return packed


def _cost(text: str, ids: Sequence[int]) -> int:
    # Not getsizeof(text): that grows once Python has cached the string's UTF-8 form.
    return len(text) * (1 if text.isascii() else 4) + getsizeof(ids) + 150
