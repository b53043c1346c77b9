"""A turn's way through the ledger: open, judging, sealing, ready, and then trained or excluded.

Feedback that comes later takes it back to sealing. A move that is made twice, by a retry, changes nothing.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from openclaw.records import (
    UNJUDGED,
    Exclusion,
    Feedback,
    JudgedTurn,
    NextState,
    Source,
    Turn,
    TurnState,
    Verdict,
)
from openclaw.store import serial
from openclaw.store.evidence import Evidence
from openclaw.store.feedback import FeedbackLog, unlearned
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lesson_queue import LessonQueue, Said
from openclaw.store.lineage import UNKNOWN, Lineage, asked
from openclaw.store.reading import Reader
from openclaw.store.shards import STAY_TRAINED
from openclaw.text.secrets import has_secret

LONGEST_DEFERRAL_S = 900.0
"""A turn that is due for the judge any later than this was queued before the clock was set back."""

_TRAINABLE = "state = 'ready' AND turn_id NOT IN (SELECT turn_id FROM judge_queue WHERE about IS NOT NULL)"
"""Ready, and with no text of a person's still waiting for the judge, which may find it to be praise."""
_PAGE = 256


@dataclass(frozen=True)
class TurnCounts:
    """Every captured turn is in exactly one of these."""

    waiting_for_next_state: int
    waiting_for_verdict: int
    ready: int
    trained: int
    excluded: dict[str, int]

    @property
    def waiting(self) -> int:
        return self.waiting_for_next_state + self.waiting_for_verdict

    @property
    def captured(self) -> int:
        return self.waiting + self.ready + self.trained + sum(self.excluded.values())


@dataclass(frozen=True)
class AwaitingVerdict:
    """One job for the judge."""

    turn: Turn
    next_state: NextState
    """What came after the reply, or else the words that a person sent as feedback."""
    attempts: int
    about: int | None = None
    """The revision of those words."""
    job: int | None = None


