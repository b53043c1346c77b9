"""The replies behind the gate's checks. They are kept apart from a version's record, which is for ever."""

from collections import defaultdict
from collections.abc import Sequence

from openclaw.records import Check, GateReply
from openclaw.store import serial
from openclaw.store.ledger import AMONG, Ledger
from openclaw.text.secrets import redact
from openclaw.text.unicode import well_formed

_FOR_A_CHECK = 8
_VERSIONS = 50
"""Only this many of the latest versions have theirs."""


def checks_json(checks: Sequence[Check]) -> str:
    """The checks as a version's record holds them: with nobody's words."""
    fields = ("name", "passed", "detail", "conclusive", "lesson_id")
    return serial.dumps([{name: getattr(check, name) for name in fields} for check in checks]).decode()


def keep_replies(ledger: Ledger, version: str, checks: Sequence[Check]) -> None:
    """In the transaction that records the checks. The faulty replies come first.

    None is kept if a lesson or a turn that the gate used has been erased meanwhile.
    """
    ledger.execute(
        "DELETE FROM gate_replies WHERE version = ?"
        " OR version IN (SELECT name FROM versions ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
        version,
        _VERSIONS,
    )
    lessons = {check.lesson_id for check in checks if check.lesson_id}
    turns = {reply.turn_id for check in checks for reply in check.replies if reply.turn_id}
    stored = ledger.value(
        f"SELECT (SELECT count(*) FROM lessons WHERE id {AMONG})"
        f" + (SELECT count(*) FROM turns WHERE turn_id {AMONG} AND turn_id NOT IN pending_deletion)",
        serial.array(lessons),
        serial.array(turns),
    )
    if stored < len(lessons) + len(turns):
        return
    ledger.execute_many(
        "INSERT INTO gate_replies VALUES (?, ?, ?, ?, ?, ?)",
        [
            (version, position, _clean(each.request), _clean(each.reply), each.faulty, each.turn_id)
            for position, check in enumerate(checks)
            for each in sorted(check.replies, key=lambda each: not each.faulty)[:_FOR_A_CHECK]
        ],
    )


def kept_replies(ledger: Ledger, version: str) -> dict[int, list[GateReply]]:
    """By the place of their check among the version's."""
    found: dict[int, list[GateReply]] = defaultdict(list)
    for row in ledger.execute("SELECT * FROM gate_replies WHERE version = ? ORDER BY rowid", version):
        found[row["position"]].append(
            GateReply(row["request"], row["reply"], bool(row["faulty"]), row["turn_id"])
        )
    return found


def _clean(text: str) -> str:
    return redact(well_formed(text))
