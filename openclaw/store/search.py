"""Full-text search of the conversations, on SQLite's FTS5.

Capturing a turn only queues it. The gateway's upkeep indexes whole batches, and a search takes in the rest.
"""

import heapq
import re
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from openclaw.records import Feedback
from openclaw.store import Store, serial
from openclaw.store.dialogue import flattened, said_before
from openclaw.store.ledger import AMONG
from openclaw.store.reading import Words
from openclaw.text.unicode import well_formed

BATCH = 64
LONGEST_TEXT, LONGEST_RESULT = 100_000, 8_000
"""How many characters are indexed of a message or a reply, and of tools' results."""

_SHORTEST_PREFIX = 3
_SHORTEST_ID = 6
"""Less of an id would find every session whose id the gateway made."""
_EXCERPT_WORDS, _EXCERPT, _LEAD = 24, 160, 24
_OPEN, _CLOSE, _BREAK = "\x02", "\x03", "\u200b"
_IGNORED = re.compile("[\x00\x02\x03\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670]")
"""Our own marks, and the vowel signs that Hebrew and Arabic may write or leave out."""
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\U0001f000-\U0001faff]")
"""Thai, Lao, Japanese, Chinese and emoji, of which each character is indexed as a word."""
_TERM = re.compile(r'["“”]([^"“”]+)["“”]|(\S+)')
_UNMERGED = "search_unmerged"
_MERGE_EVERY_S = 3600.0


@dataclass(frozen=True, slots=True)
class Hit:
    """A session, by the newest of its turns that matches."""

    seq: int
    turn_id: str
    session_id: str


@dataclass(frozen=True, slots=True)
class Excerpt:
    text: str
    marks: list[tuple[int, int]]
    """Where in it each match starts and ends, in characters."""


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
    """The sessions that hold every word of `query` in one turn, or have it in their id. Newest first."""
    in_text = store.ledger.execute(
        "SELECT seq, turn_id, session_id FROM turn_text CROSS JOIN turns ON seq = turn_text.rowid"
        " WHERE turn_text MATCH ? AND turn_id NOT IN pending_deletion ORDER BY turn_text.rowid DESC",
        _expression(query),
    )
    by_id = store.ledger.execute(
        "SELECT seq, turn_id, session_id FROM turns WHERE turn_id NOT IN pending_deletion AND seq IN"
        " (SELECT (SELECT max(seq) FROM turns WHERE session_id = sessions.session_id) FROM sessions"
        " WHERE session_id = ?1 OR (length(?1) >= ?2 AND instr(lower(session_id), lower(?1))))"
        " ORDER BY seq DESC",
        well_formed(query).strip(),
        _SHORTEST_ID,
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
    seqs = [hit.seq for hit in hits]
    rows = store.ledger.execute(
        "SELECT rowid, snippet(turn_text, -1, ?, ?, '…', ?) FROM turn_text"
        f" WHERE turn_text MATCH ? AND rowid BETWEEN ? AND ? AND +rowid {AMONG}",
        *(_OPEN, _CLOSE, _EXCERPT_WORDS, _expression(query)),
        *(min(seqs, default=0), max(seqs, default=0), serial.dumps(seqs).decode()),
    )
    marked = dict(rows.fetchall())
    in_id = partial(re.compile(re.escape(query.strip()), re.IGNORECASE).sub, f"{_OPEN}\\g<0>{_CLOSE}")
    return {hit: _excerpt(marked.get(hit.seq) or in_id(_IGNORED.sub("", hit.session_id))) for hit in hits}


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
                    "REPLACE INTO turn_text (rowid, request, reply, next_state, feedback)"
                    " VALUES (?, ?, ?, ?, ?)",
                    seq,
                    *texts[turn_id],
                )
    return len(jobs)


def _columns(words: Words, history: list[Feedback]) -> list[str]:
    said = said_before(words, (), opens=words.turn_index == 0)
    request = (each["content"] for each in said if each["role"] == "user")
    after = words.next_state
    columns = (
        "\n".join(request),
        "\n".join([words.reply["content"], *_calls(words)]),
        after.text[: LONGEST_RESULT if after.role == "tool" else None] if after else "",
        "\n".join(text for each in history for text in (each.text, *each.hints) if text),
    )
    return [_as_indexed(text[:LONGEST_TEXT]) for text in columns]


def _calls(words: Words) -> Iterator[str]:
    for call in words.reply.get("tool_calls", ()):
        yield call["function"]["name"]
        yield from (f"{name}: {value}" for name, value in flattened(call["function"]["arguments"]))


def _as_indexed(text: str) -> str:
    return _UNSPACED.sub(f"{_BREAK}\\g<0>{_BREAK}", _IGNORED.sub("", well_formed(text)))


def _expression(query: str) -> str:
    """Every word, or the start of one, and each phrase in quotes. Nothing that is typed is FTS5's syntax."""
    terms = []
    for phrase, word in _TERM.findall(query):
        text = _as_indexed(phrase or word).replace('"', " ")
        last = re.findall(r"[^\W_]+", text)[-1:]
        terms.append(f'"{text}"' + "*" * bool(word and last and len(last[0]) >= _SHORTEST_PREFIX))
    return " ".join(terms)


def _excerpt(marked: str) -> Excerpt:
    line = " ".join(marked.replace(_BREAK, "").split())
    if (lead := line.find(_OPEN)) > _LEAD:
        line = "…" + line[line.find(" ", lead - _LEAD, lead) + 1 or lead - _LEAD :]
    if len(line) > _EXCERPT:
        line = line[:_EXCERPT] + "…"
    text, marks = "", []
    for number, part in enumerate(re.split(f"[{_OPEN}{_CLOSE}]", line)):
        if number % 2:
            marks.append((len(text), len(text) + len(part)))
        text += part
    return Excerpt(text, marks)
