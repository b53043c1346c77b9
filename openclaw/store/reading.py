"""The one way to read turns, whether their content is still in the ledger or already in a shard.

Every prompt repeats the conversation before it, so a long session is far larger than what was said in it.
Turns are therefore read a few at a time, and no lock or transaction is held while the caller has one.

Arrow is imported where it is used, so that a command that reads no shard does not wait for it.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from openclaw.records import (
    FinishReason,
    Json,
    JudgedTurn,
    Message,
    NextState,
    Turn,
    TurnState,
    Verdict,
)
from openclaw.store import serial
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lineage import superseded
from openclaw.store.shards import Shards

if TYPE_CHECKING:
    from pyarrow import NativeFile, RecordBatch

_PROMPTS_AT_ONCE = 16
_WORDS_AT_ONCE = 128
_IDS_AT_ONCE = 1024
_WORD_COLUMNS = (
    *("turn_id", "turn_index", "request", "request_index", "reply", "finish_reason"),
    *("next_role", "next_state", "reward", "votes", "hints", "verdict_source"),
)
_WITHOUT_PROMPT = "json_remove(CAST(turn AS TEXT), '$.prompt_ids', '$.messages', '$.tools')"
_WITHOUT_IDS = "json_remove(CAST(turn AS TEXT), '$.prompt_ids', '$.tools')"
_RECENT_REPLIES = 4
_KEPT = "turn_id NOT IN pending_deletion"

_Rows = dict[str, "RecordBatch"]
"""Rows of a shard by their turn ids, each as a batch of one."""


@dataclass(frozen=True, slots=True)
class Progress:
    """What has become of a turn since it was captured."""

    next_state: NextState | None
    verdict: Verdict | None
    state: TurnState
    reason: str
    """Why it is excluded, or will be once it is sealed."""
    version: str | None
    """The last version that learned from it."""
    revision: int


@dataclass(frozen=True, slots=True)
class StoredTurn(Progress):
    """A whole turn."""

    turn: Turn


@dataclass(frozen=True, slots=True)
class Words(Progress):
    """What was said in a turn, without its token ids and without the history that its prompt repeats."""

    turn_id: str
    turn_index: int
    policy_version: str
    request: str
    recent: list[Message]
    """The end of its prompt: all since the fourth last reply, if it has four. Only `dialogue` fills it."""
    request_at: int | None
    """The place in `recent` of the message that holds `request`. Below 0 if that came earlier."""
    reply: Message
    finish_reason: FinishReason


@dataclass(frozen=True, slots=True)
class Outline:
    """Which turns a session holds, and how they relate."""

    turn_ids: list[str]
    """In commit order."""
    parents: dict[str, str | None]
    """Of each, the turn whose reply its prompt continues."""
    superseded: set[str]
    """Those that the client retried, edited away or rolled back."""


class Reader:
    """Turns come in the order asked for, each as it stands when it is reached.

    One that is gone, is being forgotten or lies in a damaged shard is left out.
    """

    def __init__(self, ledger: Ledger, shards: Shards) -> None:
        self._ledger = ledger
        self._shards = shards

    def outline(self, session_id: str) -> Outline:
        rows = self._ledger.execute(
            f"SELECT turn_id, parent_id, asked FROM turns WHERE session_id = ? AND {_KEPT} ORDER BY seq",
            session_id,
        ).fetchall()
        parents = {row["turn_id"]: row["parent_id"] for row in rows}
        return Outline(list(parents), parents, superseded(rows))

    def every_turn(self) -> Iterator[StoredTurn]:
        """All that are stored by now, in commit order."""
        seq, last = 0, self._ledger.value("SELECT max(seq) FROM turns")
        query = "SELECT seq, turn_id FROM turns WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
        while rows := self._ledger.execute(query, seq, last, _IDS_AT_ONCE).fetchall():
            seq = rows[-1]["seq"]
            yield from self.turns([row["turn_id"] for row in rows])

    def turns(self, turn_ids: Sequence[str]) -> Iterator[StoredTurn]:
        for row, sealed in self._read(turn_ids, _PROMPTS_AT_ONCE, self._verified):
            yield _whole(row, sealed)

    def judged(self, turn_ids: Sequence[str]) -> list[JudgedTurn]:
        """Those that have a verdict, as training takes them."""
        return [
            JudgedTurn(stored.turn, stored.next_state, stored.verdict, stored.revision)
            for stored in self.turns(turn_ids)
            if stored.verdict
        ]

    def dialogue(self, turn_ids: Sequence[str]) -> Iterator[Words]:
        """For transcripts: the words, with what each reply answers."""
        unpack = partial(self._verified, columns=(*_WORD_COLUMNS, "messages"))
        for row, sealed in self._read(turn_ids, _PROMPTS_AT_ONCE, unpack, _WITHOUT_IDS):
            yield _words(row, sealed, with_recent=True)

    def words(self, turn_ids: Sequence[str]) -> Iterator[Words]:
        """For lists, which touch many shards: it unpacks no prompt, and waits for no writer."""
        for row, sealed in self._read(turn_ids, _WORDS_AT_ONCE, self._skimmed, _WITHOUT_PROMPT):
            yield _words(row, sealed, with_recent=False)

    def _read(
        self,
        turn_ids: Sequence[str],
        at_once: int,
        unpack: Callable[[str, Collection[str]], _Rows],
        content: str = "turn",
    ) -> Iterator[tuple[sqlite3.Row, "RecordBatch | None"]]:
        """Each turn's row in the ledger, and its row in a shard unless the ledger has its content."""
        for start in range(0, len(turn_ids), at_once):
            batch = turn_ids[start : start + at_once]
            rows, sealed = self._locate(batch, unpack, content)
            for turn_id in filter(rows.__contains__, batch):
                yield rows[turn_id], sealed.get(turn_id)
            del rows, sealed  # before the next batch is read

    def _locate(
        self, turn_ids: Sequence[str], unpack: Callable[[str, Collection[str]], _Rows], content: str = "turn"
    ) -> tuple[dict[str, sqlite3.Row], _Rows]:
        """A shard may be replaced at any time, so it asks the ledger again until that names no new one."""
        found: dict[str, sqlite3.Row] = {}
        sealed: _Rows = {}
        tried: set[str | None] = {None}
        while missing := [turn_id for turn_id in turn_ids if turn_id not in found]:
            by_shard: dict[str, dict[str, sqlite3.Row]] = defaultdict(dict)
            for row in self._ledger.execute(
                f"SELECT turns.*, next_state, verdict, {content} AS turn FROM turns"
                f" LEFT JOIN unsealed USING (turn_id) WHERE turn_id {AMONG} AND {_KEPT}",
                serial.array(missing),
            ):
                if row["turn"] is not None:
                    found[row["turn_id"]] = row
                elif row["shard"] not in tried:
                    by_shard[row["shard"]][row["turn_id"]] = row
            if not by_shard:
                break
            for path, rows in by_shard.items():
                tried.add(path)
                sealed |= unpack(path, rows)
                found |= {turn_id: row for turn_id, row in rows.items() if turn_id in sealed}
        return found, sealed

    def _verified(self, path: str, turn_ids: Collection[str], columns: Sequence[str] = ()) -> _Rows:
        """It checks the file's checksum, and a damaged file is set aside."""
        with self._shards.unchanging():
            if not self._ledger.value("SELECT 1 FROM turns WHERE shard = ?", path):
                return {}
            files = self._shards.fetch([path])
        return _select(files[path], turn_ids, columns) if files else {}

    def _skimmed(self, path: str, turn_ids: Collection[str]) -> _Rows:
        from pyarrow import memory_map

        from openclaw.store.shard_format import UNREADABLE

        try:
            with memory_map(str(self._shards.folder / path)) as file:
                return _select(file, turn_ids, _WORD_COLUMNS)
        except UNREADABLE:  # if it is damaged, whoever needs its tokens sets it aside
            return {}