class Turns:
    """Moves turns from state to state, and hands them to the judge and the trainer."""

    def __init__(
        self,
        ledger: Ledger,
        reader: Reader,
        feedback: FeedbackLog,
        queue: LessonQueue,
        evidence: Evidence,
        person: str,
    ) -> None:
        self._person = person
        self._queue = queue
        self._evidence = evidence
        self._feedback = feedback
        self._ledger = ledger
        self._reader = reader

    def capture(self, turn: Turn, exclusion: Exclusion | None = None, lineage: Lineage = UNKNOWN) -> None:
        """Store a whole turn. With `exclusion` it is judged and kept like any other, but never trained on."""
        if not turn.response_ids or len(turn.response_ids) != len(turn.response_logprobs):
            raise ValueError("a turn needs reply ids, and one log-probability for each")
        reason = Exclusion.SECRET if has_secret(turn.raw_reply) else exclusion or ""
        with self._ledger.transaction():
            self._ledger.execute(
                "INSERT INTO turns (turn_id, session_id, created_at, link, policy_version, parent_id,"
                " asked, follows, reaches, reason, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'open')",
                turn.turn_id,
                turn.session_id,
                turn.created_at,
                turn.link,
                turn.policy_version,
                turn.parent_id,
                asked(turn),
                lineage.follows,
                lineage.reaches,
                reason,
            )
            self._ledger.execute(
                "INSERT INTO unsealed (turn_id, turn) VALUES (?, ?)",
                turn.turn_id,
                serial.dumps(replace(turn, profile=self._person)),
            )
            self._queue.put_request(turn)

    def attach_next_state(self, turn_id: str, next_state: NextState) -> bool:
        """Hand what came after a reply to the judge, however late.

        False if the turn has a next state, unless the new one extends it, as after a stopped reply.
        """
        if self._new_words(turn_id, next_state) is None:
            return False
        with self._feedback.amending(turn_id) as found:
            if not found or (words := self._new_words(turn_id, next_state)) is None:
                return False
            if next_state.role == "user":
                self._queue.put(turn_id, Said.NEXT_STATE, words)
            self._ledger.execute(
                "UPDATE turns SET next_role = ?, revision = revision + (state != 'open'), state = 'judging',"
                " reward = NULL, reason = iif(reason = ?, '', reason) WHERE turn_id = ?",
                next_state.role,
                Exclusion.UNJUDGED,
                turn_id,
            )
            self._ledger.execute(
                "UPDATE unsealed SET next_state = ?, verdict = NULL WHERE turn_id = ?",
                serial.dumps(next_state),
                turn_id,
            )
            history = self._feedback.history([turn_id])[turn_id]
            if history:  # what was said so far does not wait for the judge
                self._feedback.settle(turn_id)
            if not any(each.source is Source.PARSER for each in history):
                self._feedback.ask_judge(turn_id)
        return True

    def _new_words(self, turn_id: str, said: NextState) -> str | None:
        """What this adds to the turn's next state, or None if the turn does not take it."""
        query = "SELECT 1 FROM turns WHERE turn_id = ? AND next_role IS NULL AND reason != ?"
        if self._ledger.value(query, turn_id, Exclusion.BACKGROUND):
            return said.text
        for words in self._reader.words([turn_id]):
            earlier = words.next_state and f"{words.next_state.text}\n\n"
            if said.role == "user" and earlier and said.text.startswith(earlier):
                return said.text.removeprefix(earlier)
        return None

    def withdraw_next_state(self, turn_id: str) -> None:
        """Its next state was not the person's after all, so another may be attached.

        The judge's verdict on it stops counting, and what it did to the lessons is undone. The person's own
        feedback stays, and so does the record of what was trained. Call it outside a transaction.
        """
        with self._feedback.amending(turn_id) as found:
            if found and self._ledger.value("SELECT next_role FROM turns WHERE turn_id = ?", turn_id):
                self._void_next_state(turn_id)

    def make_side(self, turn_id: str) -> None:
        """The turn was a client's background call: exclude it, and undo what its request did to the lessons.

        It takes no next state any more. Call it outside a transaction.
        """
        with self._feedback.amending(turn_id) as found:
            query = "UPDATE turns SET reason = ?1 WHERE turn_id = ?2 AND reason != ?1"
            if found and self._ledger.execute(query, Exclusion.BACKGROUND, turn_id).rowcount:
                self._void_next_state(turn_id)
                self._unsay(turn_id, Said.REQUEST)

    def _void_next_state(self, turn_id: str) -> None:
        self._unsay(turn_id, Said.NEXT_STATE)
        self._ledger.execute("DELETE FROM judge_queue WHERE turn_id = ? AND about IS NULL", turn_id)
        self._ledger.execute(
            "UPDATE unsealed SET next_state = NULL, verdict = NULL WHERE turn_id = ?", turn_id
        )
        self._ledger.execute(
            "UPDATE turns SET next_role = NULL, voided = revision + 1, revision = revision + 1,"
            " state = 'open', reward = NULL, has_user_hint = 0, reason = iif(reason = ?, '', reason)"
            " WHERE turn_id = ?",
            Exclusion.NO_SIGNAL,
            turn_id,
        )
        row = self._ledger.execute(
            "SELECT shard, version, reason, closed_at FROM turns LEFT JOIN sessions USING (session_id)"
            " WHERE turn_id = ?",
            turn_id,
        ).fetchone()
        if self._feedback.history([turn_id])[turn_id]:
            self._feedback.settle(turn_id)
        elif any(row):  # its shard must lose the verdict, or nothing is left to wait for
            if row["version"] and not row["reason"]:  # it stays trained
                query = "UPDATE turns SET reason = ? WHERE turn_id = ?"
                self._ledger.execute(query, Exclusion.NO_SIGNAL, turn_id)
            self.end_unanswered(turn_id, UNJUDGED)

    def _unsay(self, turn_id: str, where: Said) -> None:
        self._queue.cancel(turn_id, where)
        self._evidence.withdraw(turn_id, where)

    def awaiting_verdict(self, limit: int, skip: Collection[str] = ()) -> list[AwaitingVerdict]:
        """What is due for the judge, longest due first, and one thing for each turn."""
        now = time.time()
        rows = self._ledger.execute(
            "SELECT seq, turn_id, about, attempts,"
            " (SELECT text FROM feedback WHERE turn_id = queued.turn_id AND revision = queued.about)"
            " FROM judge_queue AS queued"
            f" WHERE due_at NOT BETWEEN ? AND ? AND turn_id NOT {AMONG} AND turn_id NOT IN pending_deletion"
            " ORDER BY due_at LIMIT ?",
            now,
            now + LONGEST_DEFERRAL_S,
            serial.array(skip),
            limit,
        ).fetchall()
        first = {row["turn_id"]: row for row in rows}
        stored = {each.turn.turn_id: each for each in self._reader.turns(list(first))}
        waiting = []
        for turn_id, (job, _, about, attempts, words) in first.items():
            if (each := stored.get(turn_id)) and (
                said := NextState("user", words) if about else each.next_state
            ):
                waiting.append(AwaitingVerdict(each.turn, said, attempts, about, job))
            else:  # its shard is damaged
                self._ledger.execute("DELETE FROM judge_queue WHERE turn_id = ?", turn_id)
        return waiting

    def any_awaits_verdict(self) -> bool:
        """Whether anything is queued for the judge, due or not."""
        return bool(self._ledger.value("SELECT 1 FROM judge_queue"))

    def defer(self, turn_id: str, delay_s: float) -> None:
        """The judge failed on this turn: offer it again later, and the others meanwhile."""
        self._ledger.execute(
            "UPDATE judge_queue SET due_at = ?, attempts = attempts + 1 WHERE turn_id = ?",
            time.time() + delay_s,
            turn_id,
        )

    def record_verdict(
        self, turn_id: str, verdict: Verdict, about: int | None = None, job: int | None = None
    ) -> bool:
        """Add the answer to an `AwaitingVerdict`. False if it has one already, or is no longer wanted."""
        with self._feedback.amending(turn_id) as found:
            query = (
                "DELETE FROM judge_queue WHERE seq = "
                "(SELECT min(seq) FROM judge_queue WHERE turn_id = ? AND about IS ?"
                " AND seq = coalesce(?, seq))"
            )
            if not (self._ledger.execute(query, turn_id, about, job).rowcount and found):
                return False
            hints = () if about else verdict.hints  # a person's words are their own hint
            feedback = Feedback(verdict.source, time.time(), verdict.reward, "", hints, verdict.votes, about)
            self._feedback.add(turn_id, feedback)
        return True

    def end_unanswered(self, turn_id: str, verdict: Verdict) -> None:
        """Seal an open turn whose session has ended. Call it in a transaction."""
        if verdict.source is not Source.NONE:
            self._feedback.add(turn_id, Feedback(verdict.source, time.time(), verdict.reward))
            return
        self._ledger.execute(
            "UPDATE turns SET state = 'sealing', reward = 0, reason = iif(reason = '', ?, reason)"
            " WHERE turn_id = ?",
            Exclusion.UNJUDGED,
            turn_id,
        )
        self._ledger.execute(
            "UPDATE unsealed SET verdict = ? WHERE turn_id = ?", serial.dumps(UNJUDGED), turn_id
        )

    def ready(self, limit: int) -> list[JudgedTurn]:
        """The turns that have been ready longest, each with the part of its verdict that is new."""
        rows = self._ledger.execute(
            f"SELECT turn_id FROM turns WHERE {_TRAINABLE} ORDER BY due_at LIMIT ?", limit
        )
        turns = [
            JudgedTurn(stored.turn, stored.next_state, stored.verdict, stored.revision)
            for stored in self._reader.turns([turn_id for (turn_id,) in rows.fetchall()])
            if stored.verdict and stored.state is TurnState.READY  # feedback may have come just now
        ]
        ready = []
        for judged, new in zip(turns, self._feedback.learnable(turns), strict=True):
            if isinstance(new, Exclusion):
                self.exclude([judged], new)
            elif self._ledger.value("SELECT 1 FROM earlier_models WHERE name = ?", judged.turn.model):
                self.exclude([judged], Exclusion.OTHER_MODEL)
            elif not judged.turn.prompt_ids:
                self.exclude([judged], Exclusion.NOTE_FORGOTTEN)
            else:
                ready.append(new)
        return ready

    def batch_due(self, size: int, quiet_s: float, eager: bool = False) -> bool:
        """Whether a full batch is ready, or a partial one that nothing has joined for `quiet_s`.

        If `eager`, a correction waits for neither.
        """
        if self._ledger.value("SELECT 1 FROM pending_deletion"):  # `forget` has yet to finish
            return False
        newest = self._ledger.value(
            f"SELECT due_at FROM turns WHERE {_TRAINABLE} ORDER BY due_at DESC LIMIT 1"
        )
        if newest is not None and (self.counts().ready >= size or abs(time.time() - newest) >= quiet_s):
            return True
        correction = f"SELECT 1 FROM turns WHERE {_TRAINABLE} AND (reward < 0 OR has_user_hint)"
        return eager and bool(self._ledger.value(correction))

    def any_teaches(self, *, by_reward: bool) -> bool:
        """Whether a rebuild could find something to learn, also in what another method had no use for."""
        rows = self._ledger.execute(
            "SELECT turn_id FROM turns WHERE shard IS NOT NULL AND reason NOT IN (?, ?, ?, ?, ?)"
            " ORDER BY seq DESC",
            Exclusion.UNJUDGED,
            Exclusion.NO_ROOM,
            Exclusion.STRUCTURED,
            Exclusion.SECRET,
            Exclusion.BACKGROUND,
        )
        while page := [turn_id for (turn_id,) in rows.fetchmany(_PAGE)]:
            withdrawn = self._feedback.withdrawn(page)
            for turn_id, history in self._feedback.history(page).items():
                verdict = unlearned(history, 0, withdrawn[turn_id]) if history else UNJUDGED
                if verdict.hints or (by_reward and verdict.reward):
                    return True
        return False

    def mark_trained(self, turns: Sequence[JudgedTurn], version: str) -> None:
        """Record that `version` learned from these turns, up to the revisions that the step read."""
        with self._ledger.transaction():
            for judged in turns:
                query = "UPDATE turns SET version = ?, consumed = ? WHERE turn_id = ?"
                self._ledger.execute(query, version, judged.revision + 1, judged.turn.turn_id)
                self._leave_ready(judged, TurnState.TRAINED, "")

    def mark_evidence_trained(self, turn_ids: Collection[str], version: str) -> None:
        """Record that `version` learned a lesson that was said in these turns.

        One that is on its way to a shard counts as trained once it is there. An open one stays open.
        """
        self._ledger.execute(
            "UPDATE turns SET version = ?, consumed = revision + 1,"
            " state = iif(state IN ('ready', 'excluded'), 'trained', state),"
            " reason = iif(state IN ('sealing', 'judging'), ?, '')"
            f" WHERE turn_id {AMONG} AND state != 'open' AND reason IN ('', ?)",
            version,
            Exclusion.NO_SIGNAL,
            serial.array(turn_ids),
            Exclusion.NO_SIGNAL,
        )

    def exclude(self, turns: Sequence[JudgedTurn], reason: Exclusion) -> None:
        """Take these turns out of the ready ones, for this reason."""
        with self._ledger.transaction():
            for judged in turns:
                if reason is Exclusion.REJECTED:
                    query = "UPDATE turns SET consumed = ?1, withdrawn = ?1 WHERE turn_id = ?2"
                    self._ledger.execute(query, judged.revision + 1, judged.turn.turn_id)
                self._leave_ready(judged, TurnState.EXCLUDED, reason)
                self._ledger.execute(STAY_TRAINED, judged.turn.turn_id)

    def counts(self) -> TurnCounts:
        found = dict(
            self._ledger.execute("SELECT name, n FROM counts WHERE kind = 'state' AND n > 0").fetchall()
        )
        return TurnCounts(
            waiting_for_next_state=found.pop(TurnState.OPEN, 0),
            waiting_for_verdict=found.pop(TurnState.JUDGING, 0) + found.pop(TurnState.SEALING, 0),
            ready=found.pop(TurnState.READY, 0),
            trained=found.pop(TurnState.TRAINED, 0),
            excluded=found,
        )

    def _leave_ready(self, judged: JudgedTurn, state: TurnState, reason: str) -> None:
        """A turn that got feedback since it was read has another revision, and stays for the next step."""
        self._ledger.execute(
            "UPDATE turns SET state = ?, reason = ? WHERE turn_id = ? AND revision = ? AND state = 'ready'",
            state,
            reason,
            judged.turn.turn_id,
            judged.revision,
        )
