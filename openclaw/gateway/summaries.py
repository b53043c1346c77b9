"""Find the session of a chat that names none, once a summary has replaced its history.

The client had us write that summary, in a side turn whose request quoted the chat.
"""

from collections import deque
from collections.abc import Sequence

from openclaw.gateway.linking import DISTINCTIVE_CHARACTERS, NamedSession
from openclaw.gateway.transcript import without_space
from openclaw.records import Link, Message
from openclaw.store import Store

_MOST_HELD = 16
_MOST_CHARACTERS = 2**18
"""Of a request's end."""
_MOST_COMPARED = 32
"""How many of the latest turns are looked for in it."""


class Summaries:
    """The latest side turns, in memory, since any of their replies may come back as a summary."""

    def __init__(self) -> None:
        self._held: deque[tuple[str, str]] = deque(maxlen=_MOST_HELD)

    def hold(self, messages: Sequence[Message], reply: str) -> None:
        if reply.strip():
            quoted = "".join([message["content"][-_MOST_CHARACTERS:] for message in messages[-4:]])
            self._held.append((reply.strip(), quoted[-_MOST_CHARACTERS:]))

    def session_of(self, store: Store, summary: str) -> NamedSession | None:
        """The one session of which a question and its reply were quoted to get this summary."""
        quoted = [without_space(text) for reply, text in self._held.copy() if _is_in(reply, summary)]
        latest = store.sessions.replies.latest(_MOST_COMPARED) if quoted else {}
        sessions = set()
        for words in store.reader.words(list(latest)):
            exchange = without_space(words.request), without_space(words.reply["content"])
            if all(exchange) and any(all(part in text for part in exchange) for text in quoted):
                sessions.add(latest[words.turn_id])
        if len(sessions) != 1:
            return None
        session_id = sessions.pop()
        return NamedSession(session_id, Link.HISTORY, session_id)


def _is_in(reply: str, summary: str) -> bool:
    """A short reply, such as a title, may be there by chance, unless it has its lines to itself."""
    return reply in summary if len(reply) >= DISTINCTIVE_CHARACTERS else f"\n{reply}\n" in f"\n{summary}\n"
