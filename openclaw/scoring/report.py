"""Put a judge to labelled cases, and say how it did."""

import asyncio
from collections.abc import Callable, Sequence

from openclaw.errors import UserError
from openclaw.records import Json, Verdict
from openclaw.scoring.case_file import LabelledCase
from openclaw.scoring.judge import Judge, JudgeError, JudgeMisconfigured, JudgeStarting, backoff_s

_ATTEMPTS = 4
_LONGEST_PAUSE_S = 120.0


async def judge_cases(
    judge: Judge, cases: Sequence[LabelledCase], concurrency: int, check: Callable[[], None]
) -> list[Verdict]:
    """One verdict for each case, or a `UserError`. `check` raises one if our engine will never start."""
    room = asyncio.Semaphore(concurrency)

    async def in_turn(labelled: LabelledCase) -> Verdict:
        async with room:
            return await _with_retries(judge, labelled, check)

    first = await in_turn(cases[0])  # alone, so that a wrong key costs one request
    try:
        async with asyncio.TaskGroup() as group:
            rest = [group.create_task(in_turn(labelled)) for labelled in cases[1:]]
    except* UserError as errors:
        raise errors.exceptions[0] from None
    return [first, *(task.result() for task in rest)]


async def _with_retries(judge: Judge, labelled: LabelledCase, check: Callable[[], None]) -> Verdict:
    failures = 0
    while True:
        try:
            return await judge(labelled.case)
        except JudgeMisconfigured as error:
            raise UserError(str(error)) from error
        except JudgeStarting as error:
            check()
            await asyncio.sleep(error.longest_pause_s)
        except JudgeError as error:
            failures += 1
            pause_s = max(error.retry_after_s, backoff_s(failures, _LONGEST_PAUSE_S))
            if failures == _ATTEMPTS or pause_s > _LONGEST_PAUSE_S:
                raise UserError(f"No verdict on the case at line {labelled.line}. {error}") from error
            await asyncio.sleep(pause_s)


def report(cases: Sequence[LabelledCase], verdicts: Sequence[Verdict]) -> Json:
    """A rate is None where no case counts towards it."""
    rewards = [int(verdict.reward) for verdict in verdicts]
    labelled = [(c.label, reward) for c, reward in zip(cases, rewards, strict=True) if c.label is not None]
    signed = [label * reward for label, reward in labelled if label]
    neutral = [reward for label, reward in labelled if not label]
    return {
        "cases": len(cases),
        "labelled": len(labelled),
        "accuracy": _share(sum(label == reward for label, reward in labelled), len(labelled)),
        "signed": {
            "cases": len(signed),
            "right": _share(signed.count(1), len(signed)),
            "wrong_sign": _share(signed.count(-1), len(signed)),
            "abstained": _share(signed.count(0), len(signed)),
        },
        "neutral": {"cases": len(neutral), "right": _share(neutral.count(0), len(neutral))},
        "rewards": rewards,
        "misses": [
            {"line": c.line, "label": c.label, "reward": reward, "next_state": c.case.next_state.text}
            for c, reward in zip(cases, rewards, strict=True)
            if c.label not in (None, reward)
        ],
    }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
