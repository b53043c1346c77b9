"""The ledger's answers for lists and charts: approval by version and over time, sessions, versions, lessons.

Each reads an index or a running total, so none costs more for the turns that it does not show.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from openclaw.records import BASE, Json, Lesson, LessonKind, Version
from openclaw.store import Store, serial
from openclaw.store.ledger import AMONG
from openclaw.text.unicode import well_formed

_RUN = 64
"""Turns in a row of `approval_by_run`."""


@dataclass(frozen=True, slots=True)
class Approval:
    """Replies with a reward above 0, and below. One that is neutral or unjudged counts for neither."""

    approved: int = 0
    disapproved: int = 0

    def __add__(self, other: "Approval") -> "Approval":
        return Approval(self.approved + other.approved, self.disapproved + other.disapproved)

    @property
    def verdicts(self) -> int:
        return self.approved + self.disapproved

    @property
    def rate(self) -> float | None:
        return self.approved / self.verdicts if self.verdicts else None

    def json(self) -> Json:
        return {"approved": self.approved, "disapproved": self.disapproved, "rate": self.rate}


def approval_by_version(store: Store, names: Sequence[str]) -> dict[str, Approval]:
    """Of the replies that each of these versions gave. `base` is a name too."""
    rows = store.ledger.execute(
        f"SELECT * FROM approval_by_version WHERE version {AMONG}",
        serial.array(names),
    )
    return dict.fromkeys(names, Approval()) | {name: Approval(up, down) for name, up, down in rows}


def approval_by_ancestor(store: Store, name: str, limit: int, verdicts: int) -> list[Approval]:
    """Of a version, then of its parent, and so on, short of the base, until they hold `verdicts`."""
    rows = store.ledger.execute(
        "WITH RECURSIVE line (name, age, held) AS ("
        " SELECT ?, 0, 0 UNION ALL"
        " SELECT parent, age + 1, held + coalesce(approved + disapproved, 0) AS total"
        " FROM line JOIN versions USING (name) LEFT JOIN approval_by_version ON version = name"
        " WHERE total < ? LIMIT ?"
        ") SELECT coalesce(approved, 0), coalesce(disapproved, 0)"
        " FROM line LEFT JOIN approval_by_version ON version = name WHERE name != ? ORDER BY age",
        name,
        verdicts,
        limit,
        BASE,
    )
    return [Approval(*row) for row in rows]


def approval_over_time(store: Store, points: int) -> list[tuple[float, Approval]]:
    """All verdicts in at most `points` stretches of equally many turns, each with the time of its last."""
    first, last = store.ledger.execute(
        "SELECT (SELECT min(seq) FROM turns), (SELECT max(seq) FROM turns)"
    ).fetchone()
    if first is None:
        return []
    first -= first % _RUN
    width = (last - first) // points + 1
    if width < _RUN // 2:
        source = "(SELECT seq, created_at, reward > 0 AS approved, reward < 0 AS disapproved FROM turns)"
    else:
        source, width = "approval_by_run", width + -width % _RUN
    rows = store.ledger.execute(
        f"SELECT max(created_at), sum(approved), sum(disapproved) FROM {source}"
        " WHERE approved + disapproved > 0 GROUP BY (seq - ?) / ? ORDER BY min(seq)",
        first,
        width,
    )
    return [(at, Approval(up, down)) for at, up, down in rows]


def version_at(store: Store, moment: float) -> str:
    """The version that gave the last reply up to then."""
    query = "SELECT policy_version FROM turns WHERE created_at <= ? ORDER BY created_at DESC LIMIT 1"
    return str(store.ledger.value(query, moment) or BASE)


def version_count(store: Store) -> int:
    return int(store.ledger.value("SELECT count(*) FROM versions"))


def version_names(store: Store) -> list[str]:
    return [name for (name,) in store.ledger.execute("SELECT name FROM versions")]


def lineage(store: Store, name: str) -> list[str]:
    """A version, its parent, and so on down to the base."""
    rows = store.ledger.execute(
        "WITH RECURSIVE line (name) AS (SELECT ? UNION SELECT parent FROM versions JOIN line USING (name))"
        " SELECT name FROM line WHERE name != ?",
        name,
        BASE,
    )
    return [*(ancestor for (ancestor,) in rows), BASE]


def first_holders(store: Store) -> dict[str, str]:
    """For each lesson, the earliest version that holds it of those that led to the serving one."""
    rows = store.ledger.execute(
        "SELECT lesson_id, version, min(versions.rowid) FROM version_lessons JOIN versions ON name = version"
        f" WHERE version {AMONG} GROUP BY lesson_id",
        serial.array(lineage(store, store.versions.current())),
    )
    return {lesson_id: version for lesson_id, version, _ in rows}


def versions_made_by(store: Store, origin: str, skip: int, limit: int) -> list[Version]:
    """Those of the live trainer or those of replays, oldest first."""
    query = "SELECT name FROM versions WHERE origin = ? ORDER BY rowid LIMIT ? OFFSET ?"
    names = store.ledger.execute(query, origin, limit, skip).fetchall()
    return [version for (name,) in names if (version := store.versions.get(name))]


def sessions_before(store: Store, last_seen: float, row: int, limit: int) -> list[tuple[str, float, int]]:
    """Newest first: each session's id, when it was last seen, and its row, which breaks a tie."""
    return store.ledger.execute(
        "SELECT session_id, last_seen, rowid FROM sessions WHERE (last_seen, rowid) < (?, ?)"
        " ORDER BY last_seen DESC, rowid DESC LIMIT ?",
        last_seen,
        row,
        limit,
    ).fetchall()


