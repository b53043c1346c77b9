"""The lessons: what a person wants from now on, which of them are in force, and which versions hold them.

The list is the truth, and the weights follow it. A lesson is `learned` while the serving version holds it and
needs no note for it, so that state is never stored.
"""

import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Collection
from typing import Any

from openclaw.errors import UserError
from openclaw.records import Draft, Findings, Lesson, LessonKind, LessonState
from openclaw.store import serial
from openclaw.store.ledger import AMONG, Ledger
from openclaw.text.secrets import tells_secret
from openclaw.text.unicode import well_formed

MOST_IN_FORCE = 100
"""Of a person's lessons, and again of tools' retries. Every version rehearses all that it holds."""
MOST_SUGGESTED = 200
"""Beyond that many, the oldest suggestion goes."""
LONGEST_TEXT = 1000
"""Characters, of a lesson's text and of its `when`."""
IMPORTED = "import"
"""The `said` of evidence that is no turn, but a mention in an imported chat."""

_ALIVE = "state != 'dropped' AND replaced_by IS NULL"
_IN_FORCE = "state = 'noted' AND replaced_by IS NULL"
_SERVING = "(SELECT version FROM promotions ORDER BY seq DESC LIMIT 1)"
_TRAINED = f"NOT doubted AND id IN (SELECT lesson_id FROM version_lessons WHERE version = {_SERVING})"
_LEARNED = (
    "NOT doubted AND id IN (SELECT lesson_id FROM version_lessons WHERE version = {} AND NOT with_note)"
)
_STATE = (
    f"CASE WHEN NOT ({_ALIVE}) THEN 'dropped'"
    f" WHEN state = 'noted' AND {_LEARNED.format(_SERVING)} THEN 'learned' ELSE state END"
)


class LessonRefused(UserError):
    """The store does not take this lesson, or does not put it in force."""


class TooManyLessons(LessonRefused):
    def __init__(self) -> None:
        super().__init__(
            f"{MOST_IN_FORCE} lessons are in force, which is the limit. "
            "Drop one first: `openclaw-rl lessons` lists them."
        )


class UnknownLesson(UserError):
    def __init__(self, lesson_id: str) -> None:
        super().__init__(f"There is no lesson {lesson_id!r}. `openclaw-rl lessons` lists them.")


