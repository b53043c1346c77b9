"""Which lessons each turn's prompt showed as notes, so that a forgotten lesson can be erased there too.

A turn's `messages` have no notes, but its `prompt_ids` spell them. Such a turn is another conversation's, so
it keeps all that was said in it. It loses only those ids, and without them it is never trained on.
"""

from collections.abc import Collection
from dataclasses import replace

from openclaw.records import Lesson, Turn
from openclaw.store import serial
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lessons import Lessons
from openclaw.store.shards import Shards


class Shown:
    """The table that ties turns to the lessons in their prompts, by id alone."""

    def __init__(self, ledger: Ledger, shards: Shards, lessons: Lessons) -> None:
        self._lessons = lessons
        self._ledger = ledger
        self._shards = shards

    def record(self, turn: Turn, lesson_ids: Collection[str]) -> Turn:
        """In the transaction that captures a turn. Returns it as it may be stored.

        A lesson may have been erased while the reply was being written.
        """
        if not lesson_ids:
            return turn
        query = f"SELECT count(*) FROM lessons WHERE id {AMONG}"
        if self._ledger.value(query, serial.array(lesson_ids)) < len(lesson_ids):
            return replace(turn, prompt_ids=[])
        self._ledger.execute_many(
            "INSERT INTO shown VALUES (?, ?)", [(turn.turn_id, lesson_id) for lesson_id in lesson_ids]
        )
        return turn

    def notes_of(self, turn_id: str) -> list[Lesson]:
        """The lessons that a turn's prompt showed, in their order there, whatever has become of them."""
        rows = self._ledger.execute(
            "SELECT id FROM shown JOIN lessons ON id = lesson_id WHERE turn_id = ? ORDER BY seq", turn_id
        )
        return [lesson for (id_,) in rows.fetchall() if (lesson := self._lessons.get(id_))]

    def turns_of(self, lesson_ids: Collection[str]) -> set[str]:
        """The turns that were shown any of these lessons, or one that has been erased."""
        rows = self._ledger.execute(
            f"SELECT turn_id FROM shown WHERE lesson_id {AMONG} OR lesson_id NOT IN (SELECT id FROM lessons)",
            serial.array(lesson_ids),
        )
        return {turn_id for (turn_id,) in rows}

    def erase_prompts(self, turn_ids: Collection[str]) -> None:
        """Empty the `prompt_ids` of these turns, in the ledger and the shards. It can be done again."""
        listed, erasing = serial.array(turn_ids), set(turn_ids)
        left = f"SELECT turn_id FROM shown WHERE turn_id {AMONG}"
        while True:  # a shard at a time, since a turn may be sealed or moved whenever the lock is free
            with self._shards.unchanging():
                found = self._ledger.execute(f"SELECT shard FROM turns WHERE turn_id IN ({left})", listed)
                if (row := found.fetchone()) is None:
                    return
                found.close()
                here = f"SELECT turn_id FROM turns WHERE turn_id {AMONG} AND shard IS ?"
                done = serial.array(id_ for (id_,) in self._ledger.execute(here, listed, row["shard"]))
                if row["shard"]:
                    self._shards.rewrite([row["shard"]], without_prompts=erasing)
                with self._ledger.transaction():
                    self._ledger.execute(
                        "UPDATE unsealed SET turn ="
                        " CAST(json_set(CAST(turn AS TEXT), '$.prompt_ids', json_array()) AS BLOB)"
                        f" WHERE turn_id {AMONG}",
                        done,
                    )
                    self._ledger.execute(f"DELETE FROM shown WHERE turn_id {AMONG}", done)
