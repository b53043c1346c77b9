"""Files under `shards/` that the ledger does not know: copied in, set aside, or left by a crash."""

from collections.abc import Iterator, Set
from pathlib import Path

import pyarrow as pa

from openclaw.records import Json
from openclaw.store import Store
from openclaw.store.files import write_whole
from openclaw.store.shard_format import UNREADABLE, encode, matches_own_checksum
from openclaw.store.shards import CORRUPT_ALERT

_IDENTITY = ("turn_id", "session_id", "created_at", "parent_id")


def untracked_turns(store: Store) -> list[Json]:
    """The id, session, time and parent of each turn in those files, oldest first."""
    turns = [turn for path in untracked_files(store) for turn in _identities(path) or ()]
    return sorted(turns, key=lambda turn: turn["created_at"])


def damaged_files(store: Store) -> list[Path]:
    """Those that may hold any turn, since they cannot be read. Forgetting deletes them whole."""
    shards = [path for path in untracked_files(store) if _is_damaged(path)]
    return sorted([*shards, *store.data_dir.glob("backup/*.damaged")])


def erase_from_untracked(store: Store, turn_ids: Set[str]) -> None:
    """Rewrite each such file without these turns, and delete the damaged ones."""
    store.shards.reconcile()
    for path in damaged_files(store):
        path.unlink(missing_ok=True)
    for path in untracked_files(store):
        held = {turn["turn_id"] for turn in _identities(path) or ()}
        if not turn_ids.isdisjoint(held):
            if not held <= turn_ids and (content := _without(path, turn_ids)):
                write_whole(path, content)
            else:
                path.unlink()
    store.health.clear(CORRUPT_ALERT)


def untracked_files(store: Store) -> list[Path]:
    folder = store.shards.folder
    with store.shards.unchanging():
        known = {folder / path for (path,) in store.ledger.execute("SELECT path FROM shards")}
        return [path for path in folder.rglob("*") if path not in known and path.is_file()]


def _is_damaged(path: Path) -> bool:
    if path.suffix != ".arrow":
        return path.suffix in (".corrupt", ".tmp")
    return _identities(path) is None or not matches_own_checksum(path.read_bytes())


def _identities(path: Path) -> list[Json] | None:
    """None if it cannot be read. It needs no metadata, which a shard loses when Polars writes it back."""
    with path.open("rb") as file:
        try:
            names = pa.ipc.open_file(file).schema.names
            if not set(_IDENTITY) <= set(names):
                return []
            options = pa.ipc.IpcReadOptions(included_fields=[names.index(name) for name in _IDENTITY])
            table = pa.ipc.open_file(file, options=options).read_all()
            table.validate(full=True)
            return [turn | {"created_at": turn["created_at"].timestamp()} for turn in table.to_pylist()]
        except UNREADABLE:
            return None


def _without(path: Path, turn_ids: Set[str]) -> bytes | None:
    content = path.read_bytes()
    try:
        if not matches_own_checksum(content):  # or the new checksum would vouch for the damage
            return None
        shard = pa.ipc.open_file(content)
        schema = pa.schema({field.name: _plain(field.type) for field in shard.schema}, shard.schema.metadata)
        return encode(_kept_rows(shard, schema, turn_ids), schema)
    except UNREADABLE:
        return None


def _kept_rows(
    shard: pa.RecordBatchFileReader, schema: pa.Schema, turn_ids: Set[str]
) -> Iterator[pa.RecordBatch]:
    for batch in map(shard.get_batch, range(shard.num_record_batches)):
        batch.validate(full=True)
        kept = [turn_id not in turn_ids for turn_id in batch["turn_id"].to_pylist()]
        yield batch.cast(schema).filter(kept)


def _plain(kind: pa.DataType) -> pa.DataType:
    """Polars writes strings as views, and a view that is filtered out leaves its text in the file."""
    if pa.types.is_large_list(kind):
        return pa.large_list(_plain(kind.value_type))
    return pa.string() if pa.types.is_string_view(kind) else kind