def _select(shard: "bytes | NativeFile", turn_ids: Collection[str], columns: Sequence[str]) -> _Rows:
    """Each row is copied, because a slice would keep all its neighbours in memory."""
    from pyarrow import concat_batches

    from openclaw.store.shard_format import select

    return {
        turn_id: concat_batches([batch.slice(at, 1)])
        for batch in select(shard, turn_ids, columns)
        for at, turn_id in enumerate(batch["turn_id"].to_pylist())
    }


def _whole(row: sqlite3.Row, sealed: "RecordBatch | None") -> StoredTurn:
    if sealed is None:
        turn, (next_state, verdict) = serial.to_turn(serial.loads(row["turn"])), _feedback(row)
    else:
        from openclaw.store.shard_format import from_row

        judged = from_row(sealed.to_pylist()[0])
        turn, next_state, verdict = judged.turn, judged.next_state, judged.verdict
    return StoredTurn(next_state, verdict, *_standing(row), turn)


def _words(row: sqlite3.Row, sealed: "RecordBatch | None", *, with_recent: bool) -> Words:
    if sealed is None:
        fields, (next_state, verdict) = serial.loads(row["turn"]), _feedback(row)
    else:
        fields = sealed.to_pylist()[0]
        fields |= {name: serial.loads(fields.get(name)) for name in ("reply", "messages")}
        next_state = fields["next_role"] and NextState(fields["next_role"], fields["next_state"])
        verdict = serial.to_verdict(fields | {"source": fields["verdict_source"]})
    recent, request_at = _recent(fields) if with_recent else ([], None)
    return Words(
        next_state,
        verdict,
        *_standing(row),
        turn_id=row["turn_id"],
        turn_index=fields["turn_index"],
        policy_version=row["policy_version"],
        request=fields["request"],
        recent=recent,
        request_at=request_at,
        reply=fields["reply"],
        finish_reason=fields["finish_reason"],
    )


def _feedback(row: sqlite3.Row) -> tuple[NextState | None, Verdict | None]:
    """The next state and the verdict of a turn whose content is in the ledger."""
    verdict = serial.loads(row["verdict"])
    return serial.to_next_state(serial.loads(row["next_state"])), verdict and serial.to_verdict(verdict)


def _standing(row: sqlite3.Row) -> tuple[TurnState, str, str | None, int]:
    return TurnState(row["state"]), row["reason"], row["version"], row["revision"]


def _recent(turn: Json) -> tuple[list[Message], int | None]:
    """The last messages but for system prompts, and the place among them of the person's request."""
    messages, request_index = turn["messages"], turn["request_index"]
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    start = replies[-_RECENT_REPLIES] if len(replies) >= _RECENT_REPLIES else 0
    places = [at for at in range(start, len(messages)) if messages[at]["role"] != "system"]
    request_at = places.index(request_index) if request_index in places else -1
    return [messages[at] for at in places], None if request_index is None else request_at
