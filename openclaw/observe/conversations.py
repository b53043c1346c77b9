"""Conversations as people read them, a page at a time: the list, a search, and one session's transcript.

The dashboard's routes and `openclaw-rl sessions` both come from here.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict

from pydantic import TypeAdapter

from openclaw.errors import UserError
from openclaw.observe.summary import UnknownSession, progress_fields, summary_message
from openclaw.observe.titles import titles
from openclaw.records import Json, Lesson, Message
from openclaw.store import STORE_ERRORS, Store, browse, search
from openclaw.store.dialogue import flattened, said_before, squeezed
from openclaw.store.reading import Outline, Words

PAGE, MAX_PAGE = 20, 200
MAX_QUERY = 200
CATCH_UP_S = 0.5
"""A search first indexes the turns that wait, and begins no further batch after this long."""

_REWARDS = 12
_NEWEST = 2**63 - 1
_JSON = TypeAdapter(Json)


def sessions_page(store: Store, *, query: str = "", limit: int = PAGE, cursor: str = "") -> Json:
    """A page of sessions, newest first. `next` is the cursor of the following page, or None at the end."""
    if len(query) > MAX_QUERY:
        raise UserError(f"A search has at most {MAX_QUERY} characters.")
    if not query.strip():
        rows = browse.sessions_before(store, *_position(cursor), limit + 1)
        following = "{1!r}_{2}".format(*rows[limit - 1]) if len(rows) > limit else None
        return {"sessions": _entries(store, dict.fromkeys(row[0] for row in rows[:limit])), "next": following}
    _, before = _position(cursor)
    with suppress(*STORE_ERRORS):  # what is indexed can still be found on a full disk
        search.catch_up(store, CATCH_UP_S)
    hits = search.find(store, query, before, limit + 1)
    matches: dict[str, Json | None] = {
        hit.session_id: {"turn_id": hit.turn_id, "text": found.text, "marks": [*map(list, found.marks)]}
        for hit, found in search.excerpts(store, query, hits[:limit]).items()
    }
    page = {
        "sessions": _entries(store, matches),
        "next": f"0_{hits[limit - 1].seq}" if hits[limit:] else None,
    }
    return page | ({"unindexed": waiting} if (waiting := search.unindexed(store)) else {})


def full_session_id(store: Store, given: str) -> str:
    """The id of a session, for which its start will do if no other starts so."""
    match browse.sessions_starting(store, given, 2) if given else []:
        case [first, *others] if first == given or not others:
            return first
        case [first, second]:
            raise UserError(f"Several sessions start with {given!r}, such as {first!r} and {second!r}.")
    raise UnknownSession(given)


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
    generations = list(_Page(store, outline, offset, limit))
    title = titles(store, [session_id])[session_id]
    return asdict(session) | {"title": title, "offset": offset, "generations": generations}


def transcript(store: Store, session_id: str) -> Iterator[Json]:
    """All the turns of a session, as a page holds them."""
    outline = store.reader.outline(session_id)
    for offset in range(0, len(outline.turn_ids), PAGE):
        yield from _Page(store, outline, offset, PAGE)


class _Page:
    """Some turns of a session. It reads their neighbours too, so that each thing that was said shows once."""

    def __init__(self, store: Store, outline: Outline, offset: int, limit: int) -> None:
        self._store = store
        self._outline = outline
        self._turn_ids = ids = outline.turn_ids[offset : offset + limit]
        self._previous = dict(zip(outline.turn_ids[1:], outline.turn_ids, strict=False))
        self._followers: dict[str | None, list[str]] = {turn_id: [] for turn_id in ids}
        for turn_id in outline.turn_ids:
            for earlier in self._earlier(turn_id):
                self._followers.get(earlier, []).append(turn_id)
        spoken = list(dict.fromkeys([*ids, *(id_ for each in self._followers.values() for id_ in each)]))
        self._words = {each.turn_id: each for each in store.reader.dialogue(spoken)}
        missing = {id_ for turn_id in spoken for id_ in self._earlier(turn_id)} - self._words.keys()
        self._replies = {
            each.turn_id: each.reply["content"]
            for each in [*self._words.values(), *store.reader.words(list(missing))]
        }

    def __iter__(self) -> Iterator[Json]:
        for words in filter(None, map(self._words.get, self._turn_ids)):
            entry = progress_fields(self._store, words.turn_id, words) | {
                "id": words.turn_id,
                "index": words.turn_index,
                "policy_version": words.policy_version,
                "superseded": words.turn_id in self._outline.superseded,
                "answers": [{"role": each["role"], "text": each["content"]} for each in self._said(words)],
                "reply": _reply(words.reply),
                "finish_reason": words.finish_reason,
                "notes": [*map(_brief, self._store.shown.notes_of(words.turn_id))],
                "lessons": self._lessons(words.turn_id),
            }
            if self._is_said_again(words):
                entry["next_state"] = None
            yield _JSON.dump_python(entry, mode="json")

    def _earlier(self, turn_id: str) -> set[str]:
        """The turns whose reply it may follow."""
        return set(filter(None, [self._outline.parents[turn_id], self._previous.get(turn_id)]))

    def _said(self, words: Words) -> list[Message]:
        earlier = self._earlier(words.turn_id)
        stored = [self._replies[turn_id] for turn_id in earlier & self._replies.keys()]
        return said_before(words, stored, opens=not earlier and words.turn_index == 0)

    def _is_said_again(self, words: Words) -> bool:
        """Whether a later turn shows its next state. One whose reply was stopped may be in no other."""
        followers = self._followers[words.turn_id]
        if words.next_state is None or words.next_state.role == "tool":
            return any(self._outline.parents[each] == words.turn_id for each in followers)
        return any(
            squeezed(words.next_state.text) in _persons_words(self._said(later))
            for later in filter(None, map(self._words.get, followers))
        )

    def _lessons(self, turn_id: str) -> list[Json]:
        return [
            _brief(lesson) | {"said": each.said, "effect": each.effect}
            for each in browse.lessons_said_in(self._store, turn_id)
            if (lesson := self._store.lessons.get(each.lesson_id))
        ]


def _persons_words(said: Iterable[Message]) -> str:
    return "".join(squeezed(each["content"]) for each in said if each["role"] == "user")


def _reply(reply: Message) -> Json:
    """Each call also has its arguments as text, since a browser would round a long number."""
    shown = summary_message(reply).model_dump()
    for call in shown["tool_calls"]:
        call["fields"] = [{"name": name, "text": text} for name, text in flattened(call["arguments"])]
    return shown


def _brief(lesson: Lesson) -> Json:
    return {name: getattr(lesson, name) for name in ("id", "text", "when", "state", "replaced_by")}


def _position(cursor: str) -> tuple[float, int]:
    """The time and the row number that a cursor holds."""
    if not cursor:
        return math.inf, _NEWEST
    if not (parts := re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?)_(\d{1,18})", cursor)):
        raise UserError("The cursor must be the `next` of an earlier page.")
    return float(parts[1]), int(parts[2])


def _entries(store: Store, matches: dict[str, Json | None]) -> Sequence[Json]:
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
