"""Everything under `data_dir`. The stages meet here and at the engine, and all SQL is in this package.

ledger, schema/, migration     the SQLite database, which has all that changes
people, activity, connections  a store for each person, which of them have work, and their open files
rota                           the order in which a stage takes people
sessions, replies, lineage     conversations, and how a request is matched to a stored reply
forks                          replies from which several requests have gone on
turns, feedback                a turn's state, and all that was said of it
shards, shard_format           the Arrow files into which judged turns are sealed
reading                        the one way to read a turn, in either place
browse, search, dialogue       lists and charts, the full-text index, and what a transcript shows of a turn
matching                       how a search compares texts, and shows a match
versions, promotions           adapters, and which of them serves
gate_replies                   what each version answered when the gate asked
models                         the base model, and what is set aside when it changes
lessons, evidence              what a person wants from now on, and where they said so
lesson_queue, lesson_copy      the words that lessons have yet to be drawn from, and a copy for a recovery
imports                        what was said of them in chats that were had elsewhere
examples                       the teacher's replies that lessons are trained on
forgetting, upkeep, recovery   erasing, retention and compaction, and a lost ledger
shown                          which lessons each turn's prompt showed as notes
health                         alerts, counters, and named values such as the pause
scan, replay_work              what a replay reads and keeps
"""

import errno
import sqlite3
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from openclaw.errors import UserError
from openclaw.records import OWNER_NAME
from openclaw.store.clock import Clock
from openclaw.store.evidence import Evidence
from openclaw.store.examples import Examples
from openclaw.store.feedback import FeedbackLog
from openclaw.store.files import full_disk
from openclaw.store.health import Health
from openclaw.store.imports import Imports
from openclaw.store.ledger import Ledger, LedgerLost, is_damage, is_locked
from openclaw.store.lesson_copy import copy_path
from openclaw.store.lesson_queue import LessonQueue
from openclaw.store.lessons import Lessons
from openclaw.store.locks import Processes
from openclaw.store.migration import migrate
from openclaw.store.models import Models, OtherModel
from openclaw.store.reading import Reader
from openclaw.store.sessions import Sessions
from openclaw.store.shards import Shards
from openclaw.store.shown import Shown
from openclaw.store.turns import Turns
from openclaw.store.versions import Versions
from openclaw.text.commands import person_option

STORE_ERRORS = (sqlite3.Error, OSError)
"""What a full, locked or failing disk raises."""

PERSON_FILE = "person.json"
"""In a person's folder: whose it is, in case the owner's ledger is lost. It holds nothing of their key."""

_WAY_BACK = (
    "Put it back from a backup, or run `openclaw-rl recover` to rebuild it from `shards/` and `versions/`."
)


