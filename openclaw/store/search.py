"""Full-text search of the conversations, on SQLite's FTS5.

The index names the turns that have a search's trigrams, and their folded text then decides. A search whose
words are all too short for a trigram reads that text from the newest turn back.

Capturing a turn only queues it. The gateway's upkeep indexes whole batches, and a search takes in the rest.
"""

import heapq
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from openclaw.records import Feedback
from openclaw.store import Store, serial
from openclaw.store.dialogue import flattened, said_before
from openclaw.store.matching import Excerpt, excerpt, folded, one_line, terms_of
from openclaw.store.reading import Words

BATCH = 64
LONGEST_TEXT = 1_000_000
"""How many characters are indexed of one message, reply or result."""

_MADE_UP = re.compile(r"^auto-.*|(?<![0-9a-z])[0-9a-f][0-9a-f-]{11,}")
_SHORTEST_ID = 6
"""Less of an id that the gateway or a client made up would find sessions by chance."""
_UNMERGED = "search_unmerged"
_MERGE_EVERY_S = 3600.0


@dataclass(frozen=True, slots=True)
class Hit:
    """A session, by the newest of its turns that matches."""

    seq: int
    turn_id: str
    session_id: str


def unindexed(store: Store) -> int:
    return int(store.ledger.value("SELECT count(*) FROM search_queue"))


def index_full_batch(store: Store) -> bool:
    """Index the turns that have waited longest, if they fill a batch. Whether they did."""
    is_full = store.ledger.value("SELECT 1 FROM search_queue LIMIT 1 OFFSET ?", BATCH - 1)
    return bool(is_full and _index(store, "ASC"))


def catch_up(store: Store, seconds: float) -> None:
    """Index the waiting turns, newest first, and begin no further batch after that long."""
    deadline = time.monotonic() + seconds
    while _index(store, "DESC") and time.monotonic() < deadline:
        pass


def note_erasure(store: Store) -> None:
    """For retention, before it erases turns: the index keeps their words until `merge_erased`."""
    if store.health.note(_UNMERGED) is None:
        store.health.set_note(_UNMERGED, True)


def merge_erased(store: Store, not_before: float) -> float:
    """Take erased turns' words out of the index. That rewrites it, so it returns when to do it next."""
    if time.monotonic() < not_before or not store.health.note(_UNMERGED):
        return not_before
    with store.ledger.transaction():
        store.ledger.execute("INSERT INTO turn_text (turn_text) VALUES ('optimize')")
        store.health.set_note(_UNMERGED, None)
    return time.monotonic() + _MERGE_EVERY_S


def find(store: Store, query: str, before: int, limit: int) -> list[Hit]:
    """The sessions that hold every term of `query` in one turn, or have it in their id. Newest first."""
    if not (terms := terms_of(query)):
        return []
    conditions = [("instr(folded, ?)", term) for term in terms]
    if trigrams := _trigrams(terms):
        conditions.append(("turn_text MATCH ?", trigrams))
    in_text = store.ledger.execute(
        "SELECT seq, turn_id, session_id FROM turn_text CROSS JOIN turns ON seq = turn_text.rowid"
        f" WHERE {' AND '.join(condition for condition, _ in conditions)}"
        " AND turn_id NOT IN pending_deletion ORDER BY turn_text.rowid DESC",
        *(value for _, value in conditions),
    )
    by_id = store.ledger.execute(
        "SELECT seq, turn_id, session_id FROM turns WHERE turn_id NOT IN pending_deletion AND seq IN"
        " (SELECT (SELECT max(seq) FROM turns WHERE session_id = value) FROM json_each(?)) ORDER BY seq DESC",
        serial.array(_named_by(store, folded(one_line(query)))),
    )
    hits: list[Hit] = []
    seen: set[str] = set()
    with closing(in_text), closing(by_id):
        for seq, turn_id, session_id in heapq.merge(in_text, by_id, key=lambda row: -row[0]):
            if session_id not in seen and seq < before:
                hits.append(Hit(seq, turn_id, session_id))
            if len(hits) == limit:
                break
            seen.add(session_id)
    return hits


