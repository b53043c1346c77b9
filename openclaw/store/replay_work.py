"""What a replay keeps so that it can go on: a folder under the person's `replay/`, named after its settings.

`forget` deletes that whole tree at any moment. So only `begin` ever creates the folder, and a job that finds
it gone ends.
"""

import hashlib
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.records import OWNER_NAME, Verdict
from openclaw.store import STORE_ERRORS, Store, serial
from openclaw.store.files import commit_path, write_whole
from openclaw.store.people import store_of_run
from openclaw.store.versions import Versions

_TRIAL = "trial-"
_KEPT = 3
"""Interrupted replays that can go on."""

_JUDGE_TUNING = {"api_key", "gpus", "concurrency", "timeout_s"}
_TRAIN_TUNING = {"quiet_s", "max_staleness", "max_gap", "gpus", "checkpoint_above", "logit_chunk"}
"""Changing these, as an error may advise, does not make it another replay."""


@dataclass(frozen=True)
class Plan:
    """The turns that were chosen when the replay began. Those stored since then are not part of it."""

    turn_ids: list[str]
    """Oldest first."""
    left_out: dict[str, int]
    """The other turns, by reason."""
    duplicates: int
    withdrawals: int
    """What `Versions.withdrawals` gave before the turns were chosen. After a rollback it gives another."""


@dataclass(frozen=True)
class Syllabus:
    """The lessons that a replay is to train, under a method that learns lessons."""

    lesson_ids: list[str]
    left_out: dict[str, str]
    """For each other lesson in force or drawn, why not."""
    outcomes: list[str]
    """For each turn of the plan, its reason in the report unless a lesson from it is trained."""
    corrupt: dict[str, str]


def replayed_store(config: Config) -> Store:
    """The store of the person whom the replay is for."""
    return store_of_run(config.data_dir, config.replay.person)


def engines_store(store: Store, engines: Path | None) -> Store:
    """The store through which a replay for `store` reaches the engines that run on the `data_dir` named."""
    return Store(engines) if engines and engines != store.owner.data_dir else store


class ReplayWork:
    """The folder of one replay: its plan and lessons, the verdicts of judging again, and its checkpoints."""

    def __init__(self, config: Config) -> None:
        home = config.data_dir if config.replay.person == OWNER_NAME else replayed_store(config).data_dir
        self.folder = home / "replay" / _key(config)
        self._plan = self.folder / "plan.json"
        self._syllabus = self.folder / "lessons.json"
        self._verdicts = self.folder / "verdicts.sqlite"

    def begin(self, plan: Plan) -> None:
        self.discard()
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        others = sorted(self.folder.parent.iterdir(), key=lambda other: other.stat().st_mtime, reverse=True)
        for other in others[_KEPT - 1 :]:
            shutil.rmtree(other, ignore_errors=True)
        self.folder.mkdir()
        with closing(sqlite3.connect(self._verdicts)) as database:
            database.execute("CREATE TABLE verdicts (turn_id TEXT PRIMARY KEY, verdict BLOB NOT NULL)")
        write_whole(self._plan, serial.dumps(plan))

    def discard(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):  # the second once its person is removed
            self._plan.unlink()  # first, so that what a crash leaves is not resumed
        shutil.rmtree(self.folder, ignore_errors=True)

    def can_resume(self) -> bool:
        """A replay that has done nothing yet does better to look at the shards again."""
        return self._plan.exists() and bool(
            self.last_commit() or self._query("SELECT 1 FROM verdicts LIMIT 1")
        )

    def require(self) -> None:
        if not (self._plan.exists() and self._verdicts.exists()):
            self.discard()
            raise UserError(
                "The replay has stopped because its work files were deleted, as `forget` does. "
                "Run it again to start afresh from the turns that are left."
            )

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Give the true cause of whatever fails after the folder is deleted."""
        self.require()
        try:
            yield
        except UserError:
            self.require()
            raise
        except STORE_ERRORS as error:
            self.require()
            raise UserError(f"The replay cannot store its work ({error}). Run it again to go on.") from error

    def plan(self) -> Plan:
        return Plan(**serial.loads(self._plan.read_bytes()))

    def syllabus(self) -> Syllabus:
        return Syllabus(**serial.loads(self._syllabus.read_bytes()))

    def save_syllabus(self, syllabus: Syllabus) -> None:
        write_whole(self._syllabus, serial.dumps(syllabus))

    def verdict(self, turn_id: str) -> Verdict | None:
        """What the judge said when it was asked again."""
        row = self._query("SELECT verdict FROM verdicts WHERE turn_id = ?", turn_id)
        return serial.to_verdict(serial.loads(row[0][0])) if row else None

    def judged(self) -> set[str]:
        return {turn_id for (turn_id,) in self._query("SELECT turn_id FROM verdicts")}

    def record(self, turn_id: str, verdict: Verdict) -> None:
        self._query("REPLACE INTO verdicts VALUES (?, ?)", turn_id, serial.dumps(verdict))

    def last_commit(self) -> Path | None:
        return max(self.folder.glob("commit-*"), default=None)

    @contextmanager
    def commit(self) -> Iterator[Path]:
        """A folder to fill, which becomes the last commit all at once."""
        last = self.last_commit()
        final = self.folder / f"commit-{int(last.name.removeprefix('commit-')) + 1 if last else 0:09}"
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        yield draft
        commit_path(draft, final)
        for older in set(self.folder.glob("commit-*")) - {final}:
            shutil.rmtree(older)

    @contextmanager
    def on_trial(self, versions: Versions) -> Iterator[str]:
        """Let the engine that serves `versions` load the last commit, under the name that this yields.

        It is only a link, so what a crash leaves there holds nothing once the work is deleted.
        """
        link, commit = versions.folder(f"{_TRIAL}{secrets.token_hex(5)}"), self.last_commit()
        assert commit is not None
        for left_over in link.parent.glob(f"{_TRIAL}*"):
            left_over.unlink()
        link.symlink_to(commit.absolute())
        try:
            yield link.name
        finally:
            link.unlink(missing_ok=True)

    def _query(self, sql: str, *parameters: str | bytes) -> list[tuple[str, ...]]:
        """No connection stays open, so that nothing holds on to a deleted file, or creates it again."""
        with closing(sqlite3.connect(f"{self._verdicts.as_uri()}?mode=rw", uri=True)) as database, database:
            return database.execute(sql, parameters).fetchall()


def _key(config: Config) -> str:
    deciding = [
        config.model.model_dump_json(exclude={"device", "max_context"}),
        config.train.model_dump_json(exclude=_TRAIN_TUNING),
        config.teacher.model_dump_json(exclude={"api_key", "gpus", "concurrency"}),
        config.lessons.model_dump_json(),
        config.replay.model_dump_json(),
        config.judge.model_dump_json(exclude=_JUDGE_TUNING) if config.replay.rejudge else "",
    ]
    return hashlib.sha256("".join(deciding).encode()).hexdigest()[:16]
