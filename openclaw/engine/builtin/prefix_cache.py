"""The KV cache of recent prefixes, in blocks, so that a shared prefix is computed only once."""

import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from itertools import takewhile

from torch import Tensor

BLOCK = 16
"""Tokens in a block."""

Key = tuple[Hashable, bytes]


class BlockKeys:
    """The cache keys of one sequence's blocks. Each covers the adapter, the salt and the whole prefix."""

    def __init__(self, adapter: Hashable, salt: str, *, is_judging: bool) -> None:
        self.is_judging = is_judging
        self._adapter = adapter
        self._keys: list[Key] = []
        self._hash = hashlib.sha256(hashlib.sha256(salt.encode()).digest())

    def keys(self, ids: Sequence[int], tokens: int) -> list[Key]:
        """The keys of the complete blocks in `ids[:tokens]`."""
        for index in range(len(self._keys), tokens // BLOCK):
            self._hash.update(array("q", ids[index * BLOCK : (index + 1) * BLOCK]))
            self._keys.append((self._adapter, self._hash.digest()))
        return self._keys[: tokens // BLOCK]


class PrefixCache:
    """Two LRU pools of blocks that share one size limit.

    Requests for the log-probabilities of given tokens, which the label judge sends, have their own pool.
    Eviction takes from a pool only while it has over half of the space, so chat cannot evict the judge's
    examples.
    """

    def __init__(self, tokens: int) -> None:
        self._limit = tokens // BLOCK
        self._pools: dict[bool, OrderedDict[Key, Tensor]] = {True: OrderedDict(), False: OrderedDict()}

    def known(self, blocks: BlockKeys, ids: Sequence[int]) -> int:
        """How many leading tokens are cached. The last token never counts, as its logits are needed."""
        pool = self._pools[blocks.is_judging]
        return BLOCK * sum(1 for _ in takewhile(pool.__contains__, blocks.keys(ids, len(ids) - 1)))

    def fill(self, blocks: BlockKeys, ids: Sequence[int], kv: Tensor, filled: int) -> int:
        """Copy cached blocks into `kv` after its first `filled` positions. Returns the new filled length."""
        pool = self._pools[blocks.is_judging]
        keys = blocks.keys(ids, self.known(blocks, ids))
        for index in range(filled // BLOCK, len(keys)):
            _block(kv, index).copy_(pool[keys[index]])
        return max(filled, BLOCK * len(keys))

    def keep(self, blocks: BlockKeys, ids: Sequence[int], kv: Tensor, filled: int) -> None:
        """Cache the complete blocks among the first `filled` positions of `kv`."""
        pool = self._pools[blocks.is_judging]
        other = self._pools[not blocks.is_judging]
        room = max(self._limit // 2, self._limit - len(other))
        # Backwards, so that later blocks are evicted first: they are useless without the earlier ones.
        for index, key in reversed(list(enumerate(blocks.keys(ids, filled)[:room]))):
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
