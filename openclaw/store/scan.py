"""Read shards with no ledger: they may come from another machine, or be replaced while we read.

Only an index of small columns is held. Arrow reads the files and Polars queries the result, because Polars'
own reader panics on some damaged files.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa

from openclaw.errors import UserError
from openclaw.records import Exclusion, JudgedTurn
from openclaw.store import Store, serial
from openclaw.store.ledger import AMONG
from openclaw.store.shard_format import SCHEMA, CorruptShardError, read_columns, read_shard

_SMALL = {"turn_id", "session_id", "created_at", "model", "tokenizer", "max_tokens"}
_SMALL |= {"reward", "hints", "verdict_source", "revision", "profile"}
_INDEXED = pa.schema([field for field in SCHEMA if field.name in _SMALL])
_FILES_AT_ONCE = 32


class Scan:
    """The turns in some shard files, or folders of them. Without `sources`, those of `store`."""

    def __init__(self, store: Store, sources: Sequence[Path] = (), *, withdrawn: bool = False) -> None:
        """With `withdrawn`, it also gives the feedback that was rolled back, rejected or recovered."""
        self.person = store.person
        self._feedback = store.feedback
        self._withdrawn = withdrawn
        self._ledger = store.ledger
        self._own = store.shards.folder.resolve()
        self.sources = [shards for source in sources for shards in _shards_of(source)] or [self._own]
        self.earlier_models = store.models.earlier()
        self.corrupt: dict[str, str] = {}
        """Why each of these files cannot be read."""
        self._files: set[str] = set()
        self._copies = self._index([])
        self._refresh()

    @property
    def copies(self) -> int:
        """The rows of all the files, which are more than the turns if some appear twice."""
        return self._copies.height

    def turns(self) -> pl.LazyFrame:
        """One row for each turn, at its latest revision, oldest first. `file` says where it is."""
        # Eagerly, and the keys alone: a lazy sort of whole rows takes several times the index's memory.
        keys = self._copies.select("turn_id", "revision", "file", "created_at").with_row_index()
        keys = keys.sort("turn_id", "revision", "file")
        latest = keys.filter(pl.col("turn_id").ne_missing(pl.col("turn_id").shift(-1)))
        return self._copies[latest.sort("created_at", maintain_order=True)["index"]].lazy()

    def load(self, turn_ids: Collection[str]) -> dict[str, JudgedTurn | Exclusion]:
        """These turns, with what a replay may learn from each. One that is in no shard now is absent."""
        found = self._load(turn_ids)
        read = {turn_id: judged for turn_id, judged in found.items() if isinstance(judged, JudgedTurn)}
        learnable = self._feedback.learnable([*read.values()], again=True, withdrawn=self._withdrawn)
        return found | dict(zip(read, learnable, strict=True))

    def _load(self, turn_ids: Collection[str]) -> dict[str, JudgedTurn | Exclusion]:
        found: dict[str, JudgedTurn | Exclusion] = {}
        while True:
            copies = self._copies.filter(pl.col("turn_id").is_in(list(set(turn_ids) - found.keys())))
            latest = copies.filter(pl.col("revision") == pl.col("revision").max().over("turn_id"))
            readable = latest.filter(~pl.col("file").is_in(list(self.corrupt)))
            if readable.is_empty():
                return found | dict.fromkeys(latest["turn_id"], Exclusion.CORRUPT)
            file = readable["file"][0]
            wanted = set(readable.filter(file=file)["turn_id"])
            with self._noting_damage(file):
                found |= self._read(Path(file), wanted)
            if file not in self.corrupt and not wanted <= found.keys():  # it was replaced
                self._drop({file})
                self._refresh()

    def _refresh(self) -> None:
        """A replacement is written before the old file goes, so a listing with nothing new misses nothing."""
        while True:
            listed = {str(path) for source in self.sources for path in _listing(source)}
            self._drop(self._files - listed)
            if not (new := sorted(listed - self._files)):
                return
            self._files.update(new)
            parts = [self._index(new[at : at + _FILES_AT_ONCE]) for at in range(0, len(new), _FILES_AT_ONCE)]
            self._copies = pl.concat([self._copies, *parts], rechunk=True)

    def _index(self, files: list[str]) -> pl.DataFrame:
        tables = [_INDEXED.append(pa.field("file", pa.string())).empty_table()]
        for file in files:
            with self._noting_damage(file):
                table = read_columns(Path(file), _INDEXED.names)
                tables.append(table.append_column("file", pa.repeat(file, len(table))))
        rows = pl.DataFrame(pa.concat_tables(tables).combine_chunks())
        query = f"SELECT turn_id FROM forgotten_turns WHERE turn_id {AMONG}"  # a backup may still hold one
        if forgotten := [
            turn_id for (turn_id,) in self._ledger.execute(query, serial.array(rows["turn_id"]))
        ]:
            rows = rows.filter(~pl.col("turn_id").is_in(forgotten))
        return rows.with_columns(hinted=pl.col("hints").list.len() > 0).drop("hints")

    def _read(self, path: Path, turn_ids: set[str]) -> dict[str, JudgedTurn]:
        query = "SELECT checksum FROM shards WHERE path = ?"  # there is one if the shard was written here
        checksum = self._ledger.value(query, os.path.relpath(path, self._own))
        turns = read_shard(path, checksum, turn_ids)
        return {judged.turn.turn_id: judged for judged in sorted(turns, key=lambda judged: judged.revision)}

    @contextmanager
    def _noting_damage(self, file: str) -> Iterator[None]:
        try:
            yield
        except CorruptShardError as error:
            if os.path.lexists(file):
                self.corrupt[file] = str(error).partition("\n")[0]

    def _drop(self, files: set[str]) -> None:
        self._files -= files
        self._copies = self._copies.filter(~pl.col("file").is_in(list(files)))


def _shards_of(source: Path) -> list[Path]:
    """A whole `data_dir` stands for its people's shards. It may also hold evaluations', which never train."""
    if not source.exists():
        raise UserError(f"There are no shards at {source}: it does not exist.")
    found = [source / "shards", *sorted(source.glob("people/*/shards"))] if Store.exists(source) else [source]
    return [path.resolve() for path in found]


def _listing(source: Path) -> Iterator[Path]:
    if source.is_file():
        yield source
    for folder, _, names in os.walk(source):  # unlike `rglob`, it lets a folder vanish meanwhile
        # A copy from macOS has a `._name.arrow` of metadata beside each file.
        yield from (Path(folder, name) for name in names if name.endswith(".arrow") and name[0] != ".")
