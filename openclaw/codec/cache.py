"""Remember the ids of recent stretches of text, since most of a prompt was in the one before it."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from sys import getsizeof


class SegmentCache:
    """Least recently used, and bounded by memory because a segment may be a word or a megabyte."""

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
        """Returns the ids as they are kept, which takes a fifth of the memory."""
        packed = tuple(map(self._shared.setdefault, ids, ids))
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
