"""Conversations as people read them, a page at a time: the list, a search, and one session's transcript.

The dashboard's routes and `openclaw-rl sessions` both come from here.
"""

import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from pydantic import TypeAdapter

from openclaw.errors import UserError
from openclaw.observe.summary import UnknownSession, progress_fields, summary_message
from openclaw.records import Json
from openclaw.store import Store, browse, serial
from openclaw.store.reading import Outline, Words

PAGE, MAX_PAGE = 20, 200
MAX_QUERY = 200
SEARCH_TURNS, SEARCH_S = 2048, 0.5
"""One call searches no more turns than this, and starts no further batch after this long."""

_BATCH = 128
_EXCERPT, _LEAD = 120, 16
_REWARDS = 12
_NEWEST = 2**63 - 1
_JSON = TypeAdapter(Json)


def sessions_page(store: Store, *, query: str = "", limit: int = PAGE, cursor: str = "") -> Json:
    """A page of sessions, newest first. `next` is the cursor of the following page, or None at the end."""
    if len(query) > MAX_QUERY:
        raise UserError(f"A search has at most {MAX_QUERY} characters.")
    matches, following = (
        _search(store, query, limit, cursor) if query.strip() else _latest(store, limit, cursor)
    )
    return {"sessions": _entries(store, matches), "next": following}


def transcript_page(
    store: Store, session_id: str, *, offset: int = 0, limit: int = PAGE, turn_id: str = ""
) -> Json:
    """`limit` turns from `offset` on, or else the page of that size which holds `turn_id`."""
    with store.ledger.snapshot():
        if (session := store.sessions.get(session_id)) is None:
            raise UnknownSession(session_id)
        outline = store.reader.outline(session_id)
    if turn_id in outline.turn_ids:
        offset = outline.turn_ids.index(turn_id) // limit * limit
    generations = list(_transcript(store, outline, outline.turn_ids[offset : offset + limit]))
    return asdict(session) | {"offset": offset, "generations": generations}


def transcript(store: Store, session_id: str) -> Iterator[Json]:
    """All the turns of a session, as a page holds them."""
    outline = store.reader.outline(session_id)
    return _transcript(store, outline, outline.turn_ids)


def titles(store: Store, session_ids: Iterable[str]) -> dict[str, str]:
    """The start of each session's first request, or nothing if that cannot be read."""
    first = {session_id: browse.first_turn(store, session_id) or "" for session_id in session_ids}
    found = {each.turn_id: _excerpt(each.request) for each in store.reader.words(list(first.values()))}
    return {session_id: found.get(turn_id, "") for session_id, turn_id in first.items()}


def _transcript(store: Store, outline: Outline, turn_ids: Sequence[str]) -> Iterator[Json]:
    """The turns as a page shows them. A next state is left out if a later turn's `answers` repeats it."""
    for words in store.reader.dialogue(turn_ids):
        entry = progress_fields(store, words.turn_id, words) | {
            "id": words.turn_id,
            "index": words.turn_index,
            "policy_version": words.policy_version,
            "superseded": words.turn_id in outline.superseded,
            "answers": [{"role": each["role"], "text": each["content"]} for each in words.answers],
            "reply": summary_message(words.reply),
            "finish_reason": words.finish_reason,
        }
        if words.turn_id in outline.continued:
            entry["next_state"] = None
        yield _JSON.dump_python(entry, mode="json")


def _latest(store: Store, limit: int, cursor: str) -> tuple[dict[str, Json | None], str | None]:
    rows = browse.sessions_before(store, *_position(cursor), limit + 1)
    following = "{1!r}_{2}".format(*rows[limit - 1]) if len(rows) > limit else None
    return dict.fromkeys(row[0] for row in rows[:limit]), following


def _search(store: Store, query: str, limit: int, cursor: str) -> tuple[dict[str, Json | None], str | None]:
    """Scan turns backwards from the cursor, up to `SEARCH_TURNS` and `SEARCH_S`.

    Returns the first match in each session, and the cursor to go on from.
    """
    pattern = re.compile(r"\s+".join(map(re.escape, query.split())), re.IGNORECASE)
    _, before = _position(cursor)
    deadline = time.monotonic() + SEARCH_S
    matches: dict[str, Json | None] = {}
    for _ in range(SEARCH_TURNS // _BATCH):
        rows = browse.turns_before(store, before, _BATCH)
        wanted = [turn_id for _, turn_id, session_id in rows if session_id not in matches]
        texts = {words.turn_id: _searchable(words) for words in store.reader.words(wanted)}
        for seq, turn_id, session_id in rows:
            if session_id not in matches and (text := _find(pattern, [*texts.get(turn_id, ()), session_id])):
                if len(matches) == limit:
                    return matches, f"0_{before}"
                matches[session_id] = {"turn_id": turn_id, "text": text}
            before = seq
        if len(rows) < _BATCH:
            return matches, None
        if time.monotonic() > deadline:
            break
    return matches, f"0_{before}"


def _searchable(words: Words) -> list[str]:
    calls = (serial.dumps(call["function"]).decode() for call in words.reply.get("tool_calls", ()))
    return [
        words.request,
        "\n".join([words.reply["content"], *calls]),
        words.next_state.text if words.next_state else "",
        "\n".join(words.verdict.hints) if words.verdict else "",
    ]


def _position(cursor: str) -> tuple[float, int]:
    """The time and the row number that a cursor holds."""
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
    return [
        asdict(session)
        | {
            "title": title,
            "rewards": browse.last_rewards(store, session_id, _REWARDS),
            "match": matches[session_id],
        }
        for session_id, title in titles(store, matches).items()
        if (session := store.sessions.get(session_id))
    ]
