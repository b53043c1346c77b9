"""What every format is read into, and what is left out on the way."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from openclaw.records import Json

_PLACES_NAMED = 5


class Skip(Enum):
    """Why something was left out, worded to stand before a count."""

    UNKNOWN_FILE = "files that are no chat log of a known kind"
    DATA_FILE = "files of plain messages beside a client's logs, which you can import by themselves"
    BROKEN_FILE = "files that could not be read to their end"
    BROKEN_RECORD = "lines or entries that could not be read"
    UNKNOWN_ROLE = "messages whose role is neither user, assistant, tool nor system"
    TOOL = "results of tools"
    HIDDEN = "hidden messages"
    CLIENT = "messages that the client wrote: reminders, commands and context"
    SUMMARY = "summaries of a compacted history"
    SUBAGENT = "prompts that a model wrote for another"
    BACKGROUND = "heartbeats, scheduled jobs and other background calls"
    SOMEBODY_ELSE = "messages that may be somebody else's"
    ABANDONED = "messages that you edited or went back on"
    NO_TEXT = "messages without text"
    OLD_INSTRUCTIONS = "earlier versions of your custom instructions"
    SECRET = "messages that hold a key or a password"
    PASSING = "wishes with an end, such as a day or that one chat"
    UNSURE = "wishes that you said once, perhaps about that reply alone"
    OUTDATED = "wishes that you later took back or said the opposite of"
    DROPPED = "lessons that you have dropped"
    NO_ROOM = "less repeated lessons, beyond the limit of suggestions"


class Skipped:
    """Counts what is left out, and names the first few places."""

    def __init__(self) -> None:
        self._counts: Counter[Skip] = Counter()
        self._places: dict[Skip, list[str]] = defaultdict(list)

    def add(self, reason: Skip, place: str | None = None) -> None:
        self._counts[reason] += 1
        named = self._places[reason]
        if place and place not in named and len(named) < _PLACES_NAMED:
            named.append(place)

    def document(self) -> list[Json]:
        return [
            {"reason": each.name.lower(), "what": each.value, "count": count, "where": self._places[each]}
            for each in Skip
            if (count := self._counts[each])
        ]


@dataclass(frozen=True, slots=True)
class Message:
    """A reply, or a message in the user's role, which may still hold a client's text."""

    role: Literal["user", "assistant"]
    text: str = ""
    at: float | None = None
    """Seconds since 1970."""
    identity: str | None = None
    """The same in every copy, as in a later export or a forked session. Unset, its place stands for it."""
    skip: Skip | None = None


def left_out(reason: Skip) -> Message:
    return Message("user", skip=reason)


@dataclass(frozen=True, slots=True)
class Conversation:
    """One chat, along the branch that the person went on with."""

    id: str
    """Empty if the log names none."""
    messages: Sequence[Message]
    title: str = ""
    at: float | None = None
    """The date of the messages that have none."""
    skip: Skip | None = None
    """Why none of its messages counts."""
    instructions: Sequence[str] = ()
    """The custom instructions that were in force."""
    account: str = ""
