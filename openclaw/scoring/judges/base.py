"""A judge's interface: the case that it is shown, and its errors. A failure never counts as a verdict."""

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
    person_id: str = ""
    """Whose it is, which keeps it apart from others' in an engine's cache. No judge is shown it."""

    @classmethod
    def of(cls, turn: Turn, next_state: NextState, person_id: str = "") -> Self:
        calls = [
            f"{call['function']['name']}({json.dumps(call['function']['arguments'], ensure_ascii=False)})"
            for call in turn.reply.get("tool_calls", [])
        ]
        return cls(
            turn.request, "\n".join(filter(None, [turn.reply["content"], *calls])), next_state, person_id
        )

    @property
    def length(self) -> int:
        return len(self.request) + len(self.reply) + len(self.next_state.text)

    def redacted(self) -> Self:
        """A copy with keys and passwords removed."""
        return replace(
            self,
            request=redact(self.request),
            reply=redact(self.reply),
            next_state=replace(self.next_state, text=redact(self.next_state.text)),
        )

    def shortened(self, limit: int) -> Self:
        """A copy of at most `limit` characters in all. The longest parts are cut first."""
        lengths = sorted(map(len, (self.request, self.reply, self.next_state.text)))
        share = max((limit - sum(lengths[:whole])) // (3 - whole) for whole in range(3))
        return replace(
            self,
            request=shorten(self.request, share),
            reply=shorten(self.reply, share),
            next_state=replace(self.next_state, text=shorten(self.next_state.text, share)),
        )


class Judge(Protocol):
    """Gives a verdict on a case."""

    async def __call__(self, case: Case) -> Verdict:
        """Raises `JudgeError` if there is no verdict yet."""


class JudgeError(Exception):
    """This case got no verdict, though others may. The message holds no key and no conversation text."""

    def __init__(self, message: str, *, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class PromptRejected(JudgeError):
    """The judge's model refused this prompt, most likely because it is too long."""


class JudgeDown(JudgeError):
    """The judge is unavailable for every case, not only this one."""

    alert_after_s = 5.0
    """How long this may last before the user is alerted."""
    longest_pause_s = 15.0
    """The longest pause between attempts."""


class JudgeStarting(JudgeDown):
    """Our own engine has not answered yet. It may be downloading its model."""

    alert_after_s = 900.0
    longest_pause_s = 1.0


class JudgeMisconfigured(JudgeDown):
    """The key, the URL or the model is wrong. Asking again helps only once somebody has fixed it."""

    alert_after_s = 0.0
    longest_pause_s = 300.0


def backoff_s(failures: int, longest_s: float) -> float:
    """Half a second after the first failure, and twice as long after each further one."""
    return min(0.25 * 2.0 ** min(failures, 32), longest_s)
