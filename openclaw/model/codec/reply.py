"""Turn a stream of ids into text, reasoning and tool calls, as they arrive."""

import codecs
from collections.abc import Iterable, Sequence

from openclaw.model.codec.calls import ToolFormat
from openclaw.model.codec.deltas import Call, Delta, DeltaWriter, Reasoning, Text
from openclaw.model.codec.markup import MarkupReader, Seeker
from openclaw.model.codec.vocabulary import Vocabulary
from openclaw.records import Json, Message

__all__ = ["Call", "Delta", "Reasoning", "ReplyParser", "Text"]


class ReplyParser:
    """Reads one reply: `feed` it ids, then `finish`. How the ids are grouped changes nothing."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        stop_ids: Iterable[int],
        stop: Iterable[str],
        tools: Sequence[Json],
        tool_format: ToolFormat,
        thinking: bool,
    ) -> None:
        self.stop_string: str | None = None
        """The stop string that ended the reply. Nothing from it on is passed on."""
        self._vocabulary = vocabulary
        self._stop_ids = frozenset(stop_ids)
        self._ids: list[int] = []
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._stops = Seeker(stop)
        self._writer = DeltaWriter()
        self._markup = MarkupReader(self._writer, tools, tool_format, thinking=thinking)

    def feed(self, ids: Sequence[int]) -> list[Delta]:
        self._ids += ids
        visible = b"".join([self._vocabulary.token_bytes(id_) for id_ in ids if id_ not in self._stop_ids])
        self._read(self._utf8.decode(visible))
        return self._writer.take()

    def finish(self) -> list[Delta]:
        """Pass on whatever was held back to see what it would become."""
        self._read(self._utf8.decode(b"", final=True))
        self._markup.read(self._stops.release())
        self._markup.finish()
        self._writer.close()
        return self._writer.take()

    @property
    def message(self) -> Message:
        return self._writer.message()

    @property
    def raw(self) -> str:
        """The text of every id, with its tags, stop string and end token."""
        return self._vocabulary.decode(self._ids)

    @property
    def malformed_call(self) -> bool:
        """Whether a call could not be read, and went out as text."""
        return self._markup.malformed_call

    def _read(self, text: str) -> None:
        if self.stop_string is None:
            before, self.stop_string, _ = self._stops.push(text)
            self._markup.read(before)
