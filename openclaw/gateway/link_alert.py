"""Notice a client that chats while none of its feedback reaches a reply."""

import re
import time
from dataclasses import dataclass, field

from openclaw.gateway.linking import Placement
from openclaw.records import Link
from openclaw.store.replies import Mark

_IN_A_ROW = 3
_MOST_CLIENTS = 32
_REMEMBERED_S = 3600.0
_PRODUCT = re.compile(r"[\w.@/-]{1,60}", re.ASCII)

_IDENTICAL = "Its chats are too alike to tell apart. Have it send the header X-Session-Id."
_UNNAMED = (
    "Have it send the header X-Session-Id, or name its own session header under `session_headers` in a file "
    "that session.client_profiles lists."
)
_REWRITTEN = (
    "It does not send our replies back as they were. List the lines that it writes itself under "
    "`client_reply` and `client_text` in a file that session.client_profiles lists, or rate replies with "
    "POST /v1/feedback."
)


@dataclass(slots=True)
class _Streak:
    replies: set[bytes] = field(default_factory=set)
    """Those that were not found. A retry adds none."""
    advice: str = ""
    at: float = 0.0


class LinkAlert:
    """Counts, for each client, the requests in a row whose history held no reply that could be found."""

    def __init__(self) -> None:
        self._streaks: dict[str, _Streak] = {}

    def count(self, user_agent: str, held: Mark, placement: Placement) -> None:
        client = product[0] if (product := _PRODUCT.match(user_agent)) else "with no name"
        streak = self._streaks.pop(client, None) or _Streak()
        if placement.parent_id:
            return
        if len(streak.replies) < _IN_A_ROW:
            streak.replies.add(held.trail[-64:] + held.digest)
        unnamed = placement.link is Link.NEW or placement.shared_key
        ambiguous = placement.link is Link.AMBIGUOUS
        streak.advice = _IDENTICAL if ambiguous else _UNNAMED if unnamed else _REWRITTEN
        streak.at = time.monotonic()
        self._streaks = dict([*self._streaks.items(), (client, streak)][-_MOST_CLIENTS:])

    def message(self) -> str | None:
        """About the client that failed last, unless it has been quiet for long."""
        for client, streak in reversed(self._streaks.items()):
            if len(streak.replies) >= _IN_A_ROW and time.monotonic() - streak.at < _REMEMBERED_S:
                return (
                    f"The last {_IN_A_ROW} turns of the client {client} were not linked to the replies that "
                    f"they follow, so those replies get no feedback. {streak.advice}"
                )
        return None
