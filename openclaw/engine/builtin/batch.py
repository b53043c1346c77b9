"""The sequences of one forward pass, packed end to end, and their attention.

The linear layers see all tokens at once, which is what makes a batch cheap. Attention is done for each
sequence against its own KV cache, so nothing is padded and no cache is copied between steps.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from openclaw.engine.builtin.lora import Adapter, Spans
from openclaw.model.loading import attention


class Preempted(Exception):
    """The pass was abandoned for more urgent work. It can be run again."""


@dataclass(frozen=True)
class Segment:
    """The next tokens of one sequence."""

    ids: Sequence[int]
    start: int
    kv: Tensor
    """[layer, key or value, head, position, dimension], filled up to `start`. The pass fills in `ids`."""
    adapter: Adapter | None = None
    outputs: int = 1
    """How many of the last positions need logits."""


class Batch:
    """Segments in a single row. Once `interrupt` is set, the next layer raises `Preempted`."""

    def __init__(self, segments: Sequence[Segment], interrupt: threading.Event | None = None) -> None:
        ends = accumulate(len(segment.ids) for segment in segments)
        self.parts = [
            Part(one, slice(end - len(one.ids), end)) for one, end in zip(segments, ends, strict=True)
        ]
        self.ids = [id_ for one in segments for id_ in one.ids]
        self.positions = [one.start + i for one in segments for i in range(len(one.ids))]
        self.wanted = [row for part in self.parts for row in part.wanted]
        """The rows that need logits."""
        self._interrupt = interrupt

    def spans(self, *, of_wanted: bool = False) -> Spans:
        """The rows of each run of segments with one adapter, among all rows or among the `wanted`."""
        spans, start = [], 0
        for adapter, run in groupby(self.parts, lambda part: part.segment.adapter):
            end = start + sum(part.segment.outputs if of_wanted else len(part.segment.ids) for part in run)
            if adapter:
                spans.append((adapter, slice(start, end)))
            start = end
        return spans

    def give_way(self) -> None:
        if self._interrupt and self._interrupt.is_set():
            raise Preempted


class Part:
    """One segment's place in a batch, with what is the same in every layer worked out once."""

    def __init__(self, segment: Segment, rows: slice) -> None:
        self.segment = segment
        self.rows = rows
        self.wanted = range(rows.stop - segment.outputs, rows.stop)
        self._seen = segment.kv[:, :, :, : segment.start + len(segment.ids)]
        self._masks: dict[int | None, Tensor] = {}

    def attend(
        self, layer: int, query: Tensor, kv: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        """Cache its rows of the batch's `kv`, and attend from its rows of `query`.

        All three are [1 or 2, head, row, dimension].
        """
        self._seen[layer, :, :, self.segment.start :] = kv[:, :, self.rows]
        keys, values = self._seen[layer].chunk(2)
        query = query[:, :, self.rows]
        _, heads, rows, size = query.shape
        if not (self.segment.start or window):
            return attention(query, keys, values, None, scale)
        # Query heads that share a KV head are treated as its positions, so the keys are read once.
        fold = heads // keys.shape[1]
        mask = self._mask(query, fold, window) if rows > 1 or window else None
        folded = query.reshape(1, -1, fold * rows, size)
        return scaled_dot_product_attention(folded, keys, values, mask, scale=scale).reshape(query.shape)

    def _mask(self, like: Tensor, fold: int, window: int | None) -> Tensor:
        if window not in self._masks:
            start, blocked = (
                self.segment.start,
                like.new_full((like.shape[2], self._seen.shape[3]), -torch.inf),
            )
            future = blocked.triu(start + 1)
            self._masks[window] = (future + blocked.tril(start - window) if window else future).repeat(
                fold, 1
            )
        return self._masks[window]
