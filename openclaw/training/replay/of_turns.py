"""A replay under a method that trains on turns: one step for each batch of the plan."""

import time
from collections.abc import Callable

from openclaw.records import Json, Version
from openclaw.store import Store
from openclaw.training.backends.base import Means
from openclaw.training.batch import Batch
from openclaw.training.replay.base import TRAINED, Replay
from openclaw.training.replay.plan import PlanReader
from openclaw.training.step import NoUpdateError, Step


class TurnReplay(Replay):
    """Trains on the planned turns, epoch by epoch."""

    async def _run(self, step: Step, engines: Store, progress: Callable[[Json], None]) -> None:
        position, turn_ids = self._position, self._plan.turn_ids
        reader = PlanReader(self._config, self._codec, self._scan, self._store.shown, self._work, turn_ids)
        total = len(turn_ids) * self._config.replay.epochs
        progress(self._progress(position.done, total, "turns"))
        for planned in reader.batches(position.done):
            self._require_valid_plan()
            if position.done % len(turn_ids) == 0:
                position.means = Means()
            for turn, reason in planned.left_out.items():
                position.mark(turn, reason)
            if planned.batched:
                outcome = await self._train_on(step, planned.batch)
                for turn in planned.batched:
                    position.mark(turn, outcome)
            position.done += len(planned)
            if time.monotonic() >= self._commit_at:
                self._commit()
            progress(self._progress(position.done, total, "turns"))

    def _add(self, version: Version, turn_ids: list[str]) -> None:
        self._store.versions.add(version, turn_ids)

    async def _train_on(self, step: Step, batch: Batch) -> str:
        """Run one step. Returns `trained`, or the reason why the batch gave no update."""
        if self._position.done < len(self._plan.turn_ids):  # once, in the first epoch
            await self._check_agreement(step, [judged.turn for judged in batch.turns])
        try:
            self._advance(await step.run(batch, self._start))
        except NoUpdateError as error:
            return error.reason
        return TRAINED
