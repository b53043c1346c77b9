"""Bring the ledger to the current format, in one transaction, and keep a copy of what it was.

From format 1, all that exists belongs to the owner, each verdict begins its turn's history of feedback, and
each past rollback counts as taking back. Shards are read once, and never changed. The version that serves
becomes the root of later lessons, and the person's own corrections that it learned become suggestions.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from openclaw.errors import UserError
from openclaw.records import Check, Draft, Json, LessonState, Source, Verdict
from openclaw.store import serial
from openclaw.store.feedback import as_feedback
from openclaw.store.files import checksum_of, commit_path, temporary_path
from openclaw.store.gate_replies import checks_json
from openclaw.store.ledger import AMONG, is_damage
from openclaw.store.lesson_queue import Said
from openclaw.store.lessons import MOST_SUGGESTED, LessonRefused
from openclaw.store.promotions import Promotions
from openclaw.store.reading import Words

if TYPE_CHECKING:
    from openclaw.store import Store

FORMAT = 2
"""The scripts in `schema/n`, in order, take a ledger to format `n`. A released script is never edited."""


def migrate(store: "Store") -> None:
    """The caller keeps other processes from doing the same."""
    ledger, found = store.ledger, store.ledger.format()
    if found == FORMAT:
        return
    if found > FORMAT:
        raise UserError(
            f"{ledger.path} has format {found}, from a newer release, and this one knows format {FORMAT}. "
            "Upgrade openclaw-rl."
        )
    if found and (running := store.processes.writers()):
        raise UserError(
            f"An earlier release is still running on {store.data_dir} ({', '.join(running)}). "
            "Stop it, and this one will upgrade the ledger."
        )
    if found:
        _back_up(store, found)
    folders = (Path(__file__).with_name("schema") / str(number) for number in range(found + 1, FORMAT + 1))
    script = "\n".join(path.read_text("utf-8") for folder in folders for path in sorted(folder.glob("*.sql")))
    with ledger.migrating(script, FORMAT):
        if found == 1:
            _start_histories(store)
            _stack_promotions(store)
            _reword_checks(store)
            _suggest_hints(store)
            _queue_untrained_words(store)
        if store.is_owner:
            store.clock.start()


def erase_from_backups(data_dir: Path, turn_ids: list[str], *, scrub: bool = False) -> None:
    """Erase these turns from the copies that migrations kept. `scrub` leaves no deleted byte."""
    for path in data_dir.glob("backup/*"):
        if path.suffix == ".tmp":  # of a migration that was killed
            path.unlink()
    for path in data_dir.glob("backup/ledger-format-*.sqlite"):
        try:
            with closing(sqlite3.connect(path, isolation_level=None)) as backup:
                backup.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")
                backup.execute(f"DELETE FROM turns WHERE turn_id {AMONG}", [serial.array(turn_ids)])
                if scrub:
                    backup.executescript("DELETE FROM insight_series; VACUUM")
        except sqlite3.DatabaseError as error:
            if not is_damage(error) and "no such table" not in str(error):
                raise
            path.rename(path.with_suffix(".damaged"))  # and goes whole, as any damaged file does


def _back_up(store: "Store", found: int) -> None:
    backup = store.data_dir / "backup" / f"ledger-format-{found}.sqlite"
    backup.parent.mkdir(mode=0o700, exist_ok=True)
    draft = temporary_path(backup)
    for left_over in backup.parent.glob(f"{draft.name}*"):
        left_over.unlink()
    try:
        draft.touch(0o600)
        store.ledger.execute("VACUUM INTO ?", str(draft))
        commit_path(draft, backup)
    finally:
        draft.unlink(missing_ok=True)


def _start_histories(store: "Store") -> None:
    """Format 1 kept only a turn's latest verdict, which becomes the first entry of its history."""
    for turn_id, next_role, verdict in _format_1_verdicts(store):
        for revision, at in store.ledger.execute(
            "UPDATE turns SET next_role = ? WHERE turn_id = ? RETURNING revision, created_at",
            next_role,
            turn_id,
        ).fetchall():
            if verdict and verdict.source is not Source.NONE:
                entry = as_feedback(verdict, revision, at)
                if verdict.source is Source.FEEDBACK:  # its hint is the text as it was sent, praise or not
                    entry = replace(entry, text=" ".join(verdict.hints), hints=())
                store.feedback.insert(turn_id, entry)


