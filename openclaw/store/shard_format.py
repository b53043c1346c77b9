"""The shard: a zstd-compressed Arrow IPC file with one row for each turn that has a verdict."""

from collections.abc import Container, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import fields
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from openclaw.errors import UserError
from openclaw.records import Json, JudgedTurn, NextState, Sampling, Turn
from openclaw.store import serial
from openclaw.store.files import checksum_of

FORMAT_VERSION = 1

ROWS_PER_BATCH = 32
"""Each batch is compressed alone, so this many turns share one copy of a prompt and are unpacked together."""
UNREADABLE = (pa.ArrowException, OSError, KeyError, TypeError, ValueError)
"""What reading a damaged file raises."""

_LEVEL = 3
_CHECKSUM_KEY = b"sha256"
_BLANK_CHECKSUM = b"-" * 64
"""The footer holds the file's own checksum, which is taken with this in its place."""

_JSON_COLUMNS = ("messages", "tools", "template_args", "reply")

SCHEMA = pa.schema(
    {
        "turn_id": pa.string(),
        "session_id": pa.string(),
        "turn_index": pa.int32(),
        "parent_id": pa.string(),
        "link": pa.string(),
        "created_at": pa.timestamp("us", tz="UTC"),
        "duration_s": pa.float64(),
        "profile": pa.string(),
        "model": pa.string(),
        "tokenizer": pa.string(),
        "policy_version": pa.string(),
        "prompt_ids": pa.list_(pa.int32()),
        "response_ids": pa.list_(pa.int32()),
        "response_logprobs": pa.list_(pa.float64()),
        "max_tokens": pa.int64(),
        "temperature": pa.float64(),
        "top_p": pa.float64(),
        "top_k": pa.int64(),
        "presence_penalty": pa.float64(),
        "frequency_penalty": pa.float64(),
        "seed": pa.int64(),
        "stop": pa.list_(pa.string()),
        "finish_reason": pa.string(),
        **dict.fromkeys(_JSON_COLUMNS, pa.string()),
        "request": pa.string(),
        "request_index": pa.int32(),
        "raw_reply": pa.string(),
        "malformed_call": pa.bool_(),
        "next_role": pa.string(),
        "next_state": pa.string(),
        "reward": pa.float64(),
        "votes": pa.list_(pa.int8()),
        "hints": pa.list_(pa.string()),
        "verdict_source": pa.string(),
        "revision": pa.int32(),
    },
    metadata={"format_version": str(FORMAT_VERSION)},
)


class CorruptShardError(Exception):
    """The file is missing, or is not a whole shard."""


def read_shard(
    path: Path, checksum: str | None = None, turn_ids: Container[str] | None = None
) -> list[JudgedTurn]:
    """All its turns, or only those that are named."""
    with _reading():
        content = path.read_bytes()
        if checksum not in (None, checksum_of(content)) or not matches_own_checksum(content):
            raise CorruptShardError("its content has changed")
        return list(decode(content, turn_ids))


def matches_own_checksum(content: bytes) -> bool:
    """True of a shard that has none, as those of the first release and those that Polars wrote back."""
    if not (checksum := (pa.ipc.open_file(content).metadata or {}).get(_CHECKSUM_KEY)):
        return True
    return bool(checksum_of(_BLANK_CHECKSUM.join(content.rsplit(checksum, 1))).encode() == checksum)


def read_columns(path: Path, names: Sequence[str]) -> pa.Table:
    """No other column is read."""
    with _reading(), pa.OSFile(str(path)) as file:
        if not _open(file, name=str(path)).schema.equals(SCHEMA):
            raise CorruptShardError("it does not have the columns of a shard")
        table = _open(file, names).read_all()
        table.validate(full=True)
        return table.select(names)


