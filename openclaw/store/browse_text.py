"""The words of turns, for lists and searches. No prompt is unpacked, and no writer has to wait."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from openclaw.records import Message
from openclaw.store import Store, serial
from openclaw.store.ledger import AMONG
from openclaw.store.shard_format import UNREADABLE, select

_COLUMNS = ("turn_id", "request", "reply", "next_state", "hints")
_TRIES = 3


class Words(NamedTuple):
    request: str
    reply: str
    next_state: str
    hints: str


def words_of(store: Store, turn_ids: Sequence[str]) -> dict[str, Words]:
    """A turn that is gone, or whose shard cannot be read, is left out."""
    found: dict[str, Words] = {}
    for _ in range(_TRIES):  # a shard may be replaced between the query and the reading
        by_shard = defaultdict(set)
        for turn_id, shard, turn, next_state, verdict in store.ledger.execute(
            "SELECT turn_id, shard, turn, next_state, verdict FROM turns LEFT JOIN unsealed USING (turn_id)"
            f" WHERE turn_id {AMONG}",
            serial.array([turn_id for turn_id in turn_ids if turn_id not in found]),
        ).fetchall():
            if turn is not None:
                found[turn_id] = _unsealed(turn, next_state, verdict)
            elif shard is not None:
                by_shard[shard].add(turn_id)
        if not by_shard:
            break
        for shard, wanted in by_shard.items():
            with suppress(*UNREADABLE):  # whoever needs its tokens sets it aside
                found.update(_sealed(store.shards.folder / shard, wanted))
    return found


def _unsealed(turn: bytes, next_state: bytes | None, verdict: bytes | None) -> Words:
    fields = serial.loads(turn)
    said = serial.loads(next_state) or {"text": ""}
    hints = (serial.loads(verdict) or {"hints": ()})["hints"]
    return Words(fields["request"], _text(fields["reply"]), said["text"], "\n".join(hints))


def _sealed(path: Path, wanted: set[str]) -> Iterator[tuple[str, Words]]:
    with pa.memory_map(str(path)) as file:
        for batch in select(file, wanted, _COLUMNS):
            for turn_id, request, reply, said, hints in zip(
                *(batch[name].to_pylist() for name in _COLUMNS), strict=True
            ):
                yield turn_id, Words(request, _text(serial.loads(reply)), said or "", "\n".join(hints))


def _text(reply: Message) -> str:
    calls = (serial.dumps(call["function"]).decode() for call in reply.get("tool_calls", ()))
    return "\n".join([reply["content"], *calls])
