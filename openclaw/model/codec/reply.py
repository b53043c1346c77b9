"""Parse a stream of generated ids into text, reasoning and tool calls, as they arrive.

`ReplyParser` decodes the ids and cuts the text at a stop string. `MarkupReader` follows the tags in that
text, and `DeltaWriter` collects the resulting deltas.
"""

import codecs
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from openclaw.model.codec import calls
from openclaw.model.codec.reasoning import ReasoningTags
from openclaw.model.codec.vocabulary import Vocabulary
from openclaw.records import Json, Message, ToolCall

CALL, CALL_END = "<tool_call>", "</tool_call>"
PYTHON_TAG = "<|python_tag|>"

_CALL_OPENERS = {"json": [CALL], "xml": [CALL], "llama": [PYTHON_TAG], "none": []}
_LLAMA_SEPARATOR = re.compile(rf"(?:\s*(?:[;,]|{re.escape(PYTHON_TAG)}))*\s*")

_State = Callable[[str], str]


@dataclass(frozen=True, slots=True)
class Text:
    """A piece of the answer."""

    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    """A piece of the reasoning that opens a reply."""

    text: str


@dataclass(frozen=True, slots=True)
class Call:
    """One complete tool call."""

    call: ToolCall


Delta = Text | Reasoning | Call


