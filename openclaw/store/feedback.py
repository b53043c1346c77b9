"""A turn's history of feedback (scores, words and judges' verdicts), and the verdict that follows from it.

The reward is the person's latest score, or the judge's if that is 0 or absent. Hints accumulate. A step
learns only the part that was neither trained on nor withdrawn. An entry is never edited.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from openclaw.records import Exclusion, Feedback, JudgedTurn, Source, Standing, Verdict
from openclaw.store import serial
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lesson_queue import LessonQueue, Said
from openclaw.store.reading import Reader
from openclaw.store.shards import Shards

_FINAL = (Exclusion.NO_ROOM, Exclusion.SECRET, Exclusion.BACKGROUND, Exclusion.STRUCTURED)
"""No feedback makes such a turn fit to train on."""
_UNTIL_NEW_FEEDBACK = (Exclusion.REJECTED, Exclusion.RECOVERED)


def total(history: Sequence[Feedback]) -> Verdict:
    """The person's latest score outranks the judge's, unless it is 0. Hints add up."""
    judged = next((each for each in reversed(history) if each.is_verdict), None)
    instructions = _instructions(history)
    hints = tuple(dict.fromkeys(hint for each in instructions for hint in each.hints or [each.text]))
    by_person = _thumb(history) or any(each.source is Source.FEEDBACK for each in instructions)
    source = judged.source if judged and not by_person else Source.FEEDBACK
    return Verdict(_reward(history), judged.votes if judged else (), hints, source)


def unlearned(history: Sequence[Feedback], consumed: int = 0, withdrawn: Container[int] = ()) -> Verdict:
    """The part of the verdict that is still to be learned.

    Entries are numbered by `revision`. Those below `consumed` have been through a step, and those in
    `withdrawn` were rolled back or rejected. The reward is 0 unless it has changed since that step.

    One judge's hints are wordings of one thing, of which a method picks some. Separate corrections are joined
    into one hint, so that none is passed over. A thumbs up drops the hints that the judge had drawn by then.
    """
    verdict = total(history)
    rewards = list(_rewards(history))
    since = max((at + 1 for at, reward in enumerate(rewards) if reward != verdict.reward), default=0)
    trained_reward = _reward([each for each in history if each.revision < consumed])
    if verdict.reward == trained_reward or history[since].revision in withdrawn:
        verdict = replace(verdict, reward=0.0)

    thumbs = [each.revision for each in history if each.source is Source.FEEDBACK and each.score is not None]
    overruled = thumbs[-1] if _thumb(history) > 0 else 0
    new = [
        each.hints or (each.text,)
        for each in _instructions(history)
        if each.revision >= consumed
        and each.revision not in withdrawn
        and not (each.is_verdict and each.revision < overruled)
    ]
    joined = " ".join(dict.fromkeys(max(wordings, key=len) for wordings in new))
    return replace(verdict, hints=(joined,) if len(new) > 1 else new[0] if new else ())


def as_feedback(verdict: Verdict, revision: int, at: float) -> Feedback:
    """The one entry that stands for a verdict whose history is not known."""
    score = (verdict.reward or None) if verdict.source is Source.FEEDBACK else verdict.reward
    return Feedback(verdict.source, at, score, "", verdict.hints, verdict.votes, revision=revision)


def _thumb(history: Sequence[Feedback]) -> float:
    scores = (each.score for each in reversed(history) if each.source is Source.FEEDBACK)
    return next((score for score in scores if score is not None), 0.0)


def _rewards(history: Sequence[Feedback]) -> Iterator[float]:
    """The reward as it stood after each entry."""
    thumb = judged = 0.0
    for each in history:
        if each.is_verdict:
            judged = each.score or 0.0
        elif each.source is Source.FEEDBACK and each.score is not None:
            thumb = each.score
        yield thumb or judged


def _reward(history: Sequence[Feedback]) -> float:
    return [0.0, *_rewards(history)][-1]


def _instructions(history: Sequence[Feedback]) -> list[Feedback]:
    """Words are praise if they came with a positive score, or if the judge read them as such.

    A thumbs down outranks the judge's reading.
    """
    praise = {each.about for each in history if (each.score or 0) > 0} if _thumb(history) >= 0 else set()
    return [
        each
        for each in history
        if each.hints or (each.text and (each.score or 0) <= 0 and each.revision not in praise)
    ]


class FeedbackLog:
    """The table of feedback, and the verdict that follows from it for each turn."""

    def __init__(self, ledger: Ledger, shards: Shards, reader: Reader, queue: LessonQueue) -> None:
        self._queue = queue
        self._reader = reader
        self._ledger = ledger
        self._shards = shards

    def history(self, turn_ids: Collection[str]) -> dict[str, list[Feedback]]:
        """Of each of these turns, oldest first, without a judge's verdicts on a withdrawn next state."""
        found: dict[str, list[Feedback]] = {turn_id: [] for turn_id in turn_ids}
        for row in self._ledger.execute(
            f"SELECT feedback.* FROM feedback JOIN turns USING (turn_id) WHERE turn_id {AMONG}"
            " AND NOT (source = ? AND about IS NULL AND feedback.revision < voided)"
            " ORDER BY turn_id, feedback.revision",
            serial.array(turn_ids),
            Source.JUDGE,
        ):
            found[row["turn_id"]].append(serial.to_feedback(row))
        return found

    def give(self, turn_id: str, *, score: float | None = None, text: str = "") -> Verdict | None:
        """Add a person's score, words or both, and have them on disk. Returns the turn's verdict, or None
        if there is no such turn. The same feedback twice in a row counts once, so a client may retry."""
        with self._ledger.durably(), self.amending(turn_id) as found:
            if not found:
                return None
            history = self.history([turn_id])[turn_id]
            if not self._is_repeated(turn_id, history, score, text):
                entry = Feedback(Source.FEEDBACK, time.time(), score, text)
                revision = self.add(turn_id, entry)
                self._queue.put(turn_id, Said.WITH_APPROVAL if (score or 0) > 0 else Said.FEEDBACK, text)
                if text and not score and _thumb([*history, entry]) >= 0:  # the words may be praise
                    self.ask_judge(turn_id, about=revision)
            return total(self.history([turn_id])[turn_id])

    def _is_repeated(self, turn_id: str, history: list[Feedback], score: float | None, text: str) -> bool:
        """Whether this repeats the person's last feedback. Words that were withdrawn count as new."""
        if not (own := [each for each in history if each.source is Source.FEEDBACK]):
            return False
        if not text:
            overrules = (score or 0) > 0 and any(
                each.hints for each in history if each.revision > own[-1].revision
            )
            return score == _thumb(history) and not overrules
        return (own[-1].score, own[-1].text) == (score, text) and own[-1].revision not in self.withdrawn(
            [turn_id]
        )[turn_id]

    @contextmanager
    def amending(self, turn_id: str) -> Iterator[bool]:
        """A transaction in which the turn's content is in the ledger, fetched back from its shard if need be.
        Gives False if the turn is gone. Only for an unsealed turn may it be part of another transaction."""
        query = "SELECT 1 FROM unsealed WHERE turn_id = ?"
        with self._ledger.transaction():
            if self._ledger.value(query, turn_id):
                yield True
                return
        with self._shards.unchanging():
            sealed = self._reader.judged([turn_id])
            with self._ledger.transaction():
                for judged in sealed:
                    self._ledger.execute(
                        "INSERT OR IGNORE INTO unsealed (turn_id, next_state, verdict, turn)"
                        " VALUES (?, ?, ?, ?)",
                        turn_id,
                        *map(serial.dumps, (judged.next_state, judged.verdict, judged.turn)),
                    )
                yield bool(self._ledger.value(query, turn_id))
                self._ledger.execute(  # nothing was added, so the shard is still right
                    "DELETE FROM unsealed WHERE turn_id = ?1"
                    " AND (SELECT state FROM turns WHERE turn_id = ?1) IN ('ready', 'trained', 'excluded')",
                    turn_id,
                )

    def add(self, turn_id: str, feedback: Feedback) -> int:
        """While `amending`: add an entry, and send the turn to be sealed anew. Returns the new revision."""
        first_verdict = feedback.is_verdict and not self.history([turn_id])[turn_id]
        (revision,) = self._ledger.execute(
            "UPDATE turns SET revision = revision + ? WHERE turn_id = ? RETURNING revision",
            not first_verdict,
            turn_id,
        ).fetchall()[0]
        self.insert(turn_id, replace(feedback, revision=revision))
        self.settle(turn_id)
        return int(revision)

    def insert(self, turn_id: str, feedback: Feedback) -> None:
        """Write an entry as it is, for a turn whose verdict already holds it."""
        self._ledger.execute(
            "INSERT INTO feedback (turn_id, revision, source, at, score, text, hints, votes, about)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            turn_id,
            *serial.from_feedback(feedback),
        )

    def settle(self, turn_id: str) -> None:
        """While `amending`: make the total the turn's verdict, and decide whether it teaches anything."""
        history = self.history([turn_id])[turn_id]
        row = self._ledger.execute("SELECT * FROM turns WHERE turn_id = ?", turn_id).fetchone()
        verdict, new, reason = total(history), unlearned(history, row["consumed"]), row["reason"]
        if reason not in _FINAL and (new.reward or new.hints):
            reason = ""
        elif reason not in (*_FINAL, *_UNTIL_NEW_FEEDBACK):
            reason = Exclusion.NO_SIGNAL
        self._ledger.execute(
            "UPDATE turns SET state = 'sealing', reward = ?, reason = ?, has_user_hint = ? WHERE turn_id = ?",
            verdict.reward,
            reason,
            any(
                each.source is Source.FEEDBACK or row["next_role"] == "user"
                for each in _instructions(history)
            ),
            turn_id,
        )
        self._ledger.execute(
            "UPDATE unsealed SET verdict = ? WHERE turn_id = ?", serial.dumps(verdict), turn_id
        )

    def ask_judge(self, turn_id: str, about: int | None = None) -> None:
        """Queue the turn's next state, or the words of the revision `about`."""
        self._ledger.execute(
            "INSERT INTO judge_queue (turn_id, about, due_at) VALUES (?, ?, ?)", turn_id, about, time.time()
        )

    def withdrawn(self, turn_ids: Collection[str]) -> dict[str, set[int]]:
        """Of each turn, the revisions that were rolled back, rejected or recovered, and that no version in
        good standing holds. A turn from another machine has the one revision 0."""
        listed = serial.array(turn_ids)
        lost: dict[str, set[int]] = defaultdict(set)
        held: dict[str, set[int]] = defaultdict(set)
        for turn_id, below in self._ledger.execute(
            f"SELECT turn_id, withdrawn FROM turns WHERE turn_id {AMONG}", listed
        ):
            lost[turn_id].update(range(below))
        for turn_id, since, revision, taken_back in self._ledger.execute(
            "SELECT turn_id, since, coalesce(revision, 0), taken_back FROM version_turns"
            f" JOIN versions ON name = version WHERE turn_id {AMONG}"
            " AND standing = ? AND NOT (taken_back IS NOT NULL AND blameless)",
            listed,
            Standing.ACCEPTED,
        ):
            (lost if taken_back else held)[turn_id].update(range(since, revision + 1))
        return {turn_id: lost[turn_id] - held[turn_id] for turn_id in turn_ids}

    def learnable(
        self, turns: Sequence[JudgedTurn], *, again: bool = False, withdrawn: bool = False
    ) -> list[JudgedTurn | Exclusion]:
        """These turns, each with the part of its verdict that a step may learn from.

        A replay learns `again` what the loop has, and if asked also what was `withdrawn`.
        """
        ids = [judged.turn.turn_id for judged in turns]
        histories, lost = self.history(ids), self.withdrawn(ids)
        query = f"SELECT turn_id, consumed FROM turns WHERE turn_id {AMONG}"
        consumed = {} if again else dict(self._ledger.execute(query, serial.array(ids)).fetchall())
        query = f"SELECT turn_id, about FROM judge_queue WHERE turn_id {AMONG}"
        waiting = self._ledger.execute(query, serial.array(ids)).fetchall()
        query = f"SELECT turn_id FROM turns WHERE turn_id {AMONG} AND reason = ?"
        background = {row[0] for row in self._ledger.execute(query, serial.array(ids), Exclusion.BACKGROUND)}
        found: list[JudgedTurn | Exclusion] = []
        for turn_id, judged in zip(ids, turns, strict=True):
            if turn_id in background:
                found.append(Exclusion.BACKGROUND)
                continue
            skipped = set() if withdrawn else lost[turn_id]
            unread = {about for queued, about in waiting if queued == turn_id}
            if history := [each for each in histories[turn_id] if each.revision <= judged.revision]:
                verdict = unlearned(history, consumed.get(turn_id, 0), skipped | unread)
            else:
                verdict = Verdict(0.0) if skipped else judged.verdict
            nothing_left = skipped and not (verdict.reward or verdict.hints)
            if judged.turn.structured:  # by its own mark, since a replay may have its shard and no ledger
                found.append(Exclusion.STRUCTURED)
            else:
                found.append(Exclusion.WITHDRAWN if nothing_left else replace(judged, verdict=verdict))
        return found
