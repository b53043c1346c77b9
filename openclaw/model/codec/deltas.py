"""The parts of a reply, and the whitespace between them."""

from dataclasses import dataclass

from openclaw.records import Message, ToolCall


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str


@dataclass(frozen=True, slots=True)
class Call:
    call: ToolCall


Delta = Text | Reasoning | Call


class DeltaWriter:
    """Holds whitespace back until it is known whether that is part of the text or only pads a tag."""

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
        """What was written since the last time."""
        fresh, self._taken = self._deltas[self._taken :], len(self._deltas)
        return fresh

    def message(self) -> Message:
        text = "".join(delta.text for delta in self._deltas if isinstance(delta, Text))
        message: Message = {"role": "assistant", "content": text}
        if reasoning := "".join(delta.text for delta in self._deltas if isinstance(delta, Reasoning)):
            message["reasoning_content"] = reasoning
        if calls := [delta.call for delta in self._deltas if isinstance(delta, Call)]:
            message["tool_calls"] = calls
        return message

    def _hold_blank(self, piece: str) -> tuple[str, str]:
        """The words in `piece` and all the whitespace before them. The whitespace after them waits."""
        words = piece.strip()
        before, _, after = piece.partition(words) if words else (piece, "", "")
        self._blank.append(before)
        if not words:
            return "", ""
        blank, self._blank = "".join(self._blank), [after]
        return blank, words