class ReplyParser:
    """Parses one reply: `feed` it ids, then `finish`. How the ids are grouped does not change the result."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        stop_ids: Iterable[int],
        stop: Iterable[str],
        tools: Sequence[Json],
        tool_format: calls.ToolFormat,
        tags: ReasoningTags,
        thinking: bool,
    ) -> None:
        self.stop_string: str | None = None
        """The stop string that ended the reply. It and all that follows are dropped."""
        self._vocabulary = vocabulary
        self._stop_ids = frozenset(stop_ids)
        self._ids: list[int] = []
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._stops = StringMatcher(stop)
        self._writer = DeltaWriter()
        self._markup = MarkupReader(self._writer, tools, tool_format, tags, thinking=thinking)

    def feed(self, ids: Sequence[int]) -> list[Delta]:
        """Take the next ids, and return the deltas that they complete."""
        self._ids += ids
        visible = b"".join([self._vocabulary.token_bytes(id_) for id_ in ids if id_ not in self._stop_ids])
        self._read(self._utf8.decode(visible))
        return self._writer.take()

    def finish(self) -> list[Delta]:
        """End the reply, and return what was held back as the possible start of a tag or stop string."""
        self._read(self._utf8.decode(b"", final=True))
        self._markup.read(self._stops.release())
        self._markup.finish()
        self._writer.close()
        return self._writer.take()

    @property
    def message(self) -> Message:
        """The reply so far, as an assistant message."""
        return self._writer.message()

    @property
    def raw(self) -> str:
        """The text of every id, with its tags, stop string and end token."""
        return self._vocabulary.decode(self._ids)

    @property
    def malformed_call(self) -> bool:
        """Whether a tool call could not be parsed, and was passed on as text."""
        return self._markup.malformed_call

    def _read(self, text: str) -> None:
        if self.stop_string is None:
            before, self.stop_string, _ = self._stops.push(text)
            self._markup.read(before)


class DeltaWriter:
    """Collects the deltas. Whitespace is held back until it is clear that it does not just pad a tag."""

    def __init__(self) -> None:
        self._deltas: list[Delta] = []
        self._taken = 0
        self._blank: list[str] = []
        self._has_text = False
        self._after_tag = False

    def reasoning(self, piece: str) -> None:
        blank, words = self._hold_blank(piece)
        if words:
            self._deltas.append(Reasoning(blank + words if self._deltas else words))

    def text(self, piece: str) -> None:
        blank, words = self._hold_blank(piece)
        if not words:
            return
        if self._after_tag and not self._has_text:
            # The answer starts here. Keep only the indentation of its first line.
            blank = blank.rpartition("\n")[2] if "\n" in blank else ""
        self._deltas.append(Text(blank + words))
        self._has_text, self._after_tag = True, False

    def call(self, call: ToolCall) -> None:
        self._deltas.append(Call(call))
        self._after_tag = True

    def end_reasoning(self) -> None:
        self._blank.clear()
        self._after_tag = True

    def close(self) -> None:
        if not self._after_tag and (blank := "".join(self._blank)):
            self._deltas.append(Text(blank))
        self._blank.clear()

    def take(self) -> list[Delta]:
        """The deltas written since the last call."""
        fresh, self._taken = self._deltas[self._taken :], len(self._deltas)
        return fresh

    def message(self) -> Message:
        text = "".join(delta.text for delta in self._deltas if isinstance(delta, Text))
        message: Message = {"role": "assistant", "content": text}
        if reasoning := "".join(delta.text for delta in self._deltas if isinstance(delta, Reasoning)):
            message["reasoning_content"] = reasoning
        if tool_calls := [delta.call for delta in self._deltas if isinstance(delta, Call)]:
            message["tool_calls"] = tool_calls
        return message

    def _hold_blank(self, piece: str) -> tuple[str, str]:
        """Return the whitespace before `piece`, and its stripped text. Trailing whitespace is held back."""
        words = piece.strip()
        before, _, after = piece.partition(words) if words else (piece, "", "")
        self._blank.append(before)
        if not words:
            return "", ""
        blank, self._blank = "".join(self._blank), [after]
        return blank, words


class StringMatcher:
    """Finds strings in text that arrives in pieces. It holds back only what may be the start of one."""

    def __init__(self, needles: Iterable[str]) -> None:
        self._needles = [needle for needle in needles if needle]
        self._initials = {needle[0] for needle in self._needles}
        self._longest = max(map(len, self._needles), default=0)
        self._held = ""

    def push(self, piece: str) -> tuple[str, str | None, str]:
        """Like `str.partition`: the text before the needle that ends first, that needle, and the rest."""
        text, self._held = self._held + piece, ""
        if self._initials.isdisjoint(text):
            return text, None, ""
        found = [(at + len(needle), at) for needle in self._needles if (at := text.find(needle)) >= 0]
        if found:
            end, start = min(found)
            return text[:start], text[start:end], text[end:]
        for start in range(max(0, len(text) - self._longest), len(text)):
            if text[start] in self._initials and any(n.startswith(text[start:]) for n in self._needles):
                self._held = text[start:]
                return text[:start], None, ""
        return text, None, ""

    def release(self) -> str:
        """What was held back, once the text has ended."""
        held, self._held = self._held, ""
        return held


class MarkupReader:
    """A state machine over a reply's tags: any reasoning, then text and tool calls.

    Each state is a method that consumes a piece of text, and returns the part that is left for the next
    state.
    """

    def __init__(
        self,
        writer: DeltaWriter,
        tools: Sequence[Json],
        tool_format: calls.ToolFormat,
        tags: ReasoningTags,
        *,
        thinking: bool,
    ) -> None:
        self.malformed_call = False
        self._writer = writer
        self._tools = tools
        self._format = tool_format
        self._tags = tags
        self._thinking = thinking
        self._head = ""
        self._call: list[str] = []
        self._scanned = 0
        self._in_value = False
        self._enter(self._start)

    def read(self, text: str) -> None:
        while text:
            text = self._state(text)

    def finish(self) -> None:
        if self._state == self._start:
            self.read(self._leave_start())
        rest = self._matcher.release()
        if self._state == self._reasoning:
            self._writer.reasoning(rest)
            self._writer.end_reasoning()
        elif self._state == self._tagged_call:
            self._write_malformed_call("".join(self._call) + rest)
        elif self._state == self._llama_calls:
            self._end_llama_calls("".join(self._call))
        else:
            self._writer.text(rest)
        self._enter(self._text)

    def _enter(self, state: _State, needles: Sequence[str] = ()) -> None:
        self._state: _State = state
        self._matcher = StringMatcher(needles)

    def _start(self, text: str) -> str:
        """Look for the tag that opens reasoning. Later in the reply, that tag is ordinary text."""
        if not self._head:
            text = self._pass_blank(text)
        self._head += text
        opening, answer = self._tags.opening, self._tags.answer
        if self._head.startswith(opening):
            self._thinking, self._head = True, self._head.removeprefix(opening)
        elif answer and self._head.startswith(answer):
            self._head = self._head.removeprefix(answer)
        elif opening.startswith(self._head) or answer.startswith(self._head):
            return ""
        return self._leave_start()

    def _leave_start(self) -> str:
        if self._thinking:
            self._enter(self._reasoning, [self._tags.closing])
        else:
            self._enter(self._answer)
        return self._head

    def _reasoning(self, text: str) -> str:
        before, tag, after = self._matcher.push(text)
        self._writer.reasoning(before)
        if tag:
            self._writer.end_reasoning()
            self._enter(self._answer)
        return after

    def _answer(self, text: str) -> str:
        """An answer that opens with a brace may be one of Llama's calls, which need no tag."""
        text = self._pass_blank(text)
        if self._format == "llama" and text.startswith("{"):
            self._enter(self._llama_calls)
        elif text:
            self._enter(self._text, _CALL_OPENERS[self._format])
        return text

    def _text(self, text: str) -> str:
        before, tag, after = self._matcher.push(text)
        self._writer.text(before)
        if tag:
            self._open_call(tag)
        return after

    def _open_call(self, tag: str) -> None:
        self._call, self._scanned, self._in_value = [tag], 0, False
        if tag == PYTHON_TAG:
            self._enter(self._llama_calls)
        else:
            self._enter(self._tagged_call, [CALL, CALL_END])

    def _tagged_call(self, text: str) -> str:
        before, tag, after = self._matcher.push(text)
        self._call.append(before)
        if not tag:
            return ""
        stretch, self._scanned = "".join(self._call[self._scanned :]), len(self._call)
        self._in_value = calls.ends_in_value(self._format, stretch, self._in_value)
        if self._in_value:
            self._call.append(tag)
        elif tag == CALL:
            self._write_malformed_call("".join(self._call))
            self._open_call(tag)
        else:
            self._end_tagged_call("".join(self._call[1:]))
            self._enter(self._text, [CALL])
        return after

    def _end_tagged_call(self, body: str) -> None:
        try:
            xml = self._format == "xml"
            self._writer.call(calls.read_xml_call(body, self._tools) if xml else calls.read_json_call(body))
        except ValueError:
            self._write_malformed_call(CALL + body + CALL_END)

    def _llama_calls(self, text: str) -> str:
        """Buffer the rest of the reply, since Llama's calls have no closing tag."""
        self._call.append(text)
        return ""

    def _end_llama_calls(self, text: str) -> None:
        end = 0
        while True:
            separator = _LLAMA_SEPARATOR.match(text, end)
            assert separator, "the pattern matches the empty string"
            try:
                call, end = calls.read_llama_call(text, separator.end(), self._tools)
            except ValueError:
                break
            self._writer.call(call)
        rest = text[end:]
        if PYTHON_TAG in rest or calls.resembles_call(rest, self._tools):
            self._write_malformed_call(rest)
        elif rest.strip(";, \n"):
            self._writer.text(rest)

    def _write_malformed_call(self, text: str) -> None:
        self.malformed_call = True
        self._writer.text(text)

    def _pass_blank(self, text: str) -> str:
        words = text.lstrip()
        self._writer.text(text.removesuffix(words))
        return words
