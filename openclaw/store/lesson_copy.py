"""A copy of the lessons beside the ledger, since no shard or version holds their text."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from openclaw.records import Json, LessonState
from openclaw.store import serial
from openclaw.store.files import write_whole

if TYPE_CHECKING:
    from openclaw.store import Store


def copy_path(data_dir: Path) -> Path:
    return data_dir / "backup" / "lessons.json"


def save_copy(store: "Store") -> None:
    """Bring the copy up to date. Hold the lock of `forget`, so that nothing erased is written back."""
    path, copy = copy_path(store.data_dir), _read_ledger(store)
    if not any(copy.values()):
        path.unlink(missing_ok=True)
        return
    content = serial.dumps(copy)
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return
    path.parent.mkdir(mode=0o700, exist_ok=True)
    write_whole(path, content)


def restore_copy(store: "Store", versions: list[str]) -> int:
    """In a transaction: add the lessons that the ledger lacks, and what these recovered versions hold.

    They may have been dropped since, so they come back as suggestions. Returns how many.
    """
    ledger, path = store.ledger, copy_path(store.data_dir)
    if not path.exists():
        return 0
    copy = json.loads(path.read_bytes())
    missing = [row for row in copy["lessons"] if not store.lessons.get(row["id"])]
    forgotten = {turn_id for (turn_id,) in ledger.execute("SELECT turn_id FROM forgotten_turns")}
    missing = [row for row in missing if not forgotten.issuperset(row["said_in"])]
    for row in missing:
        stored = "SELECT 1 FROM turns WHERE turn_id = ?"
        said_in = [turn_id for turn_id in row.pop("said_in") if not turn_id or ledger.value(stored, turn_id)]
        ledger.insert("lessons", row | {"state": LessonState.SUGGESTED})
        for turn_id in said_in or [None]:
            ledger.insert("lesson_evidence", {"lesson_id": row["id"], "turn_id": turn_id})
    for version in copy["versions"]:
        if (name := version["name"]) in versions:
            ledger.execute("UPDATE versions SET root = ? WHERE name = ?", version["root"], name)
            for lesson_id, with_note in version["lessons"].items():
                row = {"version": name, "lesson_id": lesson_id, "with_note": with_note}
                ledger.insert("version_lessons", row)
    return len(missing)


def _read_ledger(store: "Store") -> Json:
    with store.ledger.snapshot():
        lessons = store.ledger.execute(
            "SELECT id, text, scope, kind, lasting, created_at, (SELECT json_group_array(turn_id)"
            " FROM lesson_evidence WHERE lesson_id = lessons.id AND NOT retracts) AS said_in"
            " FROM lessons WHERE state != 'dropped' AND replaced_by IS NULL ORDER BY seq"
        )
        versions = store.ledger.execute("SELECT name, root FROM versions WHERE kept AND root IS NOT NULL")
        return {
            "lessons": [dict(row) | {"said_in": json.loads(row["said_in"])} for row in lessons],
            "versions": [dict(row) | {"lessons": _held(store, row["name"])} for row in versions],
        }


def _held(store: "Store", version: str) -> dict[str, bool]:
    """For each of a version's lessons, whether it needs the note."""
    with_note = store.lessons.held_with_note(version)
    return {lesson_id: lesson_id in with_note for lesson_id in sorted(store.lessons.held_by(version))}
