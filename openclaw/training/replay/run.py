"""Run a replay's training, and record the last update as a candidate."""

from collections.abc import Callable
from pathlib import Path

from openclaw.config import Config
from openclaw.records import Json
from openclaw.store.replay_work import ReplayWork, engines_store, replayed_store
from openclaw.training.replay.of_lessons import LessonReplay
from openclaw.training.replay.of_turns import TurnReplay


async def train(
    config: Config,
    progress: Callable[[Json], None],
    *,
    engines: Path | None = None,
    flow_run: str | None = None,
) -> Json:
    """Run the planned replay and return its report. Safe to call again after an interruption or a success."""
    store, work = replayed_store(config), ReplayWork(config)
    with work.in_use():
        kind = LessonReplay if config.train.traits.learns_lessons else TurnReplay
        replay = kind(config, store, work)
        if not replay.is_recorded():
            await replay.train(engines_store(store, engines), progress)
            replay.record(flow_run)
    return replay.report()
