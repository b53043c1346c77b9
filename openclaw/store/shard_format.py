"""The shard: a zstd-compressed Arrow IPC file with one row for each turn whose verdict is final."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, fields
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from openclaw.errors import UserError
from openclaw.records import Json, JudgedTurn, NextState, Sampling, Turn
from openclaw.store import serial
from openclaw.store.files import commit_path

FORMAT_VERSION = 1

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


def write_shard(path: Path, turns: Sequence[JudgedTurn]) -> str:
    """Write by rename, so that a reader sees the whole file or none. Returns its checksum."""
    table = pa.Table.from_pylist([_to_row(turn) for turn in turns], SCHEMA)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, SCHEMA, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    content = sink.getvalue()
    path.parent.mkdir(exist_ok=True)
    temporary_path(path).write_bytes(content)
    commit_path(temporary_path(path), path)
    return hashlib.sha256(content).hexdigest()


def temporary_path(path: Path) -> Path:
    return path.with_suffix(".tmp")


def read_shard(path: Path, checksum: str | None = None) -> list[JudgedTurn]:
    """Arrow has no checksum of its own: without one, a changed byte can pass as another token id."""
    try:
        content = path.read_bytes()
    except FileNotFoundError as error:
        raise CorruptShardError("the file is missing") from error
    if checksum is not None and hashlib.sha256(content).hexdigest() != checksum:
        raise CorruptShardError("its content has changed")
    try:
        table = pa.ipc.open_file(content).read_all()
        found = int((table.schema.metadata or {})[b"format_version"])
        if found > FORMAT_VERSION:
            raise UserError(f"{path} has format {found}, from a newer release. Upgrade openclaw-rl.")
        table.validate(full=True)
        return [_from_row(row) for row in table.to_pylist()]
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise CorruptShardError(str(error)) from error


def _to_row(judged: JudgedTurn) -> Json:
    turn, next_state, verdict = judged.turn, judged.next_state, judged.verdict
    return {
        **{field.name: getattr(turn, field.name) for field in fields(turn)},
        **asdict(turn.sampling),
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


def _from_row(row: Json) -> JudgedTurn:
    row |= {name: serial.loads(row[name]) for name in _JSON_COLUMNS}
    row["created_at"] = row["created_at"].timestamp()
    row["sampling"] = {field.name: row[field.name] for field in fields(Sampling)}
    return JudgedTurn(
        serial.to_turn({field.name: row[field.name] for field in fields(Turn)}),
        None if row["next_role"] is None else NextState(row["next_role"], row["next_state"]),
        serial.to_verdict(row | {"source": row["verdict_source"]}),
        row["revision"],
    )
