"""Erase conversations from everything under `data_dir`, beside a running loop and in spite of a crash.

One transaction lists the turns as pending deletion. All that follows can be done again, by any process.

A turn of another session goes too if a forgotten one answered it, because it holds that answer as its next
state. The random ids of forgotten turns are kept, so that no replay takes one from a copy of a shard.
"""

import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from filelock import FileLock, Timeout

from openclaw.errors import UserError
from openclaw.records import Json, Lesson
from openclaw.store import Store, serial
from openclaw.store.files import empty_logs
from openclaw.store.imports import EVERY_IMPORT, MENTION
from openclaw.store.lesson_copy import copy_path, save_copy
from openclaw.store.migration import erase_from_backups
from openclaw.store.untracked_shards import damaged_files, erase_from_untracked, untracked_turns
from openclaw.text.unicode import well_formed

_UNFINISHED = "forgetting"
_LONGEST_REPLY_S = 86400
_READER_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class Forgotten:
    """What forgetting erased, or would erase."""

    sessions: int
    """Those that lost a turn."""
    turns: int
    versions: list[str]
    """Those that learned from the turns or hold their lessons, and those that build on them."""
    conversations: list[Json] = field(default_factory=list)
    """Each session that loses turns, as its `session_id` and how many `turns`, and if so as `imported`."""
    lessons: list[Json] = field(default_factory=list)
    """Each lesson that came from those turns alone, as its `id`, `text` and `when`."""
    damaged_files: list[str] = field(default_factory=list)
    """Under `data_dir`. They go whole, since nobody can tell what they hold."""
    token: str = ""
    """Stands for exactly these turns, lessons and files."""
    excerpts: int = 0
    imported_chats: int = 0
    """How many of the turns are what `import` kept, and how many of the sessions are its chats."""

    def amounts(self) -> Json:
        """What the command and the route answer once it is done."""
        return {"sessions": self.sessions, "turns": self.turns, "versions": self.versions}


class PreviewOutdated(UserError):
    """What would be erased is no longer what the person was shown."""


def preview(store: Store, *, session_id: str | None = None, before: float | None = None) -> Forgotten:
    """What `forget` would erase."""
    choice = _Choice(store, session_id, before)
    choice.find_lessons()
    choice.require_session()
    return choice.outcome()


def forget(
    store: Store, *, session_id: str | None = None, before: float | None = None, expect: str | None = None
) -> Forgotten:
    """Erase a session, or the turns from before a time, and the turns that repeat them.

    With the token of a preview as `expect`, it erases what that showed or nothing at all.
    After a try that failed, the outcome includes that try's turns, whoever has erased them since.
    """
    with _lock(store):
        choice = _Choice(store, session_id, before)
        with store.ledger.durably(), store.ledger.transaction():
            choice.catch_up()
            choice.find_lessons()
            choice.require_session()
            if expect not in (None, choice.token()):
                raise PreviewOutdated(
                    "Nothing was erased: what would go has changed since you were asked. Try again."
                )
            if choice.turns:
                _mark_for_deletion(store, choice)
        _finish(store)
        outcome = choice.outcome()
        store.ledger.execute("DELETE FROM unreported WHERE request = ?", choice.request)
    return outcome


def copy_lessons(store: Store) -> None:
    """Bring the copy of the lessons up to date, unless a `forget` is under way, which does so itself."""
    with suppress(Timeout), _lock(store).acquire(blocking=False):
        save_copy(store)


def finish_interrupted(store: Store) -> bool:
    """Complete a `forget` whose process died or failed. Whether there was one."""
    if store.health.note(_UNFINISHED):
        with suppress(Timeout), _lock(store).acquire(blocking=False):
            _finish(store)
            return True
    return False


