"""What a judge is, and the ways in which it fails. No failure is ever a verdict."""

from typing import Protocol

from openclaw.records import Verdict
from openclaw.scoring.case import Case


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
