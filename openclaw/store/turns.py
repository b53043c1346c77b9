"""A turn's way through the ledger: open, judging, sealing, ready, and then trained or excluded.

Each move names the state that it starts from, so a retry or a slower rival changes nothing.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from openclaw.records import Exclusion, JudgedTurn, NextState, Source, Turn, TurnState, Verdict
from openclaw.redact import has_secret
from openclaw.store import serial
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lineage import UNKNOWN, Lineage, asked
from openclaw.store.shards import Shards
from openclaw.store.stored import StoredTurn, View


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
    turn: Turn
    next_state: NextState
    attempts: int


class Turns:
    def __init__(self, ledger: Ledger, shards: Shards) -> None:
        self._ledger = ledger
        self._shards = shards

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
                "INSERT INTO unsealed (turn_id, turn) VALUES (?, ?)", turn.turn_id, serial.dumps(turn)
            )

    def stored(self, turn_ids: Sequence[str]) -> list[StoredTurn]:
        """These turns, sealed or not, in the order given. One that is gone or unreadable is left out."""
        view = View(self._ledger, self._shards)
        with view.opening():
            view.add_turns(turn_ids)
        found = {stored.turn.turn_id: stored for stored in view.read()}
        return [found[turn_id] for turn_id in turn_ids if turn_id in found]

    def attach_next_state(self, turn_id: str, next_state: NextState) -> bool:
        """Hand an open turn to the judge. False if it already has a next state or a verdict."""
        with self._ledger.transaction():
            moved = self._ledger.execute(
                "UPDATE turns SET state = 'judging', due_at = ? WHERE turn_id = ? AND state = 'open'",
                time.time(),
                turn_id,
            ).rowcount
            if moved:
                self._ledger.execute(
                    "UPDATE unsealed SET next_state = ? WHERE turn_id = ?", serial.dumps(next_state), turn_id
                )
        return bool(moved)

    def awaiting_verdict(self, limit: int, skip: Collection[str] = ()) -> list[AwaitingVerdict]:
        """Turns that are due for the judge, longest due first."""
        rows = self._ledger.execute(
            "SELECT turn, next_state, attempts FROM turns JOIN unsealed USING (turn_id)"
            f" WHERE state = 'judging' AND due_at <= ? AND turn_id NOT {AMONG}"
            " AND turn_id NOT IN doomed ORDER BY due_at LIMIT ?",
            time.time(),
            serial.array(skip),
            limit,
        )
        return [
            AwaitingVerdict(
                serial.to_turn(serial.loads(turn)), NextState(**serial.loads(next_state)), attempts
            )
            for turn, next_state, attempts in rows
        ]

    def defer(self, turn_id: str, delay_s: float) -> None:
        """The judge failed on this turn: offer it again later, and the others meanwhile."""
        self._ledger.execute(
            "UPDATE turns SET due_at = ?, attempts = attempts + 1 WHERE turn_id = ? AND state = 'judging'",
            time.time() + delay_s,
            turn_id,
        )

    def record_verdict(
        self, turn_id: str, verdict: Verdict, *, expected: TurnState = TurnState.JUDGING
    ) -> bool:
        """Make a verdict final. False if the turn has left the `expected` state."""
        with self._ledger.transaction():
            moved = self._ledger.execute(
                "UPDATE turns SET state = 'sealing', reward = ?, reason = iif(reason = '', ?, reason),"
                " advised = ? WHERE turn_id = ? AND state = ?",
                verdict.reward,
                _exclusion(verdict) or "",
                bool(verdict.hints) and (verdict.source is Source.FEEDBACK or self._person_answered(turn_id)),
                turn_id,
                expected,
            ).rowcount
            if moved:
                self._ledger.execute(
                    "UPDATE unsealed SET verdict = ? WHERE turn_id = ?", serial.dumps(verdict), turn_id
                )
        return bool(moved)

    def override_verdict(self, turn_id: str, verdict: Verdict) -> bool:
        """Replace the verdict of a turn in any state, which makes it ready again. False if there is none.

        The same verdict a second time changes nothing, so a client may retry.
        """
        with self._shards.unchanging():
            sealed = self._shards.load([turn_id])
            with self._ledger.transaction():
                unsealed = self._ledger.execute(
                    "SELECT verdict FROM unsealed WHERE turn_id = ?", turn_id
                ).fetchone()
                if unsealed is None:
                    if not sealed or sealed[0].verdict == verdict:
                        return bool(sealed)
                    self._unseal(sealed[0])
                elif unsealed["verdict"] == serial.dumps(verdict):
                    return True
                self._ledger.execute(
                    "UPDATE turns SET state = 'judging', revision = revision + 1,"
                    " reason = iif(reason IN (?, ?), reason, '') WHERE turn_id = ?",
                    Exclusion.NO_ROOM,
                    Exclusion.SECRET,
                    turn_id,
                )
                return self.record_verdict(turn_id, verdict)

    def ready(self, limit: int) -> list[JudgedTurn]:
        """The turns that have been ready longest."""
        rows = self._ledger.execute(
            "SELECT turn_id FROM turns WHERE state = 'ready' ORDER BY due_at LIMIT ?", limit
        )
        return self._shards.load([turn_id for (turn_id,) in rows.fetchall()])

    def batch_due(self, size: int, quiet_s: float, eager: bool = False) -> bool:
        """Whether a full batch is ready, or a partial one that nothing has joined for `quiet_s`.

        If `eager`, a correction waits for neither.
        """
        if self._ledger.value("SELECT 1 FROM doomed"):  # `forget` has yet to finish
            return False
        newest = self._ledger.value("SELECT max(due_at) FROM turns WHERE state = 'ready'")
        if newest is not None and (self.counts().ready >= size or time.time() - newest >= quiet_s):
            return True
        correction = "SELECT 1 FROM turns WHERE state = 'ready' AND (reward < 0 OR advised)"
        return eager and bool(self._ledger.value(correction))

    def any_teaches(self, *, by_reward: bool) -> bool:
        """Whether a replay could find something to learn, also in what another method had no use for."""
        never = Exclusion.UNJUDGED, Exclusion.NO_ROOM, Exclusion.SECRET
        query = (
            "SELECT 1 FROM turns WHERE shard IS NOT NULL AND reason NOT IN (?, ?, ?)"
            " AND (reason != ? OR advised OR (? AND reward != 0))"
        )
        return bool(self._ledger.value(query, *never, Exclusion.NO_SIGNAL, by_reward))

    def mark_trained(self, turns: Sequence[JudgedTurn], version: str) -> None:
        self._consume(turns, TurnState.TRAINED, "", version)

    def exclude(self, turns: Sequence[JudgedTurn], reason: Exclusion) -> None:
        self._consume(turns, TurnState.EXCLUDED, reason, None)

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

    def _consume(
        self, turns: Sequence[JudgedTurn], state: TurnState, reason: str, version: str | None
    ) -> None:
        """A turn that got feedback since it was read has another revision, and stays for the next step."""
        with self._ledger.transaction():
            for judged in turns:
                self._ledger.execute(
                    "UPDATE turns SET state = ?, reason = ?, version = coalesce(?, version)"
                    " WHERE turn_id = ? AND revision = ? AND state = 'ready'",
                    state,
                    reason,
                    version,
                    judged.turn.turn_id,
                    judged.revision,
                )

    def _person_answered(self, turn_id: str) -> bool:
        next_state = self._ledger.value("SELECT next_state FROM unsealed WHERE turn_id = ?", turn_id)
        return bool(next_state) and serial.loads(next_state)["role"] == "user"

    def _unseal(self, judged: JudgedTurn) -> None:
        self._ledger.execute(
            "INSERT INTO unsealed (turn_id, next_state, turn) VALUES (?, ?, ?)",
            judged.turn.turn_id,
            serial.dumps(judged.next_state),
            serial.dumps(judged.turn),
        )


def _exclusion(verdict: Verdict) -> Exclusion | None:
    """What no method can train on. The trainer applies its own method's rule to the rest."""
    if verdict.source is Source.NONE:
        return Exclusion.UNJUDGED
    return None if verdict.reward or verdict.hints else Exclusion.NO_SIGNAL
