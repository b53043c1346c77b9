"""The store's slow chores, in steps of bounded size: finish a `forget`, age turns out, merge small shards."""

import time

from openclaw.store import Store
from openclaw.store.forgetting import finish_interrupted

FULL = 128
"""Turns in a shard that is merged no further. Feedback on one turn rewrites its whole shard."""
_MANY = 16
_QUIET_S = 30.0
_AGED_AT_ONCE = 128
_DAY_S = 86400


def step(store: Store, turn_days: float | None) -> bool:
    """Whether there was anything to do."""
    finished = finish_interrupted(store)
    aged = turn_days is not None and age_out(store, time.time() - turn_days * _DAY_S)
    store.shards.review_alert()
    return compact(store) or aged or finished


def age_out(store: Store, cutoff: float) -> bool:
    """Erase some of the turns from before `cutoff`. Unlike `forget`, it spares those that continue them."""
    query = "SELECT turn_id FROM turns WHERE created_at < ? ORDER BY created_at LIMIT ?"
    turn_ids = [turn_id for (turn_id,) in store.ledger.execute(query, cutoff, _AGED_AT_ONCE)]
    if not turn_ids:
        return False
    store.shards.erase(turn_ids)
    with store.shards.unchanging():
        for path in store.shards.folder.glob("*/*.corrupt"):
            if path.stat().st_mtime < cutoff:
                path.unlink()
    return True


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
