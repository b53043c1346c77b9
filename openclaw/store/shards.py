"""Keep the shard files and the ledger in step: seal, replace, set aside, reconcile.

`shard_format` is imported where it is used, so that a command that reads no shard does not wait for Arrow.
"""

import secrets
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from filelock import FileLock

from openclaw.records import Exclusion, JudgedTurn, TurnState
from openclaw.store import serial
from openclaw.store.files import checksum_of, temporary_path, write_whole
from openclaw.store.health import Health
from openclaw.store.ledger import AMONG, Ledger

CORRUPT_ALERT = "corrupt_shard"
INSERT_SHARD = "INSERT INTO shards (state, path, checksum, turns, written_at) VALUES (?, ?, ?, ?, ?)"
STAY_TRAINED = (
    "UPDATE turns SET state = 'trained', reason = ''"
    " WHERE turn_id = ? AND state = 'excluded' AND reason = 'no_signal' AND version IS NOT NULL"
)
"""Restores `trained` for a turn whose later feedback had nothing to teach."""
_SEALED_AT_ONCE = 128


class Shards:
    """The files under `shards/`. A file is never edited: a new one is written and swapped in."""

    def __init__(self, folder: Path, ledger: Ledger, health: Health, lock: Path) -> None:
        self.folder = folder
        self._ledger = ledger
        self._health = health
        self._lock = FileLock(lock)

    @contextmanager
    def unchanging(self) -> Iterator[None]:
        """Hold off every other process's changes to the shards. Take it before any transaction."""
        with self._lock.acquire(poll_interval=0.005):
            yield

    def seal(self) -> int:
        """Move the turns that have a verdict into shards, and return how many. Any stage may call it."""
        sealed = 0
        while self._ledger.value("SELECT 1 FROM turns WHERE state = 'sealing'"):
            with self.unchanging():
                by_old_shard = defaultdict(list)
                for row in self._ledger.execute(
                    "SELECT * FROM turns JOIN unsealed USING (turn_id) WHERE state = 'sealing' LIMIT ?",
                    _SEALED_AT_ONCE,
                ).fetchall():
                    by_old_shard[row["shard"]].append(_judged(row))
                for old, turns in by_old_shard.items():
                    self._seal(turns, old)
                    sealed += len(turns)
        return sealed

    def fetch(self, paths: Iterable[str | None]) -> dict[str, bytes]:
        """These files, still compressed, but for any that is damaged. The shards must be `unchanging`."""
        files = {}
        for path in dict.fromkeys(filter(None, paths)):
            try:
                content = (self.folder / path).read_bytes()
            except FileNotFoundError:
                self._set_aside(path, "the file is missing")
                continue
            if checksum_of(content) == self._ledger.value("SELECT checksum FROM shards WHERE path = ?", path):
                files[path] = content
            else:
                self._set_aside(path, "its content has changed")
        return files

    def rewrite(
        self, paths: Sequence[str], erasing: Collection[str] = (), without_prompts: Set[str] = frozenset()
    ) -> None:
        """Replace these shards by one, and erase those of their turns that are named, from the ledger too.

        The turns in `without_prompts` stay, and lose their `prompt_ids`.
        Nobody waits while it compresses. If one of the shards is replaced meanwhile, it changes nothing.
        """
        from openclaw.store.shard_format import emptied, encode, select

        with self.unchanging():
            if not self._are_live(paths):
                return
            files, held = self.fetch(paths), self._turns_in(paths)
        kept = held.difference(erasing)
        content = encode(
            emptied(rows, without_prompts) for file in files.values() for rows in select(file, kept)
        )
        with self.unchanging():
            if self._are_live(paths):
                with self.swapping(content, kept, paths):
                    self._ledger.execute(
                        f"DELETE FROM turns WHERE turn_id {AMONG}", serial.array(held - kept)
                    )

    def erase(self, turn_ids: Collection[str]) -> None:
        """Remove these turns from the ledger and the shards. Each shard is one atomic step."""
        erasing, listed = set(turn_ids), serial.array(turn_ids)
        while True:  # a turn may be sealed, or its shard merged, meanwhile
            by_shard = defaultdict(list)
            for turn_id, path in self._ledger.execute(
                f"SELECT turn_id, shard FROM turns WHERE turn_id {AMONG}", listed
            ):
                by_shard[path].append(turn_id)
            if not by_shard:
                return
            with self.unchanging():
                query = f"DELETE FROM turns WHERE turn_id {AMONG} AND +shard IS NULL"
                self._ledger.execute(query, serial.array(by_shard.pop(None, [])))
            for path in by_shard:
                self.rewrite([path], erasing)

    @contextmanager
    def swapping(self, content: bytes, turn_ids: Collection[str], old: Sequence[str] = ()) -> Iterator[str]:
        """Make `content` the shard of these turns, in place of `old`, in one transaction with the block.

        Gives the new shard's path.
        """
        path = time.strftime(f"%Y-%m-%d/%H%M%S-{secrets.token_hex(6)}.arrow", time.gmtime())
        with self.unchanging(), self._ledger.durably():  # or a loss of power brings back a name with no file
            self.reconcile()
            if turn_ids:
                entry = path, checksum_of(content), len(turn_ids), time.time()
                self._ledger.execute(INSERT_SHARD, "writing", *entry)
                write_whole(self.folder / path, content)
            with self._ledger.transaction():
                self._ledger.execute("UPDATE shards SET state = 'live' WHERE path = ?", path)
                self._ledger.execute(
                    f"UPDATE shards SET state = 'retired' WHERE path {AMONG}", serial.array(old)
                )
                self._ledger.execute(
                    f"UPDATE turns SET shard = ? WHERE turn_id {AMONG}", path, serial.array(turn_ids)
                )
                yield path
            self.reconcile()

    def reconcile(self) -> None:
        """Remove the files that were replaced or half written. One that the ledger never knew stays."""
        with self.unchanging():
            paths = [
                path for (path,) in self._ledger.execute("SELECT path FROM shards WHERE state != 'live'")
            ]
            for path in paths:
                temporary_path(self.folder / path).unlink(missing_ok=True)
                (self.folder / path).unlink(missing_ok=True)
            if paths:
                self._ledger.execute(f"DELETE FROM shards WHERE path {AMONG}", serial.array(paths))

    def verify(self, after: str = "", limit: int = -1) -> list[str]:
        """Check the shards whose paths follow `after`, and set the damaged aside. Returns those checked."""
        query = "SELECT path FROM shards WHERE path > ? AND +state = 'live' ORDER BY path LIMIT ?"
        paths = [path for (path,) in self._ledger.execute(query, after, limit)]
        self._verify(paths)
        return paths

    def verify_turns(self, turn_ids: Iterable[str]) -> None:
        """The same for the shards of these turns."""
        query = f"SELECT DISTINCT shard FROM turns WHERE turn_id {AMONG} AND shard IS NOT NULL"
        self._verify([path for (path,) in self._ledger.execute(query, serial.array(turn_ids))])

    def review_alert(self) -> None:
        """Clear the alert about damaged shards once no file that was set aside is left."""
        if CORRUPT_ALERT in self._health.alerts():
            with self.unchanging():
                if not any(self.folder.glob("*/*.corrupt")):
                    self._health.clear(CORRUPT_ALERT)

    def _verify(self, paths: Iterable[str]) -> None:
        for path in paths:
            with self.unchanging():
                if self._are_live([path]):
                    self.fetch([path])

    def _seal(self, turns: list[JudgedTurn], old: str | None) -> None:
        from openclaw.store.shard_format import encode, select, to_batch

        files = self.fetch([old])
        ids = {judged.turn.turn_id for judged in turns}
        neighbours = self._turns_in(files) - ids
        rows = chain(*(select(file, neighbours) for file in files.values()), [to_batch(turns)])
        with self.swapping(encode(rows), neighbours | ids, list(files)):
            for judged in turns:
                self._finish(judged)

    def _finish(self, judged: JudgedTurn) -> None:
        turn_id = judged.turn.turn_id
        moved = self._ledger.execute(
            "UPDATE turns SET state = iif(reason = '', 'ready', 'excluded'), due_at = ?"
            " WHERE turn_id = ? AND revision = ? AND state = 'sealing'",
            time.time(),
            turn_id,
            judged.revision,
        )
        if moved.rowcount:  # otherwise feedback came meanwhile, and the next round seals that
            self._ledger.execute("DELETE FROM unsealed WHERE turn_id = ?", turn_id)
            self._ledger.execute(STAY_TRAINED, turn_id)

    def _turns_in(self, paths: Iterable[str]) -> set[str]:
        rows = self._ledger.execute(f"SELECT turn_id FROM turns WHERE shard {AMONG}", serial.array(paths))
        return {turn_id for (turn_id,) in rows}

    def _are_live(self, paths: Sequence[str]) -> bool:
        query = f"SELECT count(*) FROM shards WHERE path {AMONG} AND state = 'live'"
        return bool(self._ledger.value(query, serial.array(paths)) == len(paths))

    def _set_aside(self, path: str, why: str) -> None:
        aside = (self.folder / path).with_suffix(".corrupt")
        try:
            (self.folder / path).rename(aside)
        except FileNotFoundError:
            with suppress(OSError):  # an empty file stands for it, and keeps the alert up
                aside.parent.mkdir(exist_ok=True)
                aside.touch()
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
                CORRUPT_ALERT,
                f"Shard {path} cannot be read ({why}). If a backup has it, put it back and run "
                f"`openclaw-rl recover`. Otherwise delete {aside} and any like it to clear this.",
            )


def _judged(row: sqlite3.Row) -> JudgedTurn:
    return JudgedTurn(
        serial.to_turn(serial.loads(row["turn"])),
        serial.to_next_state(serial.loads(row["next_state"])),
        serial.to_verdict(serial.loads(row["verdict"])),
        row["revision"],
    )
