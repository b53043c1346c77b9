"""Keep the shard files and the ledger in step: seal, replace, set aside, reconcile."""

import secrets
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from openclaw.records import Exclusion, JudgedTurn, TurnState
from openclaw.store import serial
from openclaw.store.health import Health
from openclaw.store.ledger import Ledger
from openclaw.store.shard_format import CorruptShardError, read_shard, temporary_path, write_shard

_ROWS_PER_SHARD = 256


class Shards:
    def __init__(self, folder: Path, ledger: Ledger, health: Health, lock: Path) -> None:
        self._folder = folder
        self._ledger = ledger
        self._health = health
        self._lock = FileLock(lock)

    @contextmanager
    def unchanging(self) -> Iterator[None]:
        """Hold off every other process's changes to the shards. Take it before any transaction."""
        with self._lock:
            yield

    def seal(self) -> int:
        """Move the turns whose verdict is final into shards, and return how many. Any stage may call it."""
        sealed = 0
        while self._ledger.value("SELECT 1 FROM turns WHERE state = 'sealing'"):
            with self._lock:
                self._sweep()
                by_old_shard = defaultdict(list)
                for row in self._ledger.execute(
                    "SELECT * FROM turns JOIN unsealed USING (turn_id) WHERE state = 'sealing' LIMIT ?",
                    _ROWS_PER_SHARD,
                ).fetchall():
                    by_old_shard[row["shard"]].append(_judged(row))
                for old, turns in by_old_shard.items():
                    self._write(turns, replacing=old)
                    sealed += len(turns)
        return sealed

    def load(self, turn_ids: Sequence[str]) -> list[JudgedTurn]:
        """These turns as their shards hold them, in order. One that is in no readable shard is left out."""
        with self._lock:
            paths = {self._ledger.value("SELECT shard FROM turns WHERE turn_id = ?", id_) for id_ in turn_ids}
            found = {row.turn.turn_id: row for path in paths - {None} for row in self._read(path)}
        return [found[id_] for id_ in turn_ids if id_ in found]

    def reconcile(self) -> None:
        """Remove what an interrupted writer left. A file that the ledger never knew is not touched."""
        with self._lock:
            self._sweep()

    def _write(self, turns: list[JudgedTurn], replacing: str | None) -> None:
        rows = {row.turn.turn_id: row for row in [*(self._read(replacing) if replacing else []), *turns]}
        path = time.strftime(f"%Y-%m-%d/%H%M%S-{secrets.token_hex(6)}.arrow", time.gmtime())
        self._ledger.execute("INSERT INTO shards (path, state) VALUES (?, 'writing')", path)
        checksum = write_shard(self._folder / path, list(rows.values()))
        with self._ledger.transaction():
            self._ledger.execute(
                "UPDATE shards SET state = 'live', checksum = ? WHERE path = ?", checksum, path
            )
            self._ledger.execute("UPDATE shards SET state = 'retired' WHERE path = ?", replacing)
            for turn_id in rows:
                self._ledger.execute("UPDATE turns SET shard = ? WHERE turn_id = ?", path, turn_id)
            for turn in turns:
                self._finish(turn)
        self._sweep()

    def _finish(self, judged: JudgedTurn) -> None:
        turn_id = judged.turn.turn_id
        moved = self._ledger.execute(
            "UPDATE turns SET state = iif(reason = '', 'ready', 'excluded'), due_at = ?"
            " WHERE turn_id = ? AND revision = ?",
            time.time(),
            turn_id,
            judged.revision,
        )
        if moved.rowcount:  # otherwise feedback came meanwhile, and the next round seals that
            self._ledger.execute("DELETE FROM unsealed WHERE turn_id = ?", turn_id)

    def _read(self, path: str) -> list[JudgedTurn]:
        checksum = self._ledger.value("SELECT checksum FROM shards WHERE path = ?", path)
        try:
            return read_shard(self._folder / path, checksum)
        except CorruptShardError as error:
            self._set_aside(path, error)
            return []

    def _set_aside(self, path: str, error: CorruptShardError) -> None:
        aside = (self._folder / path).with_suffix(".corrupt")
        with suppress(FileNotFoundError):
            (self._folder / path).rename(aside)
        with self._ledger.transaction():
            self._ledger.execute(
                "UPDATE turns SET state = ?, reason = ? WHERE shard = ? AND state = 'ready'",
                TurnState.EXCLUDED,
                Exclusion.CORRUPT,
                path,
            )
            self._ledger.execute("UPDATE turns SET shard = NULL WHERE shard = ?", path)
            self._ledger.execute("DELETE FROM shards WHERE path = ?", path)
            self._health.alert(
                "corrupt_shard", f"Shard {path} cannot be read ({error}); it is set aside as {aside}."
            )

    def _sweep(self) -> None:
        for (path,) in self._ledger.execute("SELECT path FROM shards WHERE state != 'live'").fetchall():
            temporary_path(self._folder / path).unlink(missing_ok=True)
            (self._folder / path).unlink(missing_ok=True)
            self._ledger.execute("DELETE FROM shards WHERE path = ?", path)


def _judged(row: sqlite3.Row) -> JudgedTurn:
    return JudgedTurn(
        serial.to_turn(serial.loads(row["turn"])),
        serial.to_next_state(serial.loads(row["next_state"])),
        serial.to_verdict(serial.loads(row["verdict"])),
        row["revision"],
    )
