"""What a conversation is called wherever it is listed."""

from collections.abc import Iterable

from openclaw.store import Store, browse

_LONGEST = 120


def titles(store: Store, session_ids: Iterable[str]) -> dict[str, str]:
    """The start of each session's first request, or nothing if that cannot be read."""
    first = {session_id: browse.first_turn(store, session_id) or "" for session_id in session_ids}
    found = {each.turn_id: _start(each.request) for each in store.reader.words(list(first.values()))}
    return {session_id: found.get(turn_id, "") for session_id, turn_id in first.items()}


def _start(text: str) -> str:
    line = " ".join(text[: 4 * _LONGEST].split())
    return line if len(line) <= _LONGEST else line[:_LONGEST] + "…"
