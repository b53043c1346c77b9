"""What a judge is: the case that it is shown, and the ways in which it fails. No failure is a verdict."""

import json
from dataclasses import dataclass, replace
from typing import Protocol, Self

from openclaw.records import NextState, Turn, Verdict
from openclaw.text.secrets import redact, shorten


@dataclass(frozen=True, slots=True)
class Case:
    """A request, the reply to it, and what the person or a tool said next."""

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


class Judge(Protocol):
    async def __call__(self, case: Case) -> Verdict:
        """Raises `JudgeError` if there is no verdict yet."""


class JudgeError(Exception):
    """This case got no verdict, though others may. The message holds no key and no conversation text."""

    def __init__(self, message: str, *, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class PromptRejected(JudgeError):
    """The judge will not read this prompt, most likely because it is too long."""


class JudgeDown(JudgeError):
    """No case would get a verdict now."""

    patience_s = 5.0
    """How long this may go on before the user is told."""
    longest_pause_s = 15.0
    """Where the backoff levels off."""


class JudgeStarting(JudgeDown):
    """Our own engine has not answered yet. It may be downloading its model."""

    patience_s = 900.0
    longest_pause_s = 1.0


class JudgeMisconfigured(JudgeDown):
    """The key, the URL or the model is wrong. Asking again helps only once somebody has fixed it."""

    patience_s = 0.0
    longest_pause_s = 300.0


def backoff_s(failures: int, longest_s: float) -> float:
    """Half a second after the first failure, and twice as long after each further one."""
    return min(0.25 * 2.0 ** min(failures, 32), longest_s)