def encode(batches: Iterable[pa.RecordBatch], schema: pa.Schema = SCHEMA) -> bytes:
    """A file of these rows, regrouped into batches of `ROWS_PER_BATCH`."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", _LEVEL), use_threads=False)
    with pa.ipc.new_file(sink, schema, options=options, metadata={_CHECKSUM_KEY: _BLANK_CHECKSUM}) as writer:
        for group in _regrouped(batches):
            # A copy even of one slice: Arrow pads it with its neighbour's bytes, which may be forgotten.
            writer.write_batch(pa.concat_batches(group))
    content = bytes(sink.getvalue())
    return checksum_of(content).encode().join(content.rsplit(_BLANK_CHECKSUM, 1))


def select(
    content: bytes | pa.NativeFile, turn_ids: Container[str] | None, columns: Sequence[str] = ()
) -> Iterator[pa.RecordBatch]:
    """The rows of these turns, or of all. Of a batch that has none, only the ids are decompressed."""
    shard, ids = _open(content, columns), _open(content, ["turn_id"])
    for number in range(shard.num_record_batches):
        held = _checked(ids.get_batch(number))[0].to_pylist()
        wanted = [turn_ids is None or turn_id in turn_ids for turn_id in held]
        if any(wanted):
            batch = _checked(shard.get_batch(number))
            for is_wanted, run in groupby(range(len(batch)), wanted.__getitem__):
                if is_wanted:
                    rows = list(run)
                    yield batch.slice(rows[0], len(rows))


def emptied(batch: pa.RecordBatch, turn_ids: Set[str]) -> pa.RecordBatch:
    """The same rows, with no `prompt_ids` in those of these turns."""
    held = batch["turn_id"].to_pylist()
    if turn_ids.isdisjoint(held):
        return batch
    prompts: list[list[int]] = [
        [] if id_ in turn_ids else ids.as_py() for id_, ids in zip(held, batch["prompt_ids"], strict=True)
    ]
    field = batch.schema.field("prompt_ids")
    return batch.set_column(batch.schema.names.index(field.name), field, pa.array(prompts, field.type))


def decode(content: bytes, turn_ids: Container[str] | None) -> Iterator[JudgedTurn]:
    return (from_row(row) for batch in select(content, turn_ids) for row in batch.to_pylist())


def to_batch(turns: Sequence[JudgedTurn]) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([_to_row(turn) for turn in turns], SCHEMA)


def _regrouped(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group, room = [], ROWS_PER_BATCH
    for rest in batches:
        while len(rest):
            group.append(rest[:room])
            rest, room = rest[len(group[-1]) :], room - len(group[-1])
            if not room:
                yield group
                group, room = [], ROWS_PER_BATCH
    if group:
        yield group


def _open(
    content: bytes | pa.NativeFile, columns: Sequence[str] = (), name: str = "A shard"
) -> pa.RecordBatchFileReader:
    """For these columns, or for all."""
    schema = pa.ipc.open_file(content).schema
    if (found := int((schema.metadata or {}).get(b"format_version", 0))) > FORMAT_VERSION:
        raise UserError(f"{name} has format {found}, from a newer release. Upgrade openclaw-rl.")
    fields = [schema.names.index(column) for column in columns]
    return pa.ipc.open_file(content, options=pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False))


def _checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Arrow trusts a file's offsets, so a damaged one could make it read any memory."""
    batch.validate(full=True)
    return batch


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise CorruptShardError("the file is missing") from error
    except UNREADABLE as error:
        raise CorruptShardError(str(error)) from error


def _to_row(judged: JudgedTurn) -> Json:
    turn, next_state, verdict = judged.turn, judged.next_state, judged.verdict
    return {
        **{field.name: getattr(turn, field.name) for field in fields(turn)},
        **{field.name: getattr(turn.sampling, field.name) for field in fields(Sampling)},
        **{name: serial.dumps(getattr(turn, name)).decode() for name in _JSON_COLUMNS},
        "created_at": datetime.fromtimestamp(turn.created_at, UTC),
        "next_role": next_state and next_state.role,
        "next_state": next_state and next_state.text,
        "reward": verdict.reward,
        "votes": verdict.votes,
        "hints": verdict.hints,
        "verdict_source": verdict.source,
        "revision": judged.revision,
    }


def from_row(row: Json) -> JudgedTurn:
    row = row | {name: serial.loads(row[name]) for name in _JSON_COLUMNS}
    row["created_at"] = row["created_at"].timestamp()
    row["sampling"] = {field.name: row[field.name] for field in fields(Sampling)}
    return JudgedTurn(
        serial.to_turn({field.name: row[field.name] for field in fields(Turn)}),
        None if row["next_role"] is None else NextState(row["next_role"], row["next_state"]),
        serial.to_verdict(row | {"source": row["verdict_source"]}),
        row["revision"],
    )
