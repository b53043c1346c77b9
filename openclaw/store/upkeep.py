"""The store's chores, in bounded steps: erasing, retention, compaction, checksums, copies, the index.

A turn is usually sealed into a shard of its own. Compaction merges those, so that an agent's turns share one
compressed copy of their prompt. Retention spares the younger turns of a chat, and does not rewrite the ledger
as `forget` does.
"""

import time
from itertools import takewhile

from openclaw.store import Store, search
from openclaw.store.forgetting import copy_lessons, finish_interrupted
from openclaw.store.migration import erase_from_backups
from openclaw.store.people import People

FULL = 128
"""Turns in a shard that is merged no further. Feedback on one turn rewrites its whole shard."""
_MANY = 16
_QUIET_S = 30.0
_AGED_AT_ONCE = 128
_DAY_S = 86400
_VERIFIED_AT_ONCE = 8
_VERIFY_EVERY_S = _DAY_S


class Upkeep:
    """The gateway calls `step` about once a second, and at once again while there is more to do."""

    def __init__(self, store: Store, turn_days: float | None) -> None:
        self._store = store
        self._people = People(store)
        self._turn_days = turn_days
        self._verified = ""
        """The last shard that this round of checksums has reached."""
        self._verify_at = 0.0
        self._merge_at = 0.0

    def step(self) -> bool:
        """Whether there was anything to do."""
        finished = finish_interrupted(self._store)
        finished |= self._store.is_owner and self._people.finish_removals()
        aged = self._apply_retention()
        self._verify_shards()
        self._store.shards.review_alert()
        copy_lessons(self._store)
        if not aged:
            self._merge_at = search.merge_erased(self._store, self._merge_at)
        indexed = search.index_full_batch(self._store)
        return compact(self._store) or aged or finished or indexed

    def _apply_retention(self) -> bool:
        store, now, waiting = self._store, self._store.clock.now(), None
        aged = self._turn_days is not None and age_out(store, now - self._turn_days * _DAY_S)
        if self._turn_days is not None and (behind := time.time() - now) > _DAY_S:
            overdue = _oldest(store, time.time() - self._turn_days * _DAY_S)
            waiting = overdue and (
                f"The clock is {behind / _DAY_S:.0f} days ahead of the time that retention has seen pass, "
                "so some turns are kept while it catches up. If the date is right, "
                f"`{store.command(f'forget --before {self._turn_days:g}d')}` erases them now."
            )
        store.health.show("clock", waiting or None)
        return aged

    def _verify_shards(self) -> None:
        """After each start and then daily, so that damage is named while a backup may still have the file."""
        if time.monotonic() >= self._verify_at:
            checked = self._store.shards.verify(self._verified, _VERIFIED_AT_ONCE)
            self._verified = checked[-1] if checked else ""
            self._verify_at = 0.0 if checked else time.monotonic() + _VERIFY_EVERY_S


def age_out(store: Store, cutoff: float) -> bool:
    """Erase some of the turns from before `cutoff`. Unlike `forget`, it spares those that continue them."""
    if not (turn_ids := _oldest(store, cutoff)):
        return store.imports.age_out(cutoff)
    search.note_erasure(store)
    erase_from_backups(store.data_dir, turn_ids)
    store.shards.erase(turn_ids)
    with store.shards.unchanging():
        for path in [*store.shards.folder.glob("*/*.corrupt"), *store.data_dir.glob("backup/*.damaged")]:
            if path.stat().st_mtime < cutoff:
                path.unlink()
    return True


def _oldest(store: Store, cutoff: float) -> list[str]:
    """A turn is no older than one that was captured before it, whatever date a wrong clock gave it."""
    rows = store.ledger.execute(
        "SELECT turn_id, created_at FROM turns WHERE +created_at <= ? ORDER BY seq LIMIT ?",
        time.time(),
        _AGED_AT_ONCE,
    )
    return [row["turn_id"] for row in takewhile(lambda row: row["created_at"] < cutoff, rows.fetchall())]


def compact(store: Store, quiet_s: float = _QUIET_S) -> bool:
    """Merge the oldest small shards into one, if there are many or none has joined them for `quiet_s`."""
    small = store.ledger.execute(
        "SELECT path, turns, written_at FROM shards WHERE turns < ? AND +state = 'live'"
        " ORDER BY +written_at LIMIT ?",
        FULL,
        FULL,
    ).fetchall()
    if len(small) < 2 or (len(small) < _MANY and abs(time.time() - small[-1]["written_at"]) < quiet_s):
        return False
    paths, turns = [], 0
    for shard in small:
        if turns < FULL:
            paths.append(shard["path"])
            turns += shard["turns"]
    store.shards.rewrite(paths)
    return True
