"""The KV cache of recent prefixes, in blocks, so that a shared prefix is computed only once."""

import hashlib
from array import array
from collections import ChainMap, OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from enum import Enum, auto
from itertools import takewhile

from torch import Tensor

BLOCK = 16
"""Tokens in a block."""

Key = tuple[Hashable, bytes]


class Pool(Enum):
    """Each has its own room, so that neither chat, the judge nor the trainer evicts another's prefixes."""

    CHAT = auto()
    WARM_UP = auto()
    """Chat takes these blocks over. Until then they must not evict those of the version that serves."""
    JUDGE = auto()
    BACKGROUND = auto()


_SHARES = {Pool.CHAT: 1, Pool.WARM_UP: 1, Pool.JUDGE: 1 / 6, Pool.BACKGROUND: 1 / 16}


class BlockKeys:
    """The cache keys of one sequence's blocks. Each covers the adapter, the salt and the whole prefix."""

    def __init__(self, adapter: Hashable, salt: str, pool: Pool) -> None:
        self.pool = pool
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
    """An LRU cache of blocks for each pool, with room for its share of `tokens`.

    A pool stretches to hold the one sequence that came last, as a judge asks about a long one several times.
    """

    def __init__(self, tokens: int) -> None:
        self._most = tokens // BLOCK
        self._pools: dict[Pool, OrderedDict[Key, Tensor]] = {pool: OrderedDict() for pool in Pool}

    def known(self, blocks: BlockKeys, ids: Sequence[int]) -> int:
        """How many leading tokens are cached. The last token never counts, as its logits are needed."""
        pool = self._visible(blocks)
        return BLOCK * sum(1 for _ in takewhile(pool.__contains__, blocks.keys(ids, len(ids) - 1)))

    def fill(self, blocks: BlockKeys, ids: Sequence[int], kv: Tensor, filled: int) -> int:
        """Copy cached blocks into `kv` after its first `filled` positions. Returns the new filled length."""
        pool = self._visible(blocks)
        keys = blocks.keys(ids, self.known(blocks, ids))
        for index in range(filled // BLOCK, len(keys)):
            _block(kv, index).copy_(pool[keys[index]])
        return max(filled, BLOCK * len(keys))

    def keep(self, blocks: BlockKeys, ids: Sequence[int], kv: Tensor, filled: int) -> None:
        """Cache the complete blocks among the first `filled` positions of `kv`."""
        pool = self._pools[blocks.pool]
        warmed = self._warmed_for(blocks)
        keys = blocks.keys(ids, filled)[: self._most]
        room = max(int(self._most * _SHARES[blocks.pool]), len(keys))
        for index, key in enumerate(keys):
            if key not in pool:
                while len(pool) >= room:
                    pool.popitem(last=False)
                pool[key] = warmed.pop(key) if key in warmed else _block(kv, index).clone()
            pool.move_to_end(key)
        for key in reversed(keys):  # later blocks are evicted first: they are useless without earlier ones
            pool.move_to_end(key)

    def forget(self, adapter: Hashable) -> None:
        for pool in self._pools.values():
            for key in [key for key in pool if key[0] is adapter]:
                del pool[key]

    def clear(self) -> None:
        for pool in self._pools.values():
            pool.clear()

    def _visible(self, blocks: BlockKeys) -> Mapping[Key, Tensor]:
        return ChainMap(self._pools[blocks.pool], self._warmed_for(blocks))

    def _warmed_for(self, blocks: BlockKeys) -> dict[Key, Tensor]:
        return self._pools[Pool.WARM_UP] if blocks.pool is Pool.CHAT else {}


def _block(kv: Tensor, index: int) -> Tensor:
    return kv[:, :, :, index * BLOCK : (index + 1) * BLOCK]
