"""The version registry: immutable folders of weights, and the pointer to the one being served."""

import re
import secrets
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from itertools import islice
from pathlib import Path

from openclaw.errors import UserError
from openclaw.records import BASE, Check, JudgedTurn, Standing, Version, WeightsKind
from openclaw.store import serial
from openclaw.store.feedback import FeedbackLog
from openclaw.store.files import commit_path
from openclaw.store.gate_replies import checks_json, keep_replies
from openclaw.store.health import EVALUATION_ALERT, Health
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lessons import Lessons
from openclaw.store.promotions import Promotions
from openclaw.store.turns import Turns
from openclaw.store.version_files import damage, kind_of, write_manifest
from openclaw.text.unicode import well_formed

FULL_VERSIONS = 4
"""How many with full weights there must be room for: the current, the previous, a replay's and the next."""

_KIND = "weights"
_KINDS = {"lora": "is an adapter", "full": "has full weights"}
_CANDIDATE = "candidate_version"
_PAUSED = "paused"
_NUMBERED = re.compile(r"\.?v(\d+)-")
"""A version's folder, or its draft, which the ledger may not know yet."""
_FALLBACKS = 100
"""How many earlier versions are tried, for one to name in place of a damaged one."""


class Versions:
    """The versions' records and folders, what each learned from, and which one serves."""

    def __init__(
        self,
        folder: Path,
        ledger: Ledger,
        health: Health,
        turns: Turns,
        feedback: FeedbackLog,
        lessons: Lessons,
    ) -> None:
        self._lessons = lessons
        self._feedback = feedback
        self._promotions = Promotions(ledger)
        self._folder = folder
        self._ledger = ledger
        self._health = health
        self._turns = turns

    def current(self) -> str:
        return self._promotions.current()

    def previous(self) -> str | None:
        """What a rollback goes to."""
        return self._promotions.previous()

    def promotions(self, limit: int = -1) -> list[str]:
        """The versions that began to serve: the latest `limit`, oldest first."""
        return self._promotions.latest(limit)

    def withdrawals(self) -> int:
        """A number that changes whenever a version is taken back."""
        return int(
            self._ledger.value("SELECT max(taken_back) FROM versions WHERE taken_back IS NOT NULL") or 0
        )

    def counts(self) -> dict[str, int]:
        """By standing."""
        return dict(self._ledger.execute("SELECT standing, count(*) FROM versions GROUP BY 1").fetchall())

    def get(self, name: str) -> Version | None:
        row = self._ledger.execute("SELECT * FROM versions WHERE name = ?", name).fetchone()
        return None if row is None else _version(row)

    def all(self, limit: int = -1) -> list[Version]:
        """The latest `limit`, oldest first."""
        rows = self._ledger.execute("SELECT * FROM versions ORDER BY rowid DESC LIMIT ?", limit)
        return [_version(row) for row in rows][::-1]

    def full_name(self, name: str) -> str:
        """`v3` will do for `v3-1a2b3c4d5e`. Of several that start so, it means the one that can be served."""
        start = name if "-" in name else f"{name}-"
        rows = self._ledger.execute(
            "SELECT name, kept AND other_model IS NULL FROM versions WHERE instr(name, ?) = 1 ORDER BY rowid",
            well_formed(start),
        ).fetchall()
        matches = [full for full, is_usable in rows if is_usable] or [full for full, _ in rows]
        if len(matches) > 1 and name not in matches:
            raise UserError(f"{name} could be {' or '.join(matches)}.")
        return matches[0] if len(matches) == 1 else name

    def depth(self, name: str) -> int:
        version = self.get(name)
        return 0 if version is None else version.depth

    def folder(self, name: str) -> Path:
        return self._folder / name

    def can_serve(self, name: str) -> bool:
        """Whether a side turn may ask for it by name."""
        version = self.get(name)
        return name == BASE or (
            version is not None
            and version.kept
            and version.standing != Standing.REJECTED
            and not version.other_model
        )

    def taught_by(self, turn_ids: Sequence[str], also: Collection[str] = ()) -> list[str]:
        """The versions that were trained on any of these turns or are named `also`, and all built on them.

        A version of lessons builds on its root alone, since it records the turns of all that it holds.
        """
        rows = self._ledger.execute(
            "WITH RECURSIVE taught (name) AS ("
            f" SELECT version FROM version_turns WHERE turn_id {AMONG}"
            " UNION SELECT value FROM json_each(?)"
            " UNION SELECT versions.name FROM versions JOIN taught"
            " ON root = taught.name OR (parent = taught.name AND +root IS NULL)"
            ") SELECT name FROM versions WHERE name IN taught AND standing != 'rejected' ORDER BY rowid",
            serial.array(turn_ids),
            serial.array(also),
        )
        return [name for (name,) in rows]

    def holds_forgotten(self, name: str) -> bool:
        """Whether it, or an ancestor, learned from a turn that has been forgotten."""
        rows = self._ledger.execute(
            "SELECT DISTINCT turn_id FROM forgotten_turns JOIN version_turns USING (turn_id)"
        )
        return name in self.taught_by([turn_id for (turn_id,) in rows])

    def require_nothing_withdrawn(self, name: str) -> None:
        """A candidate must not bring back what was rolled back while it waited."""
        query = "SELECT turn_id, since, coalesce(revision, 0) FROM version_turns WHERE version = ?"
        learned = self._ledger.execute(query, name).fetchall()
        withdrawn = self._feedback.withdrawn([row["turn_id"] for row in learned])
        if any(not withdrawn[turn_id].isdisjoint(range(since, last + 1)) for turn_id, since, last in learned):
            raise UserError(
                f"{name} learned from feedback that has since been rolled back or rejected. Replay again."
            )
        version = self.get(name)
        if version and self._lessons.held_by(name) & self._lessons.rolled_back(since=version.created_at):
            raise UserError(f"{name} holds a lesson that has since been rolled back. Replay again.")

    def kind(self) -> WeightsKind:
        """What the loop serves, or last served."""
        kind: WeightsKind = self._health.note(_KIND) or "lora"
        return kind

    def serve_as(self, kind: WeightsKind) -> None:
        """For a loop that starts. An engine serves one kind, so the current version must be of it."""
        if (current := self.current()) != BASE and (own := kind_of(self.folder(current))) != kind:
            raise UserError(
                f"{current} {_KINDS[own]}, and train.weights is {kind}. Set train.weights={own}. Or "
                "start afresh: `openclaw-rl export lessons FILE`, `rollback base`, and `teach --file FILE`."
            )
        if kind != self.kind():
            self._health.set_note(_KIND, kind)

    def require_servable(self, name: str) -> None:
        """Refuse a version of another kind than the loop's."""
        if name != BASE and (own := kind_of(self.folder(name))) != self.kind():
            raise UserError(
                f"{name} {_KINDS[own]}, and the loop last ran with train.weights={self.kind()}. "
                f"Go back to `base`, and start it with train.weights={own}."
            )

    def full_bytes(self) -> int:
        """The disk that versions with full weights take."""
        return sum(_size(folder) for folder in self._folder.iterdir() if kind_of(folder) == "full")

    def is_paused(self) -> bool:
        return bool(self._health.note(_PAUSED))

    def set_paused(self, paused: bool) -> None:
        self._health.set_note(_PAUSED, paused)

    def new_name(self, depth: int) -> str:
        """Unique across machines. Its number is above all that this store has, and no lower than `depth`."""
        recorded = self._ledger.value("SELECT max(CAST(substr(name, 2) AS INTEGER)) FROM versions") or 0
        written = [int(found[1]) for path in self._folder.iterdir() if (found := _NUMBERED.match(path.name))]
        return f"v{max(depth - 1, recorded, *written) + 1}-{secrets.token_hex(5)}"

    @contextmanager
    def write(self, name: str, parent: str, depth: int | None = None) -> Iterator[Path]:
        """A folder to fill, which gets that name on the way out."""
        draft = self._draft(name)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        yield draft
        write_manifest(draft, name, parent, self._health.note("model"), depth)
        commit_path(draft, self.folder(name))

    def candidate(self) -> str | None:
        """The version that the live trainer is writing or checking, if any."""
        name: str | None = self._health.note(_CANDIDATE)
        return name

    @contextmanager
    def write_candidate(self, parent: str) -> Iterator[tuple[str, Path]]:
        """`write` for the online trainer. If that dies before it publishes, the next removes the folder."""
        self.discard_candidate()
        name = self.new_name(depth := self.depth(parent) + 1)
        self._health.set_note(_CANDIDATE, name)
        with self.write(name, parent, depth) as draft:
            yield name, draft

    def discard_candidate(self) -> None:
        if name := self.candidate():
            self.remove_files(name)
            self._health.set_note(_CANDIDATE, None)

    def add(
        self,
        version: Version,
        turn_ids: Collection[str] = (),
        *,
        lessons: Collection[str] | None = None,
        with_notes: Collection[str] = (),
        root: str = BASE,
    ) -> None:
        """Record a version, and the turns that a replay made it from. That alone does not serve it.

        A version that was trained on `lessons` names all that it holds, and the `root` beneath them. It
        holds some only `with_notes`.
        """
        row = asdict(version) | {"taken_back": None, "root": None if lessons is None else root}
        row |= {"metrics": serial.dumps(version.metrics).decode(), "checks": checks_json(version.checks)}
        with self._ledger.transaction():
            self._ledger.insert("versions", row)
            keep_replies(self._ledger, version.name, version.checks)
            self._ledger.execute_many(
                "INSERT INTO version_turns (turn_id, version, since, revision)"
                " VALUES (?1, ?2, ?3, (SELECT revision FROM turns WHERE turn_id = ?1))",
                [
                    (turn_id, version.name, max(withdrawn, default=-1) + 1)
                    for turn_id, withdrawn in self._feedback.withdrawn(turn_ids).items()
                ],
            )
            for lesson_id in set(lessons or ()):
                held = {"version": version.name, "lesson_id": lesson_id, "with_note": lesson_id in with_notes}
                self._ledger.insert("version_lessons", held)
                self._ledger.execute_many(  # with an empty range of revisions: no verdict was trained on
                    "INSERT OR IGNORE INTO version_turns (turn_id, version, revision) VALUES (?, ?, -1)",
                    [(turn_id, version.name) for turn_id in self._lessons.evidence(lesson_id)],
                )

    def step_is_void(self, parent: str, turns: Sequence[JudgedTurn], lessons: Collection[str] = ()) -> bool:
        """Whether a rollback, a pause, `forget` or the loss of a lesson has come since a step began."""
        query = "SELECT 1 FROM turns WHERE turn_id = ? AND voided <= ? AND turn_id NOT IN pending_deletion"
        whole = all(self._ledger.value(query, judged.turn.turn_id, judged.revision) for judged in turns)
        wanted = self._lessons.in_force_among(lessons) == set(lessons)
        return not (whole and wanted) or self.is_paused() or self.current() != parent

    def publish(
        self,
        version: Version,
        turns: Sequence[JudgedTurn],
        *,
        lessons: Collection[str] | None = None,
        with_notes: Collection[str] = (),
        root: str | None = None,
    ) -> None:
        """The commit point of a step: the version, the pointer and the data position move together.

        A step on `lessons` names all that the version holds. Its `root` is by default that of its parent.
        """
        with self._ledger.transaction():
            new = {lesson.id for lesson in self._lessons.untrained()}.intersection(lessons or ())
            said_in = {turn_id for lesson_id in new for turn_id in self._lessons.evidence(lesson_id)}
            root = root or self._lessons.root_of(version.parent)
            self.add(version, lessons=lessons, with_notes=with_notes, root=root)
            revisions = dict.fromkeys(said_in) | {judged.turn.turn_id: judged.revision for judged in turns}
            self._ledger.execute_many(
                "REPLACE INTO version_turns (turn_id, version, since, revision)"
                " SELECT turn_id, ?, consumed, coalesce(?, revision) FROM turns WHERE turn_id = ?",
                [(version.name, revision, turn_id) for turn_id, revision in revisions.items()],
            )
            self._turns.mark_trained(turns, version.name)
            self._turns.mark_evidence_trained(said_in, version.name)
            self._lessons.mark_trained(new)
            self._promotions.advance(version.name, time.time())
            self._health.set_note(_CANDIDATE, None)

    def return_to_root(self) -> str:
        """For the trainer, when no lesson is left to hold: serve the root again, and return its name.

        Unlike a rollback, it takes back no lesson and no feedback.
        """
        with self._ledger.transaction():
            if (root := self._lessons.root_of(self.current())) != self.current():
                if root != BASE:
                    self.require(root)
                before = self._ledger.value("SELECT max(seq) FROM promotions")
                self._promotions.retreat(root, time.time())
                self._ledger.execute("UPDATE versions SET blameless = 1 WHERE taken_back > ?", before)
        return root

    def record_checks(self, name: str, checks: Sequence[Check]) -> None:
        standing = Standing.ACCEPTED if all(check.passed for check in checks) else Standing.REJECTED
        with self._ledger.transaction():
            query = "UPDATE versions SET standing = ?, checks = ? WHERE name = ?"
            self._ledger.execute(query, standing, checks_json(checks), name)
            keep_replies(self._ledger, name, checks)

    def promote(self, name: str) -> None:
        """Serve the base or an accepted version, from the next request on."""
        with self._switching_to(name):
            self._promotions.promote(name, time.time())

    def rollback(self, name: str | None = None) -> str:
        """Undo the last change of version, or go back to the one named. Returns the one that now serves."""
        if (name := name or self.previous()) is None:
            raise UserError("The base model is serving, so there is nothing to roll back.")
        with self._switching_to(name):
            self._promotions.roll_back(name, time.time())
        return name

    def require(self, name: str) -> Version:
        """The version of that name, whose files must still be there, and whole."""
        if (version := self.get(name)) is None:
            raise UserError(f"There is no version {name!r}. `openclaw-rl versions` lists them.")
        if version.other_model:
            raise UserError(
                f"{name} is a version of {version.other_model}. `openclaw-rl change-model` goes back to that."
            )
        if not version.kept and version.standing == Standing.REJECTED:
            raise UserError(f"The gate rejected {name}: {version.objection}.")
        if not version.kept:
            raise UserError(f"The files of {name} are gone. retention.versions says how many are kept.")
        if problem := self.damage(name):
            raise UserError(problem)
        return version

    def needs_gate(self, name: str) -> bool:
        return name != BASE and self.require(name).standing != Standing.ACCEPTED

    def damage(self, name: str) -> str | None:
        """If the version's files are not as they were written, what is wrong and how to go on."""
        if name == BASE or (problem := damage(self.folder(name))) is None:
            return None
        message = f"Version {name} is damaged: {problem}. Put {self.folder(name)} back from a backup"
        if name not in (self.current(), self.previous()):
            return f"{message}, or choose another version."
        recent = islice(self._promotions.earlier(), _FALLBACKS)
        earlier = (other for other in recent if not damage(self.folder(other)))
        return f"{message}, or run `openclaw-rl rollback {next(earlier, BASE)}`."

    def prune(self, keep: int, full_gb: float | None = None) -> None:
        """Remove the files of all but the newest `keep` of each standing, the current and the previous.

        The root of each that is left stays too, since dropping one of its lessons starts from there. Versions
        with full weights must also leave room for one more in `full_gb`.
        """
        rows = self._ledger.execute(
            "SELECT name FROM ("
            " SELECT name, row_number() OVER (PARTITION BY standing ORDER BY rowid DESC) AS age"
            " FROM versions WHERE kept AND other_model IS NULL) WHERE age > ?",
            keep,
        )
        old = {*(name for (name,) in rows), *self._over_budget(full_gb)} - {self.current(), self.previous()}
        kept = self._ledger.execute("SELECT name, root FROM versions WHERE kept AND standing != 'rejected'")
        self.remove(list(old - {root for name, root in kept if name not in old}))

    def _over_budget(self, full_gb: float | None) -> list[str]:
        """The oldest versions with full weights, for which there is no room."""
        rows = self._ledger.execute(
            "SELECT name, standing FROM versions WHERE kept AND other_model IS NULL ORDER BY rowid DESC"
        )
        if not (full := {name: standing for name, standing in rows if kind_of(self.folder(name)) == "full"}):
            return []
        room = int(full_gb * 2**30 // _size(self.folder(next(iter(full))))) if full_gb else FULL_VERSIONS
        replayed = next((name for name, standing in full.items() if standing == Standing.CANDIDATE), None)
        needed = self.current(), self.previous(), replayed
        return sorted(full, key=lambda name: name not in needed)[max(room, FULL_VERSIONS) - 1 :]

    def remove(self, names: Sequence[str]) -> None:
        """Remove these versions' files, though never those of the one that serves. Their records stay."""
        with self._ledger.transaction():
            for name in set(names) - {self.current()}:
                self._ledger.execute("UPDATE versions SET kept = 0 WHERE name = ?", name)
        for folder in self._folder.iterdir():  # and any that a crash left at this point
            if (version := self.get(folder.name)) and not version.kept:
                self.remove_files(version.name)

    def remove_files(self, name: str) -> None:
        """For a folder that the ledger does not count as kept."""
        shutil.rmtree(self._draft(name), ignore_errors=True)
        shutil.rmtree(self.folder(name), ignore_errors=True)

    @contextmanager
    def _switching_to(self, name: str) -> Iterator[None]:
        if name != BASE:
            self.require(name)  # reads every byte, which is not done again inside the transaction
            self.require_servable(name)
        leaving = self.current()
        # To get away from damaged files, or from a forgotten chat, is no verdict on what else was learned.
        starting_over = name == BASE and self.holds_forgotten(leaving)
        damaged = [each for each in {leaving, self.previous() or BASE} if self.damage(each)]
        with self._ledger.transaction():
            if name != BASE and (version := self.require(name)).standing != Standing.ACCEPTED:
                raise UserError(f"The gate rejected {name}: {version.objection or 'it is unchecked'}.")
            if name != self.current():
                self._health.clear(EVALUATION_ALERT)  # it spoke of the version that the user now leaves
            before, leaving = self._ledger.value("SELECT max(seq) FROM promotions"), self.current()
            yield
            self._ledger.execute(
                f"UPDATE versions SET blameless = ? OR name {AMONG} WHERE taken_back > ?",
                starting_over,
                serial.array(damaged),
                before,
            )
            if name != leaving:
                left = self.get(leaving)
                taken_back = left is not None and left.taken_back and leaving not in damaged
                self._lessons.follow_switch(leaving, name, taken_back=taken_back)

    def _draft(self, name: str) -> Path:
        return self._folder / f".{name}.tmp"


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def _version(row: sqlite3.Row) -> Version:
    return replace(
        Version(**{field.name: row[field.name] for field in fields(Version)}),
        metrics=serial.loads(row["metrics"]),
        standing=Standing(row["standing"]),
        checks=tuple(Check(**check) for check in serial.loads(row["checks"])),
        kept=bool(row["kept"]),
        taken_back=row["taken_back"] is not None,
    )