def excerpts(store: Store, query: str, hits: list[Hit]) -> dict[Hit, Excerpt]:
    """The words around each match. For a session that was found by its id, that id."""
    terms, found = terms_of(query), {}
    for hit in hits:
        row = store.ledger.execute(
            "SELECT folded, written FROM turn_text WHERE rowid = ?", hit.seq
        ).fetchone()
        is_in_text = row and all(term in row["folded"] for term in terms)
        text = zlib.decompress(row["written"]).decode() if is_in_text else one_line(hit.session_id)
        found[hit] = excerpt(text, terms)
    return found


def _trigrams(terms: list[str]) -> str:
    """As an expression of FTS5, in which nothing that was typed is syntax."""
    trigrams = {term[at : at + 3] for term in terms for at in range(len(term) - 2)}
    return " ".join('"{}"'.format(each.replace('"', '""')) for each in sorted(trigrams))


def _named_by(store: Store, part: str) -> Iterator[str]:
    """The sessions whose folded id has this part. SQLite can fold only those that are ASCII."""
    for (session_id,) in store.ledger.execute(
        "SELECT session_id FROM sessions"
        " WHERE instr(lower(session_id), ?) OR length(session_id) < length(CAST(session_id AS BLOB))",
        part,
    ):
        plain = folded(one_line(session_id))
        if part == plain or part in (plain if len(part) >= _SHORTEST_ID else _MADE_UP.sub("\n", plain)):
            yield session_id


def _index(store: Store, order: str) -> int:
    """Index one batch, and return its size. A turn that changes meanwhile stays in the queue."""
    ledger = store.ledger
    jobs = ledger.execute(
        "SELECT job, seq, turn_id, parent_id FROM search_queue CROSS JOIN turns USING (seq)"
        f" WHERE turn_id NOT IN pending_deletion ORDER BY job {order} LIMIT ?",
        BATCH,
    ).fetchall()
    if not jobs:
        return 0
    # What was said after a stored reply is that turn's next state, so only an opening needs its prompt read.
    openings = [job["turn_id"] for job in jobs if job["parent_id"] is None]
    others = [job["turn_id"] for job in jobs if job["parent_id"] is not None]
    histories = store.feedback.history([*openings, *others])
    texts = {
        words.turn_id: _columns(words, histories[words.turn_id])
        for read in (store.reader.dialogue(openings), store.reader.words(others))
        for words in read
    }
    with ledger.transaction():
        for job, seq, turn_id, _ in sorted(jobs, key=lambda job: job["seq"]):
            if ledger.execute("DELETE FROM search_queue WHERE job = ?", job).rowcount and turn_id in texts:
                ledger.execute(
                    "REPLACE INTO turn_text (rowid, folded, written) VALUES (?, ?, ?)", seq, *texts[turn_id]
                )
    return len(jobs)


def _columns(words: Words, history: list[Feedback]) -> tuple[str, bytes]:
    """Each thing that was said is one line, so that no phrase is found across two."""
    said = said_before(words, (), opens=words.turn_index == 0)
    texts = [
        *(each["content"] for each in said if each["role"] == "user"),
        words.reply["content"],
        " ".join(_calls(words)),
        words.next_state.text if words.next_state else "",
        *(text for each in history for text in (each.text, *each.hints)),
    ]
    written = "\n".join(dict.fromkeys(one_line(text[:LONGEST_TEXT]) for text in texts if text))
    return folded(written), zlib.compress(written.encode())


def _calls(words: Words) -> Iterator[str]:
    for call in words.reply.get("tool_calls", ()):
        yield call["function"]["name"]
        yield from (f"{name}: {value}" for name, value in flattened(call["function"]["arguments"]))