class _Choice:
    """The turns that were asked for, and those that hold their words."""

    def __init__(self, store: Store, session_id: str | None, before: float | None) -> None:
        if (session_id is None) == (before is None):
            raise ValueError("forget takes a session or a time")
        self._store = store
        self._session_id = well_formed(session_id)
        self._before = before
        self.request = serial.digest(self._session_id)
        """The same for every date, because "30 days ago" has moved by the second try."""
        self._seq = 0
        self._erased: set[bytes] = set()
        self._kept: set[bytes] = set()
        self.turns = store.imports.named(self._session_id, before)
        """The session of each. What `import` kept of a message counts as a turn."""
        self.catch_up()
        for copied in untracked_turns(store):
            if self._is_named(copied) or copied["parent_id"] in self.turns:
                self.turns[copied["turn_id"]] = copied["session_id"]
        self._lessons: list[Lesson] = []
        self._holders: set[str] = set()
        noted = store.shown.turns_of([lesson.id for lesson in store.evidence.only_in(self.turns)])
        store.shards.verify_turns([*self.turns, *noted])  # a damaged one is then shown, not found on the way
        self._damaged = [str(path.relative_to(store.data_dir)) for path in damaged_files(store)]

    def catch_up(self) -> None:
        """Look at the turns captured since the last call. The first, long one holds no lock."""
        parents = []
        for row in self._store.ledger.execute(
            "SELECT seq, turn_id, session_id, created_at, parent_id, follows, reaches FROM turns"
            " WHERE seq > ? ORDER BY seq",
            self._seq,
        ):
            self._seq = row["seq"]
            chosen = self._is_named(row) or self._continues_one(row)
            if chosen:
                self.turns[row["turn_id"]] = row["session_id"]
                parents.append(row["parent_id"])
            if row["reaches"]:
                (self._erased if chosen else self._kept).add(row["reaches"])
        self._add_answered(set(parents) - self.turns.keys() - {None})

    def find_lessons(self) -> None:
        """Look up the lessons that go with the turns, and the versions that hold them."""
        self._lessons = self._store.evidence.only_in(self.turns)
        self._holders = self._store.lessons.holders([lesson.id for lesson in self._lessons])

    def require_session(self) -> None:
        """One that an interrupted `forget` has half erased may be asked for again."""
        if self._session_id not in (None, EVERY_IMPORT) and not self.turns and not self._unreported():
            raise UserError(f"There is no session {self._session_id!r}. `openclaw-rl sessions` lists them.")

    def outcome(self) -> Forgotten:
        turns = self._unreported() | {turn: serial.digest(session) for turn, session in self.turns.items()}
        excerpts = [session for turn, session in turns.items() if turn.startswith(MENTION)]
        imported = {id_: {"imported": True} for turn, id_ in self.turns.items() if turn.startswith(MENTION)}
        return Forgotten(
            sessions=len(set(turns.values())),
            turns=len(turns),
            versions=self._store.versions.taught_by(list(turns), also=self._holders),
            conversations=[
                {"session_id": id_, "turns": n} | imported.get(id_, {})
                for id_, n in Counter(self.turns.values()).items()
            ],
            lessons=[{"id": each.id, "text": each.text, "when": each.when} for each in self._lessons],
            damaged_files=self._damaged if self.turns else [],
            token=self.token(),
            excerpts=len(excerpts),
            imported_chats=len(set(excerpts)),
        )

    def token(self) -> str:
        return serial.digest([sorted(self.turns), [each.id for each in self._lessons], self._damaged]).hex()

    def _unreported(self) -> dict[str, bytes]:
        query = "SELECT turn_id, session FROM unreported WHERE request = ?"
        return dict(self._store.ledger.execute(query, self.request).fetchall())

    def _is_named(self, turn: sqlite3.Row | Json) -> bool:
        if self._before is None:
            return bool(turn["session_id"] == self._session_id)
        return bool(turn["created_at"] < self._before)

    def _continues_one(self, row: sqlite3.Row) -> bool:
        """A history that a kept turn also has, such as a greeting, is no sign of the forgotten chat."""
        return row["parent_id"] in self.turns or (
            row["follows"] in self._erased and row["follows"] not in self._kept
        )

    def _add_answered(self, parents: Iterable[str]) -> None:
        """A reply in another session holds the message that answered it, as its next state."""
        for parent in parents:
            if session_id := self._store.ledger.value(
                "SELECT session_id FROM turns WHERE turn_id = ?", parent
            ):
                self.turns[parent] = session_id


def _lock(store: Store) -> FileLock:
    return FileLock(store.data_dir / "run" / "forget.lock")


def _mark_for_deletion(store: Store, choice: _Choice) -> None:
    ledger, turns, now = store.ledger, choice.turns, time.time()
    ledger.execute_many(
        "REPLACE INTO unreported VALUES (?, ?, ?)",
        ((choice.request, turn, serial.digest(session)) for turn, session in turns.items()),
    )
    ledger.execute(
        "INSERT OR IGNORE INTO pending_deletion SELECT value FROM json_each(?)", serial.array(turns)
    )
    ledger.execute("INSERT OR IGNORE INTO forgotten_turns SELECT turn_id FROM pending_deletion")
    store.evidence.forget(turns)
    number = store.sessions.forget_count() + 1
    ledger.execute("DELETE FROM forgotten WHERE at < ?", store.clock.now() - _LONGEST_REPLY_S)
    ledger.execute_many(
        "REPLACE INTO forgotten (session, at, number) VALUES (?, ?, ?)",
        ((serial.digest(id_), now, number) for id_ in set(turns.values())),
    )
    store.health.set_note(_UNFINISHED, True)


def _finish(store: Store) -> None:
    if not store.health.note(_UNFINISHED):
        return
    if pending := {turn_id for (turn_id,) in store.ledger.execute("SELECT turn_id FROM pending_deletion")}:
        copy_path(store.data_dir).unlink(missing_ok=True)
        store.shards.erase(pending)
        erase_from_backups(store.data_dir, list(pending), scrub=True)
        noted = store.shown.turns_of([])
        erase_from_untracked(store, pending | noted)
        store.shown.erase_prompts(noted)
        _remove_replay_work(store)
        empty_logs(store.owner.data_dir)
        with store.ledger.transaction():
            store.ledger.execute("DELETE FROM insight_series")  # their labels name sessions
            store.evidence.forget(pending)  # a step that was under way may have recorded findings since
            store.ledger.execute("DELETE FROM pending_deletion")
    store.ledger.scrub(_READER_TIMEOUT_S)
    save_copy(store)
    store.health.set_note(_UNFINISHED, False)


def _remove_replay_work(store: Store) -> None:
    """A running replay may add a file under our hands, until it finds its plan gone."""
    folder = store.data_dir / "replay"
    for _ in range(3):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        shutil.rmtree(folder)
