"""Earlier replies that a request names by id, instead of sending them back.

A captured turn is read from the store, so it outlasts a restart and is gone once it is forgotten. A side turn
is never stored: the latest are held in memory, until the gateway stops or anything is forgotten.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from openclaw.gateway.request import ApiError, Reply
from openclaw.records import Json, Message
from openclaw.store import STORE_ERRORS, Store, serial

MAX_HELD_BYTES = 32 << 20
"""For all people together. Whoever holds the most makes room."""


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request's messages, and the reply that they got."""

    messages: list[Message]
    template_args: Json
    reply: Message
    stored_as: tuple[str, str] | None = None
    """Its session and its turn."""


class Recall:
    """One person's. Any thread may read it, and whatever it does not find is absent from the result."""

    def __init__(self, store: Store, everybodys: Callable[[], list["Recall"]]) -> None:
        """`everybodys` gives those with which it shares its room, itself included."""
        self._store = store
        self._everybodys = everybodys
        self._held: OrderedDict[str, tuple[int, bytes]] = OrderedDict()
        self._held_bytes = 0
        self._lock = threading.Lock()

    def hold(self, reply: Reply, forget_count: int) -> None:
        """Keep a reply that was not stored. `forget_count` is from when its request came."""
        content = serial.dumps([reply.request.messages, reply.request.template_args, reply.message])
        with self._lock:
            self._held[reply.id] = forget_count, content
            self._held_bytes += len(content)
        sharing = self._everybodys()
        excess = sum(each._held_bytes for each in sharing) - MAX_HELD_BYTES
        while excess > 0:
            excess -= max(sharing, key=lambda each: each._held_bytes)._drop_oldest()

    def exchange(self, turn_id: str) -> Exchange | None:
        with _reading():
            for stored in self._store.reader.turns([turn_id]):
                turn = stored.turn
                return Exchange(turn.messages, turn.template_args, turn.reply, (turn.session_id, turn_id))
            return self._from_memory(turn_id)

    def replies(self, turn_ids: Sequence[str]) -> dict[str, Message]:
        """It reads no stored prompt, each of which repeats the conversation before it."""
        with _reading():
            found = {words.turn_id: words.reply for words in self._store.reader.words(turn_ids)}
            held = {turn_id: self._from_memory(turn_id) for turn_id in turn_ids if turn_id not in found}
        return found | {turn_id: exchange.reply for turn_id, exchange in held.items() if exchange}

    def _drop_oldest(self) -> int:
        """Returns how many bytes that frees."""
        with self._lock:
            _, (_, oldest) = self._held.popitem(last=False)
            self._held_bytes -= len(oldest)
        return len(oldest)

    def _from_memory(self, turn_id: str) -> Exchange | None:
        with self._lock:
            held = self._held.get(turn_id)
        if held is None or held[0] != self._store.sessions.forget_count():  # it may quote what was forgotten
            return None
        return Exchange(*serial.loads(held[1]))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except STORE_ERRORS as error:
        raise ApiError(503, f"Earlier responses cannot be read ({error}).", code="store_error") from error
