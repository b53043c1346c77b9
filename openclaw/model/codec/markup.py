"""Follow the tags in a reply: an opening `<think>` block, then text and tool calls."""

import re
from collections.abc import Callable, Iterable, Sequence

from openclaw.model.codec import calls
from openclaw.model.codec.deltas import DeltaWriter
from openclaw.records import Json

THINK, THINK_END = "<think>", "</think>"
CALL, CALL_END = "<tool_call>", "</tool_call>"
PYTHON_TAG = "<|python_tag|>"

_CALL_OPENERS = {"json": [CALL], "xml": [CALL], "llama": [PYTHON_TAG], "none": []}
_LLAMA_SEPARATOR = re.compile(rf"(?:\s*(?:[;,]|{re.escape(PYTHON_TAG)}))*\s*")

_State = Callable[[str], str]


class Seeker:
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
    """A state machine. Each state takes a piece of text, and returns the part that belongs to the next."""

    def __init__(
        self, writer: DeltaWriter, tools: Sequence[Json], tool_format: calls.ToolFormat, *, thinking: bool
    ) -> None:
        self.malformed_call = False
        self._writer = writer
        self._tools = tools
        self._format = tool_format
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
        rest = self._seeker.release()
        if self._state == self._reasoning:
            self._writer.reasoning(rest)
            self._writer.end_reasoning()
        elif self._state == self._tagged_call:
            self._give_up("".join(self._call) + rest)
        elif self._state == self._llama_calls:
            self._end_llama_calls("".join(self._call))
        else:
            self._writer.text(rest)
        self._enter(self._text)

    def _enter(self, state: _State, needles: Sequence[str] = ()) -> None:
        self._state: _State = state
        self._seeker = Seeker(needles)

    def _start(self, text: str) -> str:
        """Reasoning comes first or not at all, so a reply may speak of `<think>` later on."""
        if not self._head:
            text = self._pass_blank(text)
        self._head += text
        if self._head.startswith(THINK):
            self._thinking, self._head = True, self._head.removeprefix(THINK)
        elif THINK.startswith(self._head):
            return ""
        return self._leave_start()

    def _leave_start(self) -> str:
        if self._thinking:
            self._enter(self._reasoning, [THINK_END])
        else:
            self._enter(self._answer)
        return self._head

    def _reasoning(self, text: str) -> str:
        before, tag, after = self._seeker.push(text)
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
        before, tag, after = self._seeker.push(text)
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
        before, tag, after = self._seeker.push(text)
        self._call.append(before)
        if not tag:
            return ""
        stretch, self._scanned = "".join(self._call[self._scanned :]), len(self._call)
        self._in_value = calls.ends_in_value(self._format, stretch, self._in_value)
        if self._in_value:
            self._call.append(tag)
        elif tag == CALL:
            self._give_up("".join(self._call))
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
            self._give_up(CALL + body + CALL_END)

    def _llama_calls(self, text: str) -> str:
        """Nothing closes them but the end of the reply."""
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
            self._give_up(rest)
        elif rest.strip(";, \n"):
            self._writer.text(rest)

    def _give_up(self, text: str) -> None:
        self.malformed_call = True
        self._writer.text(text)

    def _pass_blank(self, text: str) -> str:
        words = text.lstrip()
        self._writer.text(text.removesuffix(words))
        return words
