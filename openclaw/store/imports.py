"""What `import` keeps of chats that were had elsewhere: which messages it has read, and their mentions."""

import re
import secrets
import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from openclaw.records import Draft, Json, Lesson, LessonKind, LessonState
from openclaw.store import serial
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lessons import IMPORTED, Lessons

EVERY_IMPORT = "import:*"
"""As a session to forget, it stands for all the imported ones."""
MENTION = "import-"
"""How a mention's id starts, as no turn's does."""
_EVIDENCE_SHOWN = 20
_IN_ORDER = "coalesce(said_at, 0), mentions.rowid"


def session_id_of(format_name: str, conversation_id: str) -> str:
    """It is safe in a shell and in a route's path."""
    is_plain = re.fullmatch(r"[\w.-]{1,80}", conversation_id, re.ASCII)
    return f"import:{format_name}:{conversation_id if is_plain else serial.digest(conversation_id).hex()}"


@dataclass(frozen=True, slots=True)
class Place:
    """Where and when something was said."""

    format: str
    session_id: str
    title: str | None
    at: float | None

    def order(self) -> float:
        """What has no date counts as oldest."""
        return self.at or 0.0


@dataclass(frozen=True, slots=True)
class Mention:
    """A person's words that hold a lesson, or without a `draft` take one back."""

    words: str
    place: Place
    draft: Draft | None
    id: str = ""


@dataclass(frozen=True)
class Holdings:
    """All that suggestions are made from, at one moment."""

    mentions: list[Mention]
    """In the order in which they were said."""
    lessons: list[Lesson]
    lesson_ids: dict[str, str]
    """The lesson for which each mention is evidence."""
    only_imported: set[str]
    """The ids of the lessons that were neither said in a chat here nor taught."""

    def states(self) -> object:
        """Equal for two moments between which no mention came or went, and no lesson changed its state."""
        return [each.id for each in self.mentions], [(each.id, each.state) for each in self.lessons]


class Imports:
    def __init__(self, ledger: Ledger, lessons: Lessons) -> None:
        self._ledger = ledger
        self._lessons = lessons

    def has_read(self, message: bytes) -> bool:
        return bool(self._ledger.value("SELECT 1 FROM imported_messages WHERE digest = ?", message))

    def add(self, messages: Mapping[bytes, Sequence[Mention]]) -> None:
        """Record that these messages have been read. One that had been already adds nothing."""
        with self._ledger.transaction():
            for digest, mentions in messages.items():
                if self._ledger.execute(
                    "INSERT OR IGNORE INTO imported_messages VALUES (?)", digest
                ).rowcount:
                    for mention in mentions:
                        self._insert(digest, mention)

    def still_held(self, message: bytes, at: float | None) -> None:
        """Words that stand until they are changed, as custom instructions do, still stood at that time."""
        query = "UPDATE mentions SET said_at = ?2 WHERE message = ?1 AND coalesce(said_at, 0) < ?2"
        self._ledger.execute(query, message, at)

    def holdings(self) -> Holdings:
        execute = self._ledger.execute
        with self._ledger.snapshot():
            links = execute("SELECT turn_id, lesson_id FROM lesson_evidence WHERE said = ?", IMPORTED)
            only = execute("SELECT lesson_id FROM lesson_evidence GROUP BY 1 HAVING min(said IS ?)", IMPORTED)
            return Holdings(
                [_mention(row) for row in execute(f"SELECT * FROM mentions ORDER BY {_IN_ORDER}")],
                self._lessons.all(),
                dict(links.fetchall()),
                {lesson_id for (lesson_id,) in only},
            )

    def link(self, mentions: Sequence[Mention], lesson_id: str, *, outdated: bool) -> None:
        """In a transaction: they are evidence for this lesson, whose state does not change.

        For a suggestion they have a `was`, which marks it as undecided until the person accepts or drops it.
        """
        ids = serial.array(each.id for each in mentions)
        self._ledger.execute(f"UPDATE mentions SET outdated = ? WHERE id {AMONG}", outdated, ids)
        self._ledger.execute(
            "INSERT INTO lesson_evidence (lesson_id, turn_id, said, was) SELECT ?1, value, ?2,"
            " (SELECT state FROM lessons WHERE id = ?1 AND state = 'suggested') FROM json_each(?3)"
            " WHERE NOT EXISTS (SELECT 1 FROM lesson_evidence WHERE turn_id = value AND +lesson_id = ?1)",
            lesson_id,
            IMPORTED,
            ids,
        )

    def evidence(self, lesson_id: str) -> Json | None:
        """How often it was said in imported chats, and the latest times. None if it never was."""
        said = "FROM lesson_evidence JOIN mentions ON mentions.id = turn_id WHERE lesson_id = ?"
        times, conversations, outdated = self._ledger.execute(
            f"SELECT count(DISTINCT message), count(DISTINCT session_id), min(outdated) {said}", lesson_id
        ).fetchone()
        if not times:
            return None
        latest = self._ledger.execute(
            f"SELECT words, format, session_id, title, said_at {said} GROUP BY message"
            " ORDER BY said_at DESC, mentions.rowid DESC LIMIT ?",
            lesson_id,
            _EVIDENCE_SHOWN,
        )
        counts = {"times": times, "conversations": conversations, "outdated": bool(outdated)}
        return counts | {"evidence": [dict(row) for row in latest]}

    def named(self, session_id: str | None, before: float | None) -> dict[str, str]:
        """The session of each mention that a `forget` names. One without a date is as old as its import."""
        named = "? IN (session_id, ?) OR coalesce(said_at, imported_at) < ?"
        query = f"SELECT id, session_id FROM mentions WHERE {named}"
        return dict(self._ledger.execute(query, session_id, EVERY_IMPORT, before).fetchall())

    def start_over(self) -> None:
        """Let the next import read again all the messages of which nothing is kept."""
        self._ledger.execute(
            "DELETE FROM imported_messages WHERE digest NOT IN (SELECT message FROM mentions)"
        )

    def age_out(self, cutoff: float) -> bool:
        """Erase the words that were imported before `cutoff`, but not their lessons. Whether it did."""
        aged = "FROM mentions WHERE imported_at < ?"
        if not self._ledger.value(f"SELECT 1 {aged}", cutoff):
            return False
        with self._ledger.transaction():
            self._ledger.execute(
                f"UPDATE lesson_evidence SET turn_id = NULL WHERE turn_id IN (SELECT id {aged})", cutoff
            )
            self._ledger.execute(f"DELETE {aged}", cutoff)
        return True

    def _insert(self, message: bytes, mention: Mention) -> None:
        place = mention.place
        row = {
            "format": place.format,
            "session_id": place.session_id,
            "title": place.title,
            "said_at": place.at,
        }
        draft = mention.draft and serial.dumps(mention.draft).decode()
        own = {"id": MENTION + secrets.token_hex(12), "message": message, "imported_at": time.time()}
        self._ledger.insert("mentions", own | row | {"words": mention.words, "draft": draft})


def _mention(row: sqlite3.Row) -> Mention:
    place = Place(row["format"], row["session_id"], row["title"], row["said_at"])
    if draft := serial.loads(row["draft"]):
        draft = Draft(**draft | {"kind": LessonKind(draft["kind"]), "state": LessonState(draft["state"])})
    return Mention(row["words"], place, draft, row["id"])
