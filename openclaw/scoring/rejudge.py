"""The job that judges a replay's turns again. Its argument is the `data_dir` of the judge's engine.

The new verdicts go to the replay's work folder, one by one, and never to a shard.
"""

import asyncio
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.records import Json, JudgedTurn, Source, Verdict
from openclaw.runtime.stage_process import run_job
from openclaw.scoring.judges.base import Case, Judge, JudgeDown, JudgeError, JudgeMisconfigured, backoff_s
from openclaw.scoring.judges.factory import open_judge
from openclaw.store.replay_work import ReplayWork, engines_store, replayed_store
from openclaw.store.scan import Scan

log = logging.getLogger(__name__)

_TURNS_AT_ONCE = 32
_ATTEMPTS = 4
"""Failures on one turn, after which it is left out."""
_ATTEMPTS_WHILE_DOWN = 10
_LONGEST_PAUSE_S = 120.0


async def rejudge(config: Config, progress: Callable[[Json], None], engines: Path | None = None) -> Json:
    """Judge again each planned turn whose verdict came from a judge. Returns how many have a new one."""
    store, work = replayed_store(config), ReplayWork(config)
    with work.in_use():
        scan = Scan(store, config.replay.shards, withdrawn=config.replay.include_withdrawn)
        judged = work.judged()
        by_a_judge = pl.col("verdict_source") == Source.JUDGE.value
        turns = scan.turns().filter(by_a_judge, pl.col("turn_id").is_in(work.plan().turn_ids))
        turn_ids = turns.sort("file", maintain_order=True).select("turn_id").collect()["turn_id"].to_list()
        waiting = [turn_id for turn_id in turn_ids if turn_id not in judged]
        cases, done = _cases(scan, waiting, store.person_id), len(turn_ids) - len(waiting)

        async def judge_remaining(judge: Judge) -> None:
            nonlocal done
            for turn_id, case in cases:
                work.require()
                if case and (verdict := await _verdict(judge, turn_id, case)):
                    work.record(turn_id, verdict)
                done += 1
                progress({"stage": "judging", "done": done, "total": len(turn_ids), "unit": "turns"})

        hints = config.train.traits.uses_hints
        async with open_judge(config, engines_store(store, engines), hints=hints) as judge:
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(config.judge.concurrency):
                        group.create_task(judge_remaining(judge))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
        return {"judged": len(work.judged())}


def _cases(scan: Scan, turn_ids: list[str], person_id: str) -> Iterator[tuple[str, Case | None]]:
    """Load the turns a few at a time. The case is None for one that should no longer be judged."""
    for start in range(0, len(turn_ids), _TURNS_AT_ONCE):
        some = turn_ids[start : start + _TURNS_AT_ONCE]
        loaded = scan.load(some)
        for turn_id in some:
            match loaded.get(turn_id):
                case JudgedTurn(turn, next_state, Verdict(source=Source.JUDGE)) if next_state:
                    yield turn_id, Case.of(turn, next_state, person_id)
                case _:  # it was withdrawn, has gone, or has got the person's own feedback meanwhile
                    yield turn_id, None


async def _verdict(judge: Judge, turn_id: str, case: Case) -> Verdict | None:
    """Judge one case, with retries. None if only this case fails, and a `UserError` if the judge is down."""
    failures = outages = 0
    while True:
        try:
            return await judge(case)
        except JudgeDown as error:
            outages += 1
            give_up = isinstance(error, JudgeMisconfigured) or error.retry_after_s > _LONGEST_PAUSE_S
            if give_up or outages == _ATTEMPTS_WHILE_DOWN:
                raise UserError(f"{error} The verdicts so far are kept for the next run.") from error
            await asyncio.sleep(max(error.retry_after_s, backoff_s(outages, JudgeDown.longest_pause_s)))
        except JudgeError as error:
            failures += 1
            if failures == _ATTEMPTS:
                log.warning("No verdict on turn %s: %s", turn_id, error)
                return None
            await asyncio.sleep(backoff_s(failures, _LONGEST_PAUSE_S))


if __name__ == "__main__":
    run_job(lambda config, progress: rejudge(config, progress, Path(sys.argv[1])))
