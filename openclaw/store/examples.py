"""A cache of the teacher's replies, which take far longer to write than to train on again."""

from collections.abc import Collection

from openclaw.records import Json
from openclaw.store import serial
from openclaw.store.ledger import Ledger
from openclaw.store.lessons import Lessons

MOST = 5000
"""Beyond that many, the oldest goes."""


class Examples:
    """The table of examples. Each is erased with the turn, or with any of the lessons, that it came from."""

    def __init__(self, ledger: Ledger, lessons: Lessons) -> None:
        self._ledger = ledger
        self._lessons = lessons

    def get(self, key: bytes) -> Json | None:
        stored = self._ledger.value("SELECT example FROM lesson_examples WHERE key = ?", key)
        return serial.loads(stored) if stored else None

    def put(self, key: bytes, example: object, lesson_ids: Collection[str], turn_id: str | None) -> None:
        """Keep an example, unless what it came from was dropped or erased while it was being written."""
        stands = "SELECT 1 FROM turns WHERE turn_id = ? AND turn_id NOT IN pending_deletion"
        with self._ledger.transaction():
            if self._lessons.dropped_among(lesson_ids):
                return
            if turn_id and not self._ledger.value(stands, turn_id):
                return
            row = (key, serial.array(lesson_ids), turn_id, serial.dumps(example))
            added = self._ledger.execute("REPLACE INTO lesson_examples VALUES (?, ?, ?, ?)", *row)
            self._ledger.execute("DELETE FROM lesson_examples WHERE rowid <= ? - ?", added.lastrowid, MOST)
