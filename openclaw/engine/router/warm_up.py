"""Have a new version read the conversations in progress before it serves.

Cached keys and values belong to one version. Without this, an agent would wait after every update for its
whole prompt to be read again.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

SHORTEST = 1024
"""Tokens. A shorter conversation is soon read."""
ACTIVE_S = 600.0
"""For how long after its last reply a conversation counts as in progress."""
MOST_TOKENS = 24_000
"""Of one person's conversations in all, or they would evict each other. The latest is always read."""
LONGEST_S = 300.0
"""Then the version serves all the same. What it has read stays cached."""
_KEPT = 32
_ROUNDS = 3
"""An agent goes on meanwhile, so what it has added is read too, this many times at most."""

Read = Callable[[str, Sequence[int]], Awaitable[None]]
"""Has the new version read a session's ids."""


@dataclass(frozen=True, eq=False)
class _Conversation:
    ids: Callable[[], Sequence[int]]
    """With no notes, which the new version may no longer need. It blocks."""
    tokens: int
    forget_count: int
    """The person's, before the request. Once they have forgotten anything, it may be this."""
    at: float


class ActiveConversations:
    """The last prompt and reply of each, by person and session. They are in memory only."""

    def __init__(self) -> None:
        self._latest: OrderedDict[tuple[str, str], _Conversation] = OrderedDict()

    def remember(
        self, person_id: str, session: str, ids: Callable[[], Sequence[int]], tokens: int, forget_count: int
    ) -> None:
        if tokens >= SHORTEST:
            self._latest[person_id, session] = _Conversation(ids, tokens, forget_count, time.monotonic())
            self._latest.move_to_end((person_id, session))
        self._expire()

    async def warm_up(self, person_id: str, forget_count: int, read: Read) -> None:
        done: set[_Conversation] = set()
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_S):
                for _ in range(_ROUNDS):
                    for session, conversation in self._worth_reading(person_id, forget_count):
                        if conversation not in done:
                            done.add(conversation)
                            await read(session, await asyncio.to_thread(conversation.ids))

    def _worth_reading(self, person_id: str, forget_count: int) -> list[tuple[str, _Conversation]]:
        """The latest last, so that a full cache keeps it."""
        self._expire()
        found: list[tuple[str, _Conversation]] = []
        room = MOST_TOKENS
        for (person, session), each in reversed(self._latest.items()):
            is_theirs = person == person_id and each.forget_count == forget_count
            if is_theirs and (not found or each.tokens <= room):
                found.append((session, each))
                room -= each.tokens
        return found[::-1]

    def _expire(self) -> None:
        since = time.monotonic() - ACTIVE_S
        while self._latest and (len(self._latest) > _KEPT or next(iter(self._latest.values())).at <= since):
            self._latest.popitem(last=False)