class Lessons:
    """The table of lessons. Lists come oldest first."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._last_notes: tuple[list[sqlite3.Row], list[Lesson]] = [], []

    def all(self) -> list[Lesson]:
        return self._where("1")

    def get(self, lesson_id: str) -> Lesson | None:
        return next(iter(self._where("id = ?", well_formed(lesson_id))), None)

    def require(self, lesson_id: str) -> Lesson:
        if (lesson := self.get(lesson_id)) is None:
            raise UnknownLesson(lesson_id)
        return lesson

    def in_force(self) -> list[Lesson]:
        """Those that are noted or learned."""
        return self._where(_IN_FORCE)

    def notes(self, version: str) -> list[Lesson]:
        """Those that belong in the prompt when `version` answers."""
        condition = f"{_IN_FORCE} AND kind != 'retry' AND NOT ({_LEARNED.format('?')})"
        rows, (last_rows, lessons) = self._rows(condition, version), self._last_notes
        if rows != last_rows:  # every request asks, and they seldom change
            self._last_notes = rows, (lessons := list(map(_lesson, rows)))
        return lessons.copy()

    def untrained(self) -> list[Lesson]:
        """The noted wishes and retries that the trainer has yet to learn, and has not given up on."""
        noted = self._where(f"{_IN_FORCE} AND NOT ({_TRAINED})")
        return [lesson for lesson in noted if lesson.is_trainable]

    def is_trained(self, lesson_id: str) -> bool:
        """Whether it is in force and the serving version is thought to obey it, with its note or without."""
        return bool(self._rows(f"id = ? AND {_IN_FORCE} AND {_TRAINED}", lesson_id))

    def trainable(self) -> list[Lesson]:
        """All in force that the weights could hold, whether or not the serving version does."""
        return [lesson for lesson in self.in_force() if lesson.is_trainable]

    def given_up(self) -> list[Lesson]:
        """The wishes in force that the trainer could not teach, even with their note."""
        wishes = (lesson for lesson in self.in_force() if lesson.kind is LessonKind.WISH)
        return [lesson for lesson in wishes if lesson.findings and lesson.findings.given_up]

    def rolled_back(self, since: float = 0.0) -> set[str]:
        """The ids of the suggestions that a version held which was taken back, at that time or later."""
        rows = self._ledger.execute(
            "SELECT id FROM lessons JOIN version_lessons ON lesson_id = id"
            " JOIN versions ON name = version_lessons.version JOIN promotions ON promotions.seq = taken_back"
            " WHERE state = 'suggested' AND replaced_by IS NULL AND at >= ?",
            since,
        )
        return {lesson_id for (lesson_id,) in rows}

    def counts(self) -> dict[str, int]:
        """By state."""
        found = Counter(state for (state,) in self._ledger.execute(f"SELECT {_STATE} FROM lessons"))
        return {state.value: found[state] for state in LessonState}

    def evidence(self, lesson_id: str) -> list[str]:
        """The stored turns in which it was said: those that its words follow, or else that they ask for."""
        rows = self._ledger.execute(
            "SELECT turn_id FROM lesson_evidence WHERE lesson_id = ? AND NOT retracts AND turn_id IS NOT NULL"
            " AND said IS NOT ? AND turn_id NOT IN pending_deletion GROUP BY turn_id ORDER BY min(rowid)",
            lesson_id,
            IMPORTED,
        )
        return [turn_id for (turn_id,) in rows]

    def add(self, draft: Draft, turn_id: str | None = None, *, against: Collection[str] = ()) -> Lesson:
        """Add a lesson that came from a turn, or without one was taught directly.

        If the same text is there and not dropped, it is that lesson. Once in force it replaces the lessons
        that it is `against`.
        """
        with self._ledger.transaction():
            if turn_id and not self._ledger.value(
                "SELECT 1 FROM turns WHERE turn_id = ? AND turn_id NOT IN pending_deletion", turn_id
            ):
                raise LessonRefused("The conversation that this lesson comes from has been erased.")
            lesson_id = self.suggest(draft, against)
            self._ledger.execute(
                "INSERT INTO lesson_evidence (lesson_id, turn_id) SELECT ?1, ?2 WHERE NOT EXISTS (SELECT 1"
                " FROM lesson_evidence WHERE lesson_id = ?1 AND turn_id IS ?2 AND NOT retracts)",
                lesson_id,
                turn_id,
            )
            return self.accept(lesson_id) if draft.state is LessonState.NOTED else self.require(lesson_id)

    def suggest(self, draft: Draft, against: Collection[str] = ()) -> str:
        """In a transaction: the id of the lesson with this text, a new suggestion if there is none."""
        text, when = checked(draft.text, draft.when)
        lesson_id: str | None = self._ledger.value(
            f"SELECT id FROM lessons WHERE {_ALIVE} AND text = ? AND scope IS ?", text, when
        )
        if lesson_id is None:
            self._ledger.execute(
                "DELETE FROM lessons WHERE id IN (SELECT id FROM lessons"
                " WHERE state = 'suggested' AND replaced_by IS NULL"
                " AND id NOT IN (SELECT lesson_id FROM version_lessons) ORDER BY seq DESC LIMIT -1 OFFSET ?)",
                MOST_SUGGESTED - 1,
            )
            lesson_id = secrets.token_hex(4)
            row = {"id": lesson_id, "text": text, "scope": when, "kind": draft.kind, "lasting": draft.lasting}
            self._ledger.insert("lessons", row | {"state": LessonState.SUGGESTED, "created_at": time.time()})
        self.oppose(lesson_id, against)
        return lesson_id

    def oppose(self, lesson_id: str, others: Collection[str]) -> None:
        """Record that it cannot be in force with any of these. Whichever comes into force later holds."""
        self._ledger.execute_many(
            "INSERT OR IGNORE INTO lesson_conflicts VALUES (?1, ?2), (?2, ?1)",
            [(lesson_id, other) for other in others if other != lesson_id],
        )

    def accept(self, lesson_id: str) -> Lesson:
        """Put a lesson in force, also one that was dropped."""
        with self._ledger.transaction():
            self.enforce(self.require(lesson_id))
            self._settle(lesson_id)
            return self.require(lesson_id)

    def enforce(self, lesson: Lesson) -> None:
        """In a transaction: put it in force, in place of its opposites. If refused, nothing has changed."""
        opposed = "id IN (SELECT other_id FROM lesson_conflicts WHERE lesson_id = ?1)"
        others = self._ledger.value(
            f"SELECT count(*) FROM lessons WHERE {_IN_FORCE} AND id != ?1 AND NOT {opposed}"
            " AND (kind = 'retry') = ?2",
            lesson.id,
            lesson.kind is LessonKind.RETRY,
        )
        if others >= MOST_IN_FORCE:
            raise TooManyLessons
        self._ledger.execute(f"UPDATE lessons SET replaced_by = ?1 WHERE {_ALIVE} AND {opposed}", lesson.id)
        self._ledger.execute("UPDATE lessons SET state = 'noted', replaced_by = NULL WHERE id = ?", lesson.id)

    def drop(self, lesson_id: str) -> Lesson:
        with self._ledger.durably(), self._ledger.transaction():
            self.require(lesson_id)
            self._ledger.execute("UPDATE lessons SET state = 'dropped' WHERE id = ?", lesson_id)
            self._settle(lesson_id)
            return self.require(lesson_id)

    def undo(self, lesson_id: str) -> Lesson:
        """Drop a lesson, and let those that it replaced be what they were."""
        with self._ledger.durably(), self._ledger.transaction():
            lesson = self.require(lesson_id)
            query = "UPDATE lessons SET replaced_by = ? WHERE replaced_by = ?"
            self._ledger.execute(query, lesson.replaced_by, lesson_id)
            self._ledger.execute("UPDATE lessons SET state = 'dropped' WHERE id = ?", lesson_id)
            self._settle(lesson_id)
            return self.require(lesson_id)

    def reword(self, lesson_id: str, draft: Draft, *, against: Collection[str] = ()) -> Lesson:
        """Put other words in force in a lesson's place. They are a new lesson, as weights may hold the old.

        It comes from where the old one came, so forgetting that conversation erases both.
        """
        with self._ledger.transaction():
            if self.require(lesson_id).kind is LessonKind.RETRY:
                raise LessonRefused("A tool's retry is learned from its call, so it has no words to edit.")
            if (new_id := self.suggest(draft, [*against, lesson_id])) != lesson_id:
                self._ledger.execute(  # nobody said the new words in a turn, so no withdrawal undoes them
                    "INSERT INTO lesson_evidence (lesson_id, turn_id, said)"
                    " SELECT ?, turn_id, iif(turn_id IS NULL OR said = ?, said, NULL) FROM lesson_evidence"
                    " WHERE lesson_id = ? AND NOT retracts ORDER BY rowid",
                    new_id,
                    IMPORTED,
                    lesson_id,
                )
            return self.accept(new_id)

    def record_findings(self, lesson_id: str, findings: Findings) -> None:
        """For a lesson that has been erased meanwhile, it does nothing."""
        query = "UPDATE lessons SET findings = ? WHERE id = ?"
        self._ledger.execute(query, serial.dumps(findings).decode(), lesson_id)

    def mark_trained(self, lesson_ids: Collection[str]) -> None:
        """A new version was trained on these, so no doubt about the one before it stands."""
        self._ledger.execute(f"UPDATE lessons SET doubted = 0 WHERE id {AMONG}", serial.array(lesson_ids))

    def held_by(self, version: str) -> set[str]:
        """The ids of the lessons in a version's weights, also of those that have been erased."""
        rows = self._ledger.execute("SELECT lesson_id FROM version_lessons WHERE version = ?", version)
        return {lesson_id for (lesson_id,) in rows}

    def held_with_note(self, version: str) -> set[str]:
        """Those among them that it obeys only when it is shown their note."""
        query = "SELECT lesson_id FROM version_lessons WHERE version = ? AND with_note"
        return {lesson_id for (lesson_id,) in self._ledger.execute(query, version)}

    def learned_by(self, version: str) -> set[str]:
        """Those that it holds and needs no note for."""
        return self.held_by(version) - self.held_with_note(version)

    def holders(self, lesson_ids: Collection[str]) -> set[str]:
        """The versions that hold any of these."""
        query = f"SELECT version FROM version_lessons WHERE lesson_id {AMONG}"
        return {version for (version,) in self._ledger.execute(query, serial.array(lesson_ids))}

    def stale_in(self, version: str) -> set[str]:
        """The ids of the lessons that a version holds, and that are no longer in force."""
        held = self.held_by(version)
        return held - self.in_force_among(held)

    def saw_forgotten(self, version: str) -> bool:
        """Whether one of a version's lessons was said in a turn that has been forgotten.

        The lesson may stand, if it was also said elsewhere, but that turn's request was among its examples.
        """
        return bool(
            self._ledger.value(
                "SELECT 1 FROM versions JOIN version_turns ON version = name"
                " JOIN forgotten_turns USING (turn_id) WHERE name = ? AND root IS NOT NULL",
                version,
            )
        )

    def in_force_among(self, lesson_ids: Collection[str]) -> set[str]:
        query = f"SELECT id FROM lessons WHERE {_IN_FORCE} AND id {AMONG}"
        return {lesson_id for (lesson_id,) in self._ledger.execute(query, serial.array(lesson_ids))}

    def dropped_among(self, lesson_ids: Collection[str]) -> set[str]:
        """Those that have been dropped, replaced or erased."""
        query = f"SELECT id FROM lessons WHERE {_ALIVE} AND id {AMONG}"
        return set(lesson_ids) - {id_ for (id_,) in self._ledger.execute(query, serial.array(lesson_ids))}

    def root_of(self, version: str) -> str:
        """The version that its lessons were trained on top of. Any other kind of version is its own root."""
        return str(self._ledger.value("SELECT root FROM versions WHERE name = ?", version) or version)

    def training_due(self) -> bool:
        """Whether a lesson waits to be trained into the serving version, or out of it."""
        if self._ledger.value("SELECT 1 FROM pending_deletion"):  # `forget` has yet to finish
            return False
        serving = self._ledger.value(f"SELECT {_SERVING}")
        return bool(self.untrained() or self.stale_in(serving) or self.saw_forgotten(serving))

    def follow_switch(self, leaving: str, serving: str, *, taken_back: bool) -> None:
        """In the transaction of a person's rollback or promotion: the lessons follow the weights.

        Those that are lost become suggestions if the version left was `taken_back`. Otherwise they are notes
        again, and are trained anew.
        """
        held = self.held_by(serving)
        if taken_back:
            for lesson_id in self.in_force_among(self.held_by(leaving) - held):
                self._ledger.execute("UPDATE lessons SET state = 'suggested' WHERE id = ?", lesson_id)
                self._settle(lesson_id)
        self._ledger.execute(
            f"UPDATE lessons SET state = 'noted' WHERE {_ALIVE} AND id {AMONG} AND NOT EXISTS (SELECT 1 FROM"
            " lesson_conflicts WHERE lesson_id = lessons.id"
            f" AND other_id IN (SELECT id FROM lessons WHERE {_IN_FORCE}))",
            serial.array(held),
        )

    def _settle(self, lesson_id: str) -> None:
        """The person has decided, so that no withdrawal of words changes its state back."""
        self._ledger.execute("UPDATE lesson_evidence SET was = NULL WHERE lesson_id = ?", lesson_id)

    def _where(self, condition: str, *parameters: Any) -> list[Lesson]:
        return list(map(_lesson, self._rows(condition, *parameters)))

    def _rows(self, condition: str, *parameters: Any) -> list[sqlite3.Row]:
        query = f"SELECT *, {_STATE} AS shown FROM lessons WHERE {condition} ORDER BY seq"
        return self._ledger.execute(query, *parameters).fetchall()


def checked(text: str, when: str | None) -> tuple[str, str | None]:
    """A lesson's text and its `when`, as they are stored. Raises `LessonRefused` if they cannot be."""
    text, when = well_formed(text).strip(), well_formed(when or "").strip()
    if not text:
        raise LessonRefused("A lesson needs some text.")
    if (longest := max(len(text), len(when))) > LONGEST_TEXT:
        raise LessonRefused(f"A lesson may have {LONGEST_TEXT:,} characters, and this one has {longest:,}.")
    if tells_secret(text) or tells_secret(when):
        raise LessonRefused(
            "This lesson holds what looks like a key or a password, which would go into prompts and weights."
        )
    return text, when or None


def _lesson(row: sqlite3.Row) -> Lesson:
    findings = serial.loads(row["findings"])
    return Lesson(
        id=row["id"],
        text=row["text"],
        when=row["scope"],
        kind=LessonKind(row["kind"]),
        state=LessonState(row["shown"]),
        created_at=row["created_at"],
        findings=findings and Findings(**findings),
        lasting=bool(row["lasting"]),
        replaced_by=row["replaced_by"],
    )
