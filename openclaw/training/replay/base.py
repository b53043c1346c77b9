"""What replays of turns and of lessons share: the position, the commits, the candidate and the report."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

from openclaw.config import Config
from openclaw.engine.client import EngineError
from openclaw.engine.probe import ProbeScores
from openclaw.engine.protocol import is_transient
from openclaw.errors import UserError
from openclaw.model.codec import Codec
from openclaw.records import BASE, Json, Standing, Turn, Version
from openclaw.store import STORE_ERRORS, Store, serial
from openclaw.store.replay_work import ReplayWork
from openclaw.store.scan import Scan
from openclaw.training.backends.base import Checkpoint, Means
from openclaw.training.replay.plan import nothing_to_train_on
from openclaw.training.step import Step, Update, load_version

_T = TypeVar("_T")
_COMMIT_SHARE = 0.1
"""The largest share of its time that a replay spends on commits, so quick steps do not each commit."""
_ATTEMPTS = 30
_RETRY_S = 2.0
_POSITION_FILE = "position.json"
TRAINED = "trained"


@dataclass
class Position:
    """How far a replay has come. It is committed in one folder with the latest update."""

    outcomes: list[str]
    """For each turn of the plan: `trained`, the reason why not, or nothing yet."""
    parent_depth: int
    done: int = 0
    """Turns dealt with, over all epochs."""
    steps: int = 0
    means: Means = field(default_factory=Means)
    """The steps' metrics over the latest epoch."""
    agreement: Means = field(default_factory=Means)
    """The gap between the base's log-probabilities and the stored ones."""
    corrupt: dict[str, str] = field(default_factory=dict)
    """Why each unreadable shard could not be read."""
    unfit: dict[str, str] = field(default_factory=dict)
    """For each chosen lesson that there is no way to train, why."""
    noted: list[str] = field(default_factory=list)
    """The lessons that keep their note, since the loop had found that they need it."""
    practice: list[str] | None = None
    """The lessons that fell short after the latest round. None until that has been examined."""
    version: str | None = None
    """The result's name. It is committed before the version is written, so a retry makes no second one."""

    def mark(self, turn: int, outcome: str) -> None:
        """Record a turn's outcome. Once any epoch has trained on it, it stays `trained`."""
        if self.outcomes[turn] != TRAINED:
            self.outcomes[turn] = outcome

    def trained(self) -> list[int]:
        return [turn for turn, outcome in enumerate(self.outcomes) if outcome == TRAINED]

    def left_out(self) -> Counter[str]:
        return Counter(str(outcome) for outcome in self.outcomes if outcome != TRAINED)

    def save(self, folder: Path) -> None:
        (folder / _POSITION_FILE).write_bytes(serial.dumps(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = serial.loads((folder / _POSITION_FILE).read_bytes())
        return cls(**saved | {name: Means(**saved[name]) for name in ("means", "agreement")})


class Replay(ABC):
    """One replay, resumed from its last commit if it has one.

    A step depends only on its batch and the checkpoint before it, so resuming does not change the result.
    """

    def __init__(self, config: Config, store: Store, work: ReplayWork) -> None:
        self._config = config
        self._store = store
        self._work = work
        self._codec = Codec.load(config.model)
        self._plan = work.plan()
        self._scan = Scan(store, config.replay.shards, withdrawn=config.replay.include_withdrawn)
        self._commit_at = 0.0
        self._update: Update | None = None
        if last := work.last_commit():
            self._position = Position.load(last)
        else:
            self._position = Position(
                [""] * len(self._plan.turn_ids), store.versions.depth(config.replay.start)
            )
        if last and self._position.steps:
            self._update = Update(Checkpoint.load(last, config), ProbeScores.load(last), {})
        self._start = self._update.state if self._update else load_version(store, config.replay.start, config)

    def is_recorded(self) -> bool:
        """Whether an earlier attempt already stored the result."""
        return bool(self._position.version and self._store.versions.get(self._position.version))

    async def train(self, engines: Store, progress: Callable[[Json], None]) -> None:
        """Train from the last commit to the end. `engines` holds the addresses of those that it needs."""
        step = Step(
            self._config, engines, self._codec, retry, online=self._config.train.traits.learns_lessons
        )
        try:
            await step.open()
            await self._run(step, engines, progress)
        finally:
            await step.close()

    @abstractmethod
    async def _run(self, step: Step, engines: Store, progress: Callable[[Json], None]) -> None: ...

    @abstractmethod
    def _add(self, version: Version, turn_ids: list[str]) -> None:
        """In a transaction: record the version, with what it learned."""

    def record(self, flow_run: str | None) -> None:
        """Store the result, if any, as a candidate. No turn's state changes, and nothing is served."""
        position, versions, parent = self._position, self._store.versions, self._config.replay.start
        if self._update is None:
            return
        depth = position.parent_depth + position.steps
        name = position.version = position.version or versions.new_name(depth)
        self._commit()
        learned = [self._plan.turn_ids[turn] for turn in position.trained()]
        version = Version(
            name=name,
            parent=parent,
            depth=depth,
            created_at=time.time(),
            method=self._config.train.method,
            turns=len(learned),
            metrics=position.means.result(),
            standing=Standing.CANDIDATE,
            origin="replay",
            flow_run=flow_run,
        )
        versions.remove_files(name)  # an earlier attempt may have come this far
        try:
            with versions.write(name, parent, version.depth) as folder:
                self._update.save(folder)
            with self._store.ledger.transaction():
                self._require_valid_plan()  # in here, so that nothing comes between it and the record
                self._add(version, learned)
                self._store.health.count("replay", "turns", len(learned))
        except (UserError, *STORE_ERRORS):
            versions.remove_files(name)
            raise
        versions.prune(self._config.retention.versions, self._config.retention.full_gb)

    def report(self) -> Json:
        """The `--json` report, which counts every stored turn once. Raises if nothing was trained."""
        config, plan, position = self._config, self._plan, self._position
        if not position.steps:
            self._work.discard()
            raise self._nothing_trained()
        return {
            "version": position.version,
            "parent": config.replay.start,
            "method": config.train.method,
            "epochs": config.replay.epochs,
            "steps": position.steps,
            "turns": {
                "stored": len(plan.turn_ids) + sum(plan.left_out.values()),
                "trained": len(position.trained()),
                "left_out": self._left_out(),
                "duplicates": plan.duplicates,
            },
            "agreement": {
                "turns": int(position.agreement.weights.get("gap", 0)),
                "gap": position.agreement.result().get("gap"),
            },
            "corrupt_shards": position.corrupt,
            "metrics": position.means.result(),
        }

    async def _check_agreement(self, step: Step, turns: Sequence[Turn]) -> None:
        if from_base := [turn for turn in turns if turn.policy_version == BASE]:
            self._position.agreement.add({"gap": await step.check_base(from_base)}, len(from_base))

    def _advance(self, update: Update) -> None:
        """Go on from this update."""
        self._update, self._start = update, update.state
        update.metrics.pop("staleness", None)  # it is not known
        self._position.means.add(update.metrics)
        self._position.steps += 1

    def _nothing_trained(self) -> UserError:
        return nothing_to_train_on(self._scan, self._left_out())

    def _require_valid_plan(self) -> None:
        """Stop if the user has forgotten or rolled back anything: the weights so far may hold it."""
        self._work.require()
        if self._store.versions.withdrawals() != self._plan.withdrawals:
            raise UserError(
                "The replay has stopped because a version was rolled back after it began. "
                "Run it again to start afresh from the feedback that still stands."
            )

    def _commit(self) -> None:
        started = time.monotonic()
        self._position.corrupt |= self._scan.corrupt
        with self._work.commit() as folder:
            if self._update:
                self._update.save(folder)
            self._position.save(folder)
        self._commit_at = started + (time.monotonic() - started) / _COMMIT_SHARE

    def _left_out(self) -> dict[str, int]:
        return dict(sorted((Counter(self._plan.left_out) + self._position.left_out()).items()))

    def _progress(self, done: int, total: int, unit: str) -> Json:
        loss = self._position.means.result().get("loss")
        return {"stage": "training", "done": done, "total": total, "unit": unit, "loss": loss}


async def retry(server: str, call: Callable[[], Awaitable[_T]]) -> _T:
    """The replay's `Retry`: give up on a server after about a minute, since a replay can be run again."""
    attempts = 0
    while True:
        try:
            return await call()
        except EngineError as error:
            attempts += 1
            if attempts == _ATTEMPTS or not is_transient(error):
                raise UserError(f"The {server} failed: {error} Run the replay again to go on.") from error
            await asyncio.sleep(_RETRY_S)