def _format_1_verdicts(store: "Store") -> Iterator[tuple[str, str | None, Verdict | None]]:
    for row in store.ledger.execute("SELECT turn_id, next_state, verdict FROM unsealed").fetchall():
        next_state, verdict = serial.loads(row["next_state"]), serial.loads(row["verdict"])
        yield row["turn_id"], next_state and next_state["role"], verdict and serial.to_verdict(verdict)
    for path, checksum in store.ledger.execute(
        "SELECT path, checksum FROM shards WHERE state = 'live'"
    ).fetchall():
        with suppress(
            FileNotFoundError
        ):  # a shard that is missing or damaged is reported when it is next read
            if checksum_of(content := (store.shards.folder / path).read_bytes()) == checksum:
                for sealed in _sealed_rows(store, path, content):
                    verdict = serial.to_verdict(sealed | {"source": sealed["verdict_source"]})
                    yield sealed["turn_id"], sealed["next_role"], verdict


def _sealed_rows(store: "Store", path: str, content: bytes) -> Iterator[Json]:
    from openclaw.store.shard_format import select  # late, so that opening a store does not wait for Arrow

    query = "SELECT turn_id FROM turns WHERE shard = ? AND turn_id NOT IN (SELECT turn_id FROM unsealed)"
    held = {turn_id for (turn_id,) in store.ledger.execute(query, path)}
    for batch in select(
        content, held, ("turn_id", "next_role", "reward", "votes", "hints", "verdict_source")
    ):
        yield from batch.to_pylist()


def _stack_promotions(store: "Store") -> None:
    """Format 1 does not tell a rollback from the promotion of an ancestor. Both take back for good."""
    history = store.ledger.execute(
        "SELECT at, version, parent, seq = (SELECT min(seq) FROM promotions WHERE version = name)"
        " FROM promotions LEFT JOIN versions ON name = version ORDER BY seq"
    ).fetchall()
    store.ledger.execute("DELETE FROM promotions")
    promotions = Promotions(store.ledger)
    for at, name, parent, is_first in history:
        if is_first and parent == promotions.current():
            promotions.advance(name, at)
        else:
            promotions.promote(name, at, undoable=False)


def _reword_checks(store: "Store") -> None:
    """Format 1 gives drift in nats, and only its words tell that a check passed as the base failed too."""

    def reworded(check: Check) -> Check:
        if drift := re.fullmatch(
            r"it is ([\d.]+) nats a token .* gate.max_drift is ([\d.e+-]+)", check.detail
        ):
            return replace(Check.of_drift(float(drift[1]), float(drift[2])), passed=check.passed)
        faults = re.search(r"(\d+) of \d+ .*, and the base \d+", check.detail)
        return replace(check, conclusive=not (check.passed and faults and int(faults[1]) > 2))

    for version in store.versions.all():
        checks = checks_json([*map(reworded, version.checks)])
        store.ledger.execute("UPDATE versions SET checks = ? WHERE name = ?", checks, version.name)


def _suggest_hints(store: "Store") -> None:
    """Offer as lessons the corrections that the serving version learned, in the person's own words."""
    rows = store.ledger.execute(
        "WITH RECURSIVE line (name) AS (SELECT ? UNION SELECT parent FROM versions JOIN line USING (name))"
        " SELECT turn_id FROM turns WHERE has_user_hint"
        " AND turn_id IN (SELECT turn_id FROM version_turns WHERE version IN line) ORDER BY seq DESC LIMIT ?",
        store.versions.current(),
        MOST_SUGGESTED,
    ).fetchall()
    for words in store.reader.words([turn_id for (turn_id,) in reversed(rows)]):
        where, text = _own_words(words)
        if where is not Said.WITH_APPROVAL:
            with suppress(LessonRefused):  # it is empty or too long, or holds a secret
                store.lessons.add(Draft(text, state=LessonState.SUGGESTED), words.turn_id)


def _queue_untrained_words(store: "Store") -> None:
    """What was still on its way to the trainer is read for lessons, as if it had just been said."""
    rows = store.ledger.execute(
        "SELECT turn_id FROM turns WHERE state IN ('judging', 'sealing', 'ready') AND version IS NULL"
        " ORDER BY seq"
    ).fetchall()
    for words in store.reader.words([turn_id for (turn_id,) in rows]):
        store.lesson_queue.put(words.turn_id, *_own_words(words))


def _own_words(words: Words) -> tuple[Said, str]:
    """What a person last said of a turn of format 1, which may be nothing."""
    verdict, said = words.verdict, words.next_state
    if verdict and verdict.source is Source.FEEDBACK and verdict.hints:
        return Said.WITH_APPROVAL if verdict.reward > 0 else Said.FEEDBACK, " ".join(verdict.hints)
    return Said.NEXT_STATE, said.text if said and said.role == "user" else ""