class Store:
    """An open `data_dir`, created or migrated if need be. Safe to share between threads and processes."""

    def __init__(
        self,
        data_dir: Path,
        *,
        durable: bool = True,
        ledger: Path | None = None,
        owner: "Store | None" = None,
        person: str = OWNER_NAME,
    ) -> None:
        """`ledger` is for a recovery, which builds a new one aside. `owner` and `person` are for `People`."""
        self.data_dir = data_dir
        self.person = person
        self.person_id = data_dir.name if owner else ""
        self.is_owner = owner is None
        self._owner = owner
        durable = owner.ledger.durable if owner else durable
        path = ledger or self.ledger_path(data_dir)
        if not owner and (data_dir / PERSON_FILE).exists() and data_dir.resolve().parent.name == "people":
            raise UserError(
                f"{data_dir} is one person's folder. Set data_dir={data_dir.resolve().parents[1]}, "
                "and add --person NAME."
            )
        if not ledger and self.has_lost_ledger(data_dir):
            raise UserError(
                f"{path} is missing or empty, though turns, lessons, versions or people lie beside it. "
                f"{_WAY_BACK}"
            )
        try:
            _create_folders(data_dir)
            with FileLock(data_dir / "run" / "migration.lock"):
                self._open(Ledger(path, durable=durable, kept_open=self.is_owner))
                migrate(self)
        except STORE_ERRORS as error:
            if is_locked(error):
                raise
            raise UserError(full_disk(data_dir) or _why_unusable(path, error)) from error

    @property
    def owner(self) -> "Store":
        """The store that also has what belongs to the machine: logs, and alerts about engines and disks."""
        return self._owner or self

    def is_removed(self) -> bool:
        """Whether its person has been removed, after which every use of it raises one of `STORE_ERRORS`."""
        return not self.is_owner and not self.data_dir.is_dir()

    def command(self, words: str) -> str:
        """A command line to suggest, which acts on this store's person."""
        return f"openclaw-rl {words}" + person_option(self.person)

    def _open(self, ledger: Ledger) -> None:
        folder = self.data_dir
        self.ledger = ledger
        self.processes = Processes(self.owner.data_dir / "run")
        self.health = Health(ledger, self.owner.ledger)
        self.clock: Clock = self._owner.clock if self._owner else Clock(ledger, self.health)
        self.shards = Shards(folder / "shards", ledger, self.health, folder / "run" / "shards.lock")
        self.models = Models(ledger, self.health, is_owner=self.is_owner)
        self.reader = Reader(ledger, self.shards)
        self.lessons = Lessons(ledger)
        self.shown = Shown(ledger, self.shards, self.lessons)
        self.examples = Examples(ledger, self.lessons)
        self.evidence = Evidence(ledger, self.lessons)
        self.imports = Imports(ledger, self.lessons)
        self.lesson_queue = LessonQueue(ledger, self.reader)
        self.feedback = FeedbackLog(ledger, self.shards, self.reader, self.lesson_queue)
        self.turns = Turns(ledger, self.reader, self.feedback, self.lesson_queue, self.evidence, self.person)
        self.sessions = Sessions(ledger, self.turns)
        self.versions = Versions(
            folder / "versions", ledger, self.health, self.turns, self.feedback, self.lessons
        )

    @staticmethod
    def ledger_path(data_dir: Path) -> Path:
        return data_dir / "ledger.sqlite"

    @classmethod
    def exists(cls, data_dir: Path) -> bool:
        """Whether anything has run there. Unlike opening it, asking creates nothing."""
        return cls.ledger_path(data_dir).is_file() or cls.has_lost_ledger(data_dir)

    @classmethod
    def has_lost_ledger(cls, data_dir: Path) -> bool:
        """Whether turns, lessons, versions or people are there without their ledger.

        Shards alone, in a folder where nothing has ever run, were copied there to be replayed.
        """
        path = cls.ledger_path(data_dir)
        if path.is_file() and path.stat().st_size:
            return False
        has_run = path.exists() or (data_dir / "run").exists()
        learned = copy_path(data_dir).exists() or any(data_dir.glob("versions/*/version.json"))
        has_people = (data_dir / PERSON_FILE).exists() or any(data_dir.glob(f"people/*/{PERSON_FILE}"))
        return learned or has_people or (has_run and any(data_dir.glob("shards/**/*.arrow")))

    def all_stores(self, *, usable_only: bool = False) -> list["Store"]:
        """The store of each person, the owner's last. `usable_only` leaves out any that fails to open."""
        from openclaw.store.people import People

        people, stores = People(self), []
        for person in reversed(people.all()):
            with suppress(*(UserError, *STORE_ERRORS) if usable_only else ()):
                stores.append(people.store(person))
        return stores

    def check_model(self, name: str) -> None:
        """Raise `OtherModel` if anybody's stored token ids or adapters are those of another model."""
        for each in self.all_stores(usable_only=self.owner.models.current() == name):
            if (held := each.models.current()) and held != name and each.models.has_history():
                raise OtherModel(self.owner.data_dir, held, name)

    def bind_model(self, name: str) -> None:
        """Before the model runs: check it, and record it."""
        self.check_model(name)
        self.change_model(name)

    def change_model(self, name: str) -> None:
        """Make this everybody's model. Nothing may be running. After a crash it can be done again."""
        for each in self.all_stores(usable_only=self.owner.models.current() == name):
            each.models.change(name)


def storage_problem(error: Exception) -> str | None:
    """What to tell the user, if the error comes from a full disk or a failing ledger."""
    if is_damage(error):
        return f"The ledger is damaged ({error}). {_WAY_BACK}"
    if isinstance(error, sqlite3.OperationalError | LedgerLost):
        return f"The store is failing ({error}). `openclaw-rl doctor` checks its disk."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full ({error}). Make room, and try again."
    return None


def _create_folders(data_dir: Path) -> None:
    for folder in (*reversed(data_dir.parents), data_dir):  # the demo's lies within your own
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
    if not any(data_dir.iterdir()):
        data_dir.chmod(0o700)
    for name in ("shards", "versions", "logs", "run"):
        (data_dir / name).mkdir(mode=0o700, exist_ok=True)


def _why_unusable(ledger: Path, error: Exception) -> str:
    if isinstance(error, OSError):
        return f"Cannot use {ledger.parent} as data_dir: {error.strerror or error}."
    if is_damage(error):
        return f"The ledger {ledger} is damaged ({error}). {_WAY_BACK}"
    return f"Cannot open the ledger {ledger}: {error}."
