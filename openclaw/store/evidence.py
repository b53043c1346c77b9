"""Where each lesson was said, and what follows when it is said again, retracted, withdrawn or forgotten.

Call the methods that write inside a transaction.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from openclaw.records import Draft, Lesson, LessonState, Link
from openclaw.store import serial
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lesson_queue import Said, Saying
from openclaw.store.lessons import IMPORTED, Lessons, TooManyLessons

_RETRY_S = 600.0
"""For this long, an unanswered first message that comes again without a session id is taken for a retry."""
_MOST_RETRIALS = 2
"""How often saying a lesson again makes the trainer try it again."""


class Evidence:
    """The table that ties lessons to the turns in which a person said them."""

    def __init__(self, ledger: Ledger, lessons: Lessons) -> None:
        self._ledger = ledger
        self._lessons = lessons

    def is_resent(self, saying: Saying) -> bool:
        """Whether these words have had their effect, and only come again with a retry or an old history."""
        if saying.where is not Said.REQUEST:
            return False  # a reply takes one next state, and the same feedback counts once
        earlier = self._ledger.execute(
            "SELECT old.session_id = new.session_id OR (new.link = ?1 AND old.link = ?1"
            " AND old.next_role IS NULL AND abs(new.created_at - old.created_at) < ?2)"
            " FROM lesson_evidence LEFT JOIN turns AS old USING (turn_id)"
            " JOIN turns AS new ON new.turn_id = ?3 WHERE digest = ?4",
            Link.NEW,
            _RETRY_S,
            saying.turn_id,
            saying.digest,
        )
        return any(saying.reply or retried for (retried,) in earlier)

    def add(
        self, saying: Saying, draft: Draft, same: Lesson | None, against: Collection[str], *, confirms: bool
    ) -> None:
        """Record a lesson that was drawn from these words: a new one, or more evidence for the `same`.

        With `confirms`, a suggestion from another conversation comes into force. A lesson that has an end
        stays a suggestion, and so does any at the limit of lessons in force.
        """
        same = same and self._lessons.get(same.id)
        if same is None or same.state is LessonState.DROPPED:
            same = self._lessons.require(self._lessons.suggest(draft))
        self._lessons.oppose(same.id, against)
        again = confirms and self._was_said_elsewhere(same.id, saying.turn_id)
        meant = draft.state is LessonState.NOTED or again
        was = None
        if meant and same.lasting:
            with suppress(TooManyLessons):
                self._lessons.enforce(same)
                was = same.state if same.state is LessonState.SUGGESTED else None
        if saying.where in (Said.NEXT_STATE, Said.FEEDBACK):
            self._try_again(same, saying.turn_id)
        self._record(same.id, saying, was)

    def retract(self, saying: Saying, lesson_id: str) -> None:
        """Drop a lesson because these words take it back."""
        if was := self._ledger.value("SELECT state FROM lessons WHERE id = ?", lesson_id):
            self._ledger.execute("UPDATE lessons SET state = 'dropped' WHERE id = ?", lesson_id)
            self._record(lesson_id, saying, was, retracts=True)

    def already_read(self, turn_ids: Collection[str]) -> set[str]:
        """Those of these turns whose words have had their effect on the list, or were decided on.

        One that only an upgrade, a recovery or a replay has made a suggestion of is not among them.
        """
        rows = self._ledger.execute(
            "SELECT turn_id FROM lesson_evidence JOIN lessons ON id = lesson_id"
            f" WHERE turn_id {AMONG}"
            " AND (said IS NOT NULL OR state != 'suggested' OR replaced_by IS NOT NULL)",
            serial.array(turn_ids),
        )
        return {turn_id for (turn_id,) in rows}

    def add_replayed(self, draft: Draft, said_in: Collection[str]) -> str | None:
        """Suggest a lesson that a replay drew from these turns, which may be in shards alone.

        Returns its id, or None if one of the turns has been forgotten meanwhile.
        """
        if self._ledger.value(f"SELECT 1 FROM forgotten_turns WHERE turn_id {AMONG}", serial.array(said_in)):
            return None
        lesson_id = self._lessons.suggest(draft)
        for turn_id in set(said_in).difference(self._lessons.evidence(lesson_id)):
            self._ledger.insert("lesson_evidence", {"lesson_id": lesson_id, "turn_id": turn_id})
        return lesson_id

    def withdraw(self, turn_id: str, where: Said) -> None:
        """These words were not a person's after all: undo what they did to the lessons."""
        rows = self._ledger.execute(
            "DELETE FROM lesson_evidence WHERE turn_id = ? AND said = ? RETURNING lesson_id, was, retracts",
            turn_id,
            where,
        ).fetchall()
        for lesson_id, was, retracts in rows:
            said, here = self._ledger.execute(
                "SELECT count(*), total(said IS NOT ?) FROM lesson_evidence"
                " WHERE lesson_id = ? AND NOT retracts",
                IMPORTED,
                lesson_id,
            ).fetchone()
            if retracts and was:
                self._ledger.execute("UPDATE lessons SET state = ? WHERE id = ?", was, lesson_id)
            elif not said or (was and here <= 1):
                self._ledger.execute(
                    "UPDATE lessons SET replaced_by = (SELECT replaced_by FROM lessons WHERE id = ?1)"
                    " WHERE replaced_by = ?1",
                    lesson_id,
                )
                query = "UPDATE lessons SET state = 'suggested' WHERE id = ? AND state = 'noted'"
                self._ledger.execute(query if said else "DELETE FROM lessons WHERE id = ?", lesson_id)

    def only_in(self, turn_ids: Collection[str]) -> list[Lesson]:
        """The lessons that came from these turns, and were neither said elsewhere nor taught directly.

        An import that only repeated a lesson does not keep it.
        """
        rows = self._ledger.execute(
            "SELECT lesson_id FROM (SELECT lesson_id, turn_id, said,"
            " first_value(said) OVER (PARTITION BY lesson_id ORDER BY rowid) AS first_said"
            " FROM lesson_evidence WHERE NOT retracts) WHERE said IS NOT ?1 OR first_said IS ?1"
            f" GROUP BY lesson_id HAVING min(turn_id IS NOT NULL AND turn_id {AMONG})",
            IMPORTED,
            serial.array(turn_ids),
        )
        ids = {lesson_id for (lesson_id,) in rows}
        return [lesson for lesson in self._lessons.all() if lesson.id in ids]

    def forget(self, turn_ids: Collection[str]) -> None:
        """Erase the lessons that came only from these turns. A version that holds one keeps its id.

        What they replaced stays dropped. Any lesson's findings, and any reply to the gate, may quote one of
        the turns, so no quote stays.
        """
        erased, listed = serial.array(each.id for each in self.only_in(turn_ids)), serial.array(turn_ids)
        self._ledger.execute(  # so that each version that holds one is named, wherever it was said first
            "INSERT OR IGNORE INTO version_turns (turn_id, version, revision) SELECT turn_id, version, -1"
            f" FROM lesson_evidence JOIN version_lessons USING (lesson_id) WHERE lesson_id {AMONG}"
            f" AND NOT retracts AND turn_id {AMONG}",
            erased,
            listed,
        )
        self._ledger.execute(f"DELETE FROM lessons WHERE id {AMONG}", erased)
        self._ledger.execute(  # an example names one turn, and may draw on its lesson's others
            "DELETE FROM lesson_examples WHERE turn_id IS NOT NULL AND EXISTS (SELECT 1 FROM json_each("
            f"lesson_ids) WHERE value IN (SELECT lesson_id FROM lesson_evidence WHERE turn_id {AMONG}))",
            listed,
        )
        self._ledger.execute(f"DELETE FROM lesson_evidence WHERE turn_id {AMONG}", listed)
        self._ledger.execute(  # an imported suggestion that was in force by these words alone
            "UPDATE lessons SET state = 'suggested' WHERE state = 'noted' AND id IN (SELECT lesson_id"
            " FROM lesson_evidence WHERE NOT retracts GROUP BY 1 HAVING min(said IS ?) AND count(was))",
            IMPORTED,
        )
        self._ledger.execute("DELETE FROM gate_replies")
        self._ledger.execute(f"DELETE FROM mentions WHERE id {AMONG}", listed)
        self._ledger.execute(
            "UPDATE lessons SET findings = json_remove(findings, '$.request', '$.before', '$.after')"
        )

    def _was_said_elsewhere(self, lesson_id: str, turn_id: str) -> bool:
        return bool(
            self._ledger.value(
                "SELECT 1 FROM lesson_evidence LEFT JOIN turns USING (turn_id) WHERE lesson_id = ?"
                " AND NOT retracts AND session_id IS NOT (SELECT session_id FROM turns WHERE turn_id = ?)"
                " AND said IS NOT ?",
                lesson_id,
                turn_id,
                IMPORTED,
            )
        )

    def _try_again(self, lesson: Lesson, turn_id: str) -> None:
        """A reply was corrected with a lesson that is in force, so what has been done for it is not enough.

        If the weights that replied were thought to hold it, its note comes back.
        """
        replied = self._ledger.value("SELECT policy_version FROM turns WHERE turn_id = ?", turn_id)
        failed = self._lessons.is_trained(lesson.id) and lesson.id in self._lessons.held_by(replied)
        findings = lesson.findings
        if not (failed or (findings and findings.given_up)):
            return
        (retrials,) = self._ledger.execute(
            "UPDATE lessons SET doubted = doubted OR ?, retrials = retrials + 1 WHERE id = ?"
            " RETURNING retrials",
            failed,
            lesson.id,
        ).fetchall()[0]
        if findings:
            detail = "you had to say it again after it was trained" if failed else findings.detail
            given_up = retrials > _MOST_RETRIALS
            self._lessons.record_findings(lesson.id, replace(findings, detail=detail, given_up=given_up))

    def _record(self, lesson_id: str, saying: Saying, was: str | None, retracts: bool = False) -> None:
        row = {"lesson_id": lesson_id, "turn_id": saying.turn_id, "said": saying.where}
        self._ledger.insert(
            "lesson_evidence", row | {"digest": saying.digest, "was": was, "retracts": retracts}
        )
