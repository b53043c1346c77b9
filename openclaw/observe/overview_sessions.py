"""The list of sessions: the same from `/api/sessions` and from `openclaw-rl sessions`."""

import math
import re
import time
from collections.abc import Iterable
from dataclasses import asdict

from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.store import Store
from openclaw.store.browse_text import words_of

PAGE, MAX_PAGE = 20, 200
MAX_QUERY = 200
SEARCH_TURNS, SEARCH_S = 2048, 0.5
"""One call searches no more turns than this, and starts no further batch after this long."""

_BATCH = 128
_EXCERPT, _LEAD = 120, 16
_REWARDS = 12
_NEWEST = 2**63 - 1


def sessions_page(store: Store, *, query: str = "", limit: int = PAGE, cursor: str = "") -> Json:
    """Newest first. `next` is the cursor of the following page, or None at the end."""
    if len(query) > MAX_QUERY:
        raise UserError(f"A search has at most {MAX_QUERY} characters.")
    matches, following = (
        _search(store, query, limit, cursor) if query.strip() else _latest(store, limit, cursor)
    )
    return {"sessions": _entries(store, matches), "next": following}


def _latest(store: Store, limit: int, cursor: str) -> tuple[dict[str, Json | None], str | None]:
    rows = store.ledger.execute(
        "SELECT session_id, last_seen, rowid FROM sessions WHERE (last_seen, rowid) < (?, ?)"
        " ORDER BY last_seen DESC, rowid DESC LIMIT ?",
        *_position(cursor),
        limit + 1,
    ).fetchall()
    following = "{1!r}_{2}".format(*rows[limit - 1]) if len(rows) > limit else None
    return dict.fromkeys(row[0] for row in rows[:limit]), following


def _search(store: Store, query: str, limit: int, cursor: str) -> tuple[dict[str, Json | None], str | None]:
    """Goes back turn by turn, since no index may hold the text: `forget` would have to erase that too."""
    pattern = re.compile(r"\s+".join(map(re.escape, query.split())), re.IGNORECASE)
    _, before = _position(cursor)
    deadline = time.monotonic() + SEARCH_S
    matches: dict[str, Json | None] = {}
    for _ in range(SEARCH_TURNS // _BATCH):
        rows = store.ledger.execute(
            "SELECT seq, turn_id, session_id FROM turns WHERE seq < ? ORDER BY seq DESC LIMIT ?",
            before,
            _BATCH,
        ).fetchall()
        words = words_of(store, [turn_id for _, turn_id, session_id in rows if session_id not in matches])
        for seq, turn_id, session_id in rows:
            if session_id not in matches and (text := _find(pattern, [*words.get(turn_id, ()), session_id])):
                if len(matches) == limit:
                    return matches, f"0_{before}"
                matches[session_id] = {"turn_id": turn_id, "text": text}
            before = seq
        if len(rows) < _BATCH:
            return matches, None
        if time.monotonic() > deadline:
            break
    return matches, f"0_{before}"


def _position(cursor: str) -> tuple[float, int]:
    if not cursor:
        return math.inf, _NEWEST
    if not (parts := re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?)_(\d{1,18})", cursor)):
        raise UserError("The cursor must be the `next` of an earlier page.")
    return float(parts[1]), int(parts[2])


def _find(pattern: re.Pattern[str], texts: Iterable[str]) -> str | None:
    for text in texts:
        if found := pattern.search(text):
            start = max(found.start() - _LEAD, 0)
            return "…" * (start > 0) + _excerpt(text[start:])
    return None


def _excerpt(text: str) -> str:
    line = " ".join(text[: 4 * _EXCERPT].split())
    return line if len(line) <= _EXCERPT else line[:_EXCERPT] + "…"


def _entries(store: Store, matches: dict[str, Json | None]) -> list[Json]:
    query = "SELECT turn_id FROM turns WHERE session_id = ? ORDER BY seq LIMIT 1"
    first = {session_id: store.ledger.value(query, session_id) for session_id in matches}
    words = words_of(store, list(first.values()))
    return [
        asdict(session)
        | {
            "title": _excerpt(words[first[session_id]].request) if first[session_id] in words else "",
            "rewards": _rewards(store, session_id),
            "match": match,
        }
        for session_id, match in matches.items()
        if (session := store.sessions.get(session_id))
    ]


def _rewards(store: Store, session_id: str) -> list[float | None]:
    """Of its last few turns, oldest first. None for one that has no verdict."""
    rows = store.ledger.execute(
        "SELECT iif(reason = 'unjudged', NULL, reward) FROM turns"
        " WHERE session_id = ? ORDER BY seq DESC LIMIT ?",
        session_id,
        _REWARDS,
    )
    return [reward for (reward,) in rows][::-1]
