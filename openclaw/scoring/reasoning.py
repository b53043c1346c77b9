"""The reasoning judge: a capable model thinks about the turn several times, and the answers vote."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from openclaw.config.judge import JudgeConfig
from openclaw.records import Verdict
from openclaw.scoring.case import Case
from openclaw.scoring.judge import JudgeError, PromptRejected
from openclaw.scoring.questions import HINT, REWARD, pose, read_hint, read_vote

_SHORTEST_CASE = 400
"""Characters below which a rejection cannot be blamed on the length."""


class Writer(Protocol):
    async def answers(self, question: str, count: int) -> list[str]:
        """`count` samples, without any reasoning that was set apart. One that was cut short is empty."""


class ReasoningJudge:
    def __init__(self, writer: Writer, config: JudgeConfig, *, hints: bool) -> None:
        self._writer = writer
        self._config = config
        self._wants_hints = hints

    async def __call__(self, case: Case) -> Verdict:
        """Both questions or neither: a verdict without the hints that it should have would teach less."""
        votes = await self._votes(case)
        is_praise = sum(votes) > 0  # asked for advice on a good reply, a model will find some
        hints = await self._hints(case) if self._wants_hints and not is_praise else ()
        return Verdict(float(plurality(votes)), votes, hints)

    async def _votes(self, case: Case) -> tuple[int, ...]:
        votes = [read_vote(answer, case) for answer in await self._ask(REWARD, case)]
        if readable := tuple(vote for vote in votes if vote is not None):
            return readable
        raise _unreadable("verdict")

    async def _hints(self, case: Case) -> tuple[str, ...]:
        hints = [read_hint(answer, case) for answer in await self._ask(HINT, case)]
        if all(hint is None for hint in hints):
            raise _unreadable("answer about a hint")
        return tuple(dict.fromkeys(filter(None, hints)))

    async def _ask(self, question: str, case: Case) -> list[str]:
        """An external judge's window is unknown, so a prompt that it rejects is halved until it fits."""
        shown = case.shortened(self._config.max_chars)
        while True:
            try:
                return await self._writer.answers(pose(question, shown), self._config.votes)
            except PromptRejected:
                if shown.length <= _SHORTEST_CASE:
                    raise
                shown = case.shortened(shown.length // 2)


def plurality(votes: Sequence[int]) -> int:
    """The commonest vote, or 0 on a tie."""
    (winner, most), *others = Counter(votes).most_common(2)
    return 0 if others and others[0][1] == most else winner


def _unreadable(what: str) -> JudgeError:
    return JudgeError(
        f"The judge gave no readable {what}: it was empty, cut short or in another form. "
        "If that goes on, raise judge.max_tokens or choose a stronger judge."
    )
