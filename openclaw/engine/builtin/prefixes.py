"""Keys and values of the prefixes seen lately, in blocks, so that a shared prefix is computed once."""

import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from itertools import takewhile

from torch import Tensor

BLOCK = 16
"""Tokens in a block."""

Key = tuple[Hashable, bytes]


class Chain:
    """Names the blocks of one sequence. A name covers its block, all before it, and the adapter."""

    def __init__(self, adapter: Hashable, *, is_question: bool) -> None:
        self.is_question = is_question
        self._adapter = adapter
        self._keys: list[Key] = []
        self._hash = hashlib.sha256()

    def keys(self, ids: Sequence[int], tokens: int) -> list[Key]:
        """Of the whole blocks among the first `tokens` of `ids`."""
        for index in range(len(self._keys), tokens // BLOCK):
            self._hash.update(array("q", ids[index * BLOCK : (index + 1) * BLOCK]))
            self._keys.append((self._adapter, self._hash.digest()))
        return self._keys[: tokens // BLOCK]


class PrefixCache:
    """Two pools, each least recently used first, that share one limit.

    Questions that are answered by one token, as the label judge's are, have a pool of their own. The larger
    pool gives way, so no amount of chat pushes the judge's examples out.
    """

    def __init__(self, tokens: int) -> None:
        self._limit = tokens // BLOCK
        self._pools: dict[bool, OrderedDict[Key, Tensor]] = {True: OrderedDict(), False: OrderedDict()}

    @property
    def tokens(self) -> int:
        return BLOCK * sum(map(len, self._pools.values()))

    def known(self, chain: Chain, ids: Sequence[int]) -> int:
        """How many tokens need no computing. The last always does, for its logits."""
        pool = self._pools[chain.is_question]
        return BLOCK * sum(1 for _ in takewhile(pool.__contains__, chain.keys(ids, len(ids) - 1)))

    def fill(self, chain: Chain, ids: Sequence[int], kv: Tensor, filled: int) -> int:
        """Extend the first `filled` positions of `kv` with what is known, and say how far that got."""
        pool = self._pools[chain.is_question]
        keys = chain.keys(ids, self.known(chain, ids))
        for index in range(filled // BLOCK, len(keys)):
            _block(kv, index).copy_(pool[keys[index]])
        return max(filled, BLOCK * len(keys))

    def keep(self, chain: Chain, ids: Sequence[int], kv: Tensor, filled: int) -> None:
        pool = self._pools[chain.is_question]
        other = self._pools[not chain.is_question]
        room = max(self._limit // 2, self._limit - len(other))
        # Backwards, so that a prefix outlives what follows it, which is of no use alone.
        for index, key in reversed(list(enumerate(chain.keys(ids, filled)[:room]))):
            if key not in pool:
                pool[key] = _block(kv, index).clone()
            pool.move_to_end(key)
        while len(pool) + len(other) > self._limit:
            (pool if len(pool) > room else other).popitem(last=False)

    def forget(self, adapter: Hashable) -> None:
        for pool in self._pools.values():
            for key in [key for key in pool if key[0] is adapter]:
                del pool[key]

    def clear(self) -> None:
        for pool in self._pools.values():
            pool.clear()


def _block(kv: Tensor, index: int) -> Tensor:
    return kv[:, :, :, index * BLOCK : (index + 1) * BLOCK]
