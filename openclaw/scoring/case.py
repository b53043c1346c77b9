"""What a judge is shown."""

import json
from dataclasses import dataclass, replace
from typing import Self

from openclaw.records import NextState, Turn
from openclaw.redact import redact, shorten


@dataclass(frozen=True, slots=True)
class Case:
    request: str
    reply: str
    """The visible text and the tool calls, without the reasoning, which nobody reacted to."""
    next_state: NextState

    @classmethod
    def of(cls, turn: Turn, next_state: NextState) -> Self:
        calls = [
            f"{call['function']['name']}({json.dumps(call['function']['arguments'], ensure_ascii=False)})"
            for call in turn.reply.get("tool_calls", [])
        ]
        return cls(turn.request, "\n".join(filter(None, [turn.reply["content"], *calls])), next_state)

    @property
    def length(self) -> int:
        return len(self.request) + len(self.reply) + len(self.next_state.text)

    def redacted(self) -> Self:
        return replace(
            self,
            request=redact(self.request),
            reply=redact(self.reply),
            next_state=replace(self.next_state, text=redact(self.next_state.text)),
        )

    def shortened(self, limit: int) -> Self:
        """At most `limit` characters in all. The longest parts give way first."""
        lengths = sorted(map(len, (self.request, self.reply, self.next_state.text)))
        share = max((limit - sum(lengths[:whole])) // (3 - whole) for whole in range(3))
        return replace(
            self,
            request=shorten(self.request, share),
            reply=shorten(self.reply, share),
            next_state=replace(self.next_state, text=shorten(self.next_state.text, share)),
        )