def sessions_starting(store: Store, start: str, limit: int) -> list[str]:
    """The ids that start so, in order."""
    query = "SELECT session_id FROM sessions WHERE session_id >= ? ORDER BY session_id LIMIT ?"
    rows = store.ledger.execute(query, well_formed(start), limit).fetchall()
    return [session_id for (session_id,) in rows if session_id.startswith(well_formed(start))]


def sessions_behind(store: Store, version: Version, lesson_ids: Sequence[str]) -> list[Json]:
    """The stored conversations in which these lessons were said, or else that the version was trained on."""
    said_in = f"SELECT turn_id FROM lesson_evidence WHERE NOT retracts AND lesson_id {AMONG}"
    trained_on = "SELECT turn_id FROM version_turns JOIN versions ON name = version AND root IS NULL"
    rows = store.ledger.execute(
        "SELECT session_id, turn_id, count(*) AS turns, min(seq) FROM turns"
        f" WHERE turn_id IN ({said_in} UNION {trained_on} WHERE version = ?)"
        " AND turn_id NOT IN pending_deletion GROUP BY session_id ORDER BY min(seq) DESC",
        serial.array(lesson_ids),
        version.name,
    )
    return [{name: row[name] for name in ("session_id", "turn_id", "turns")} for row in rows]


def first_turn(store: Store, session_id: str) -> str | None:
    query = "SELECT turn_id FROM turns WHERE session_id = ? ORDER BY seq LIMIT 1"
    turn_id: str | None = store.ledger.value(query, session_id)
    return turn_id


def last_rewards(store: Store, session_id: str, limit: int) -> list[float | None]:
    """Of a session's last turns, oldest first. None for one that has no verdict."""
    rows = store.ledger.execute(
        "SELECT iif(reason = 'unjudged', NULL, reward) FROM turns"
        " WHERE session_id = ? ORDER BY seq DESC LIMIT ?",
        session_id,
        limit,
    )
    return [reward for (reward,) in rows][::-1]


@dataclass(frozen=True, slots=True)
class Heard:
    """What a person's words in a turn did to a lesson."""

    lesson_id: str
    said: str
    """Where in the turn they stand."""
    effect: str
    """`added` it, `repeated` it, or `retracted` it."""


def lessons_said_in(store: Store, turn_id: str) -> list[Heard]:
    rows = store.ledger.execute(
        "SELECT lesson_id, said, CASE WHEN retracts THEN 'retracted' WHEN rowid ="
        " (SELECT min(rowid) FROM lesson_evidence WHERE lesson_id = own.lesson_id) THEN 'added'"
        " ELSE 'repeated' END FROM lesson_evidence AS own WHERE turn_id = ? AND said IS NOT NULL"
        " ORDER BY rowid",
        turn_id,
    )
    return [Heard(*row) for row in rows]


def lesson_source(store: Store, lesson: Lesson) -> Json:
    """Whether it was taught directly, the stored turns in which it was said, and what an import found."""
    rows = store.ledger.execute(
        "SELECT turn_id, session_id, said FROM lesson_evidence LEFT JOIN turns USING (turn_id)"
        " WHERE lesson_id = ? AND NOT retracts ORDER BY lesson_evidence.rowid",
        lesson.id,
    ).fetchall()
    sessions = {row["turn_id"]: row["session_id"] for row in rows if row["session_id"] is not None}
    is_bare = any(row["turn_id"] is None and row["said"] is None for row in rows)
    return {
        "taught": is_bare and lesson.kind is not LessonKind.RETRY,
        "turns": [{"session_id": session, "turn_id": turn} for turn, session in sessions.items()],
    } | ({"imported": imported} if (imported := store.imports.evidence(lesson.id)) else {})
