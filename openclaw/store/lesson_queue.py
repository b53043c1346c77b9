"""A person's words, from when they arrive until the scorer has drawn the lessons from them."""

from dataclasses import dataclass
from enum import StrEnum

from openclaw.records import Turn
from openclaw.store import serial
from openclaw.store.ledger import Ledger
from openclaw.store.reading import Reader
from openclaw.text.unicode import well_formed


class Said(StrEnum):
    """Where in a turn a person's words stand."""

    REQUEST = "request"
    NEXT_STATE = "next_state"
    FEEDBACK = "feedback"
    """The text of `/v1/feedback`."""
    WITH_APPROVAL = "with_approval"
    """The same, beside a positive score."""


@dataclass(frozen=True)
class Saying:
    """Something that a person said, and the exchange that it follows. A first message follows none."""

    job: int
    turn_id: str
    where: Said
    words: str
    request: str = ""
    reply: str = ""

    @property
    def digest(self) -> bytes:
        """The same when a client sends this part of the conversation again."""
        return serial.digest([self.words.split(), self.reply.split()])

    @property
    def is_echo(self) -> bool:
        """The message only repeats a part of the reply, which may itself repeat a note."""
        in_chat = self.where in (Said.REQUEST, Said.NEXT_STATE)
        return in_chat and " ".join(self.words.split()) in " ".join(self.reply.split())


class LessonQueue:
    """Words are queued in the transaction that stores them, and leave in the one that stores the result."""

    def __init__(self, ledger: Ledger, reader: Reader) -> None:
        self._ledger = ledger
        self._reader = reader

    def put(self, turn_id: str, where: Said, words: str) -> None:
        if words.strip():
            query = "INSERT INTO lesson_queue (turn_id, said, words) VALUES (?, ?, ?)"
            self._ledger.execute(query, turn_id, where, well_formed(words))

    def put_request(self, turn: Turn) -> None:
        """Queue what a turn asks, unless that has had a reply before, as in an agent's run of tool calls.

        A request for structured output is left out too: its words are usually a program's template.
        """
        since = [] if turn.request_index is None else turn.messages[turn.request_index :]
        if since and not turn.structured and all(message["role"] != "assistant" for message in since):
            self.put(turn.turn_id, Said.REQUEST, turn.request)

    def waiting(self) -> int:
        return int(self._ledger.value("SELECT count(*) FROM lesson_queue"))

    def next(self) -> Saying | None:
        """The words that have waited longest. They stay queued until they are `finish`ed."""
        query = (
            "SELECT lesson_queue.seq, turn_id, said, words, parent_id FROM lesson_queue"
            " CROSS JOIN turns USING (turn_id) WHERE turn_id NOT IN pending_deletion ORDER BY 1 LIMIT 1"
        )
        while row := self._ledger.execute(query).fetchone():
            job, turn_id, where, words, parent_id = row
            if where == Said.REQUEST:
                exchange = self._before_request(turn_id, parent_id, words)
            else:
                own = next(self._reader.words([turn_id]), None)
                exchange = (own.request, own.reply["content"]) if own else ("", "")
            if exchange is not None:
                return Saying(job, turn_id, Said(where), words, *exchange)
            self.finish(job)
        return None

    def finish(self, job: int) -> bool:
        """False if the words were withdrawn or forgotten meanwhile, so that nothing may come of them."""
        query = "DELETE FROM lesson_queue WHERE seq = ? AND turn_id NOT IN pending_deletion"
        return bool(self._ledger.execute(query, job).rowcount)

    def cancel(self, turn_id: str, where: Said) -> None:
        self._ledger.execute("DELETE FROM lesson_queue WHERE turn_id = ? AND said = ?", turn_id, where)

    def clear(self) -> None:
        """For a method that draws no lessons."""
        if self.waiting():
            self._ledger.execute("DELETE FROM lesson_queue")

    def _before_request(self, turn_id: str, parent_id: str | None, words: str) -> tuple[str, str] | None:
        """The request and the reply that it follows, or None if it is drawn as that reply's next state."""
        if parent := next(self._reader.words([parent_id] if parent_id else []), None):
            said = parent.next_state
            if said and said.role == "user" and words in said.text:
                return None
            return parent.request, parent.reply["content"]
        last = {"user": "", "assistant": ""}
        for stored in self._reader.turns([turn_id]):
            last |= {
                each["role"]: each["content"] for each in stored.turn.messages[: stored.turn.request_index]
            }
        return (last["user"], last["assistant"]) if last["assistant"] else ("", "")
