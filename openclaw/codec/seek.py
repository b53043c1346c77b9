"""Find strings in text that arrives in pieces."""

from collections.abc import Iterable


class Seeker:
    """Passes text on as soon as it cannot be the start of a needle, so the work is linear in the text."""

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
