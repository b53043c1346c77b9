"""Rebuild a lost ledger from the shards and the versions, or take back a shard that was restored.

Neither says what was rolled back or rejected. So recovered turns are excluded, recovered versions are
candidates, recovered lessons are suggestions, and the base serves, until the person chooses otherwise.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from filelock import FileLock

from openclaw.errors import UserError
from openclaw.records import Exclusion, Json, JudgedTurn, Source, Turn, TurnState, Verdict
from openclaw.store import Store, serial
from openclaw.store.feedback import as_feedback
from openclaw.store.files import checksum_of, commit_path
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lesson_copy import copy_path, restore_copy
from openclaw.store.lineage import asked
from openclaw.store.locks import Processes
from openclaw.store.people import People, Person
from openclaw.store.shard_format import CorruptShardError, encode, read_shard, to_batch
from openclaw.store.shards import INSERT_SHARD
from openclaw.store.untracked_shards import untracked_files
from openclaw.store.version_files import VERSION_NAME, Manifest, damage, read_manifest
from openclaw.text.secrets import has_secret

NOT_RECOVERABLE = (
    "turns that were still waiting for feedback or a verdict",
    "which version served, and which were rolled back",
    "which turns were trained on or rejected",
    "which lessons were in force, and how well they took",
    "the history behind each verdict",
    "the gate's findings and the training metrics",
)

_OUR_SHARD = re.compile(r"\d{4}-\d\d-\d\d/\d{6}-[0-9a-f]{12}\.arrow")


Digests = Callable[[Turn], list[bytes]]
"""Gives the `Lineage.reaches` of each start of a turn's conversation, the last being its own."""
_STARTS_KEPT = 16


@dataclass
class Recovered:
    """What a recovery found."""

    rebuilt: bool
    """The ledger was lost. Otherwise only what it does not know was looked for."""
    turns: int = 0
    versions: list[str] = field(default_factory=list)
    lessons: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why each of these files or folders was passed over."""
    people: list[str] = field(default_factory=list)
    """Those whom the owner's ledger had lost. Their stores are as they were, and their keys are gone."""


def recover(data_dir: Path, digests: Digests) -> Recovered:
    """Recover the owner's store, with its list of people."""
    if not Store.exists(data_dir):
        raise UserError(f"Nothing has run on {data_dir}, so there is nothing to recover. Set data_dir.")
    return _recover(data_dir, data_dir, lambda draft: Store(data_dir, ledger=draft), digests)


def recover_person(people: People, person: Person, digests: Digests) -> Recovered:
    """Recover the store of anybody but the owner."""
    folder, owner = people.folder_of(person), people.owner
    return _recover(
        folder,
        owner.data_dir,
        lambda draft: Store(folder, ledger=draft, owner=owner, person=person.name),
        digests,
    )


def _recover(
    data_dir: Path, owners_dir: Path, open_with: Callable[[Path | None], Store], digests: Digests
) -> Recovered:
    """The new ledger appears whole or not at all, so after a crash this can be run again."""
    path = Store.ledger_path(data_dir)
    if not Store.has_lost_ledger(data_dir) and Ledger(path).is_whole():
        store = open_with(None)
        found = _catch_up(store, digests)
        _recover_people(store, found)
        return found
    if running := Processes(owners_dir / "run").writers():
        raise UserError(f"Stop what is running on {owners_dir} first ({', '.join(running)}).")

    (data_dir / "run").mkdir(mode=0o700, exist_ok=True)
    with FileLock(data_dir / "run" / "forget.lock"):
        draft = data_dir / "run" / "recovered.sqlite"
        for left_over in draft.parent.glob(f"{draft.name}*"):
            left_over.unlink()
        store, found = open_with(draft), Recovered(rebuilt=True)
        with store.ledger.transaction():
            last_used = _recover_turns(store, digests, found)
            _recover_versions(store, found, last_used)
            _recover_lessons(store, found)
            if store.is_owner:
                store.clock.start()
        _recover_people(store, found)
        store.ledger.close()
        _set_aside(path)
        commit_path(draft, path)
    return found


def _set_aside(ledger: Path) -> None:
    """What is left may be of use to SQLite's own `.recover`. Its log must not meet the new ledger."""
    backup = ledger.parent / "backup"
    backup.mkdir(mode=0o700, exist_ok=True)
    attempt = len(list(backup.glob("*.damaged")))
    for path in ledger.parent.glob(f"{ledger.name}*"):
        if path.name in (ledger.name, f"{ledger.name}-wal") and path.stat().st_size:
            path.rename(backup / f"{path.name}.{attempt}.damaged")
        elif path.name in (ledger.name, f"{ledger.name}-wal", f"{ledger.name}-shm"):
            path.unlink()


@dataclass(frozen=True)
class _Entry:
    """What the ledger needs of a turn, without its prompt."""

    row: Json
    verdict: Verdict
    starts: list[bytes]

    @classmethod
    def of(cls, judged: JudgedTurn, shard: str | None, digests: Digests) -> Self:
        *starts, own = digests(judged.turn)
        return cls(_row(judged, shard) | {"reaches": own}, judged.verdict, starts[-_STARTS_KEPT:])

    def enter(self, store: Store) -> None:
        row, ledger = self.row, store.ledger
        follows = store.sessions.first_reached(reversed(self.starts))
        ledger.insert("turns", row | {"state": TurnState.OPEN, "reason": "", "follows": follows})
        ledger.execute(  # an update, which the running totals follow
            "UPDATE turns SET state = ?, reason = ?, reward = ? WHERE turn_id = ?",
            *(row["state"], row["reason"], self.verdict.reward, row["turn_id"]),
        )
        ledger.execute(
            "INSERT INTO sessions (session_id, created_at, last_seen, turns, closed_at)"
            " VALUES (?1, ?2, ?2, 1, ?2)"
            " ON CONFLICT DO UPDATE SET last_seen = max(last_seen, ?2), turns = turns + 1",
            row["session_id"],
            row["created_at"],
        )
        self.start_history(store)

    def start_history(self, store: Store) -> None:
        turn_id, revision, at = (self.row[name] for name in ("turn_id", "revision", "created_at"))
        store.ledger.execute(
            "UPDATE turns SET next_role = ? WHERE turn_id = ?", self.row["next_role"], turn_id
        )
        if self.verdict.source is not Source.NONE and not store.feedback.history([turn_id])[turn_id]:
            store.feedback.insert(turn_id, as_feedback(self.verdict, revision, at))


def _row(judged: JudgedTurn, shard: str | None) -> Json:
    turn, verdict, said = judged.turn, judged.verdict, judged.next_state
    by_person = verdict.source is Source.FEEDBACK or (said is not None and said.role == "user")
    reason = Exclusion.UNJUDGED if verdict.source is Source.NONE else Exclusion.RECOVERED
    return {
        "turn_id": turn.turn_id,
        "session_id": turn.session_id,
        "created_at": turn.created_at,
        "link": turn.link,
        "policy_version": turn.policy_version,
        "parent_id": turn.parent_id,
        "asked": asked(turn),
        "shard": shard,
        "revision": judged.revision,
        "consumed": judged.revision + 1,
        "withdrawn": judged.revision + 1,
        "next_role": said and said.role,
        "has_user_hint": by_person and bool(verdict.hints),
        "state": TurnState.EXCLUDED,
        "reason": Exclusion.SECRET if has_secret(turn.raw_reply) else reason,
        "pushed": True,
    }


def _recover_turns(store: Store, digests: Digests, found: Recovered) -> dict[str, float]:
    """Returns when each model last sampled a turn.

    A crash may have left a shard beside its replacement. The earlier one stays unknown to the ledger.
    """
    shards: dict[str, list[_Entry]] = {}
    last_used: dict[str, float] = {}
    for path, turns in _own_shards(store, found):
        shards[path] = [_Entry.of(judged, path, digests) for judged in turns]
        for turn in (judged.turn for judged in turns):
            last_used[turn.model] = max(turn.created_at, last_used.get(turn.model, 0))

    def recency(path: str) -> tuple[str, int, int]:
        """The second in its name. Within that, a replacement has more turns, or later revisions."""
        return path.rpartition("-")[0], len(shards[path]), sum(each.row["revision"] for each in shards[path])

    entries: dict[str, _Entry] = {}
    for path in sorted(shards, key=recency, reverse=True):
        if not any(each.row["turn_id"] in entries for each in shards[path]):
            entries |= {each.row["turn_id"]: each for each in shards[path]}
            file = store.shards.folder / path
            shard = path, checksum_of(file.read_bytes()), len(shards[path]), file.stat().st_mtime
            store.ledger.execute(INSERT_SHARD, "live", *shard)
    for entry in sorted(entries.values(), key=lambda entry: entry.row["created_at"]):
        entry.enter(store)
    found.turns = len(entries)
    return last_used


def _recover_versions(store: Store, found: Recovered, last_used: dict[str, float]) -> None:
    """A model that was only taught lessons has no turn, so its versions count as uses too."""
    folders = [path for path in (store.data_dir / "versions").iterdir() if VERSION_NAME.fullmatch(path.name)]
    folders = [
        path
        for path in folders
        if not store.versions.get(path.name) and path.name != store.versions.candidate()
    ]
    whole: list[tuple[Manifest, float]] = []
    for made_at, folder in sorted((path.stat().st_mtime, path) for path in folders):
        if (problem := damage(folder)) or (manifest := read_manifest(folder)) is None:
            found.unreadable[str(folder)] = str(problem)
            continue
        whole.append((manifest, made_at))
        if manifest.model:
            last_used = last_used | {manifest.model: max(made_at, last_used.get(manifest.model, 0))}
    store.models.recover(last_used)
    for manifest, made_at in whole:
        other_model = manifest.model if manifest.model in store.models.earlier() else None
        store.versions.add(replace(manifest.as_candidate(made_at), other_model=other_model))
        found.versions.append(manifest.name)
    # For all we know, a version learned from every turn before it. `forget` must name it, so record that,
    # with an empty range of revisions.
    store.ledger.execute(
        "INSERT INTO version_turns (turn_id, version, revision) SELECT turn_id, own.name, -1"
        " FROM versions AS own LEFT JOIN versions AS parent ON parent.name = own.parent"
        " JOIN turns ON turns.created_at BETWEEN coalesce(parent.created_at, 0) AND own.created_at"
        f" WHERE own.name {AMONG}",
        serial.array(found.versions),
    )


def _recover_lessons(store: Store, found: Recovered) -> None:
    try:
        found.lessons = restore_copy(store, found.versions)
    except ValueError as error:
        found.unreadable[str(copy_path(store.data_dir))] = str(error)


def _recover_people(store: Store, found: Recovered) -> None:
    if store.is_owner:
        people, passed_over = People(store).recover()
        found.people = [each.name for each in people]
        found.unreadable |= passed_over


def _catch_up(store: Store, digests: Digests) -> Recovered:
    """For a ledger that is whole: take in a shard that was put back, and all that is newer than it."""
    found = Recovered(rebuilt=False)
    store.shards.verify()
    for path, turns in _own_shards(store, found):
        file = store.shards.folder / path
        with store.shards.unchanging():
            wanted = [judged for judged in turns if _is_missed(store, judged)]
            ids = [judged.turn.turn_id for judged in wanted]
            outdated = f"SELECT turn_id FROM turns WHERE turn_id {AMONG} AND shard IS NOT NULL"
            store.shards.erase([turn_id for (turn_id,) in store.ledger.execute(outdated, serial.array(ids))])
            with store.shards.swapping(encode([to_batch(wanted)]), ids) as shard:
                for judged in wanted:
                    _take_back(store, _Entry.of(judged, shard, digests))
            found.turns += len(wanted)
            file.unlink()  # the rest of it is forgotten, or is held elsewhere
            file.with_suffix(".corrupt").unlink(missing_ok=True)
    with store.ledger.transaction():
        _recover_versions(store, found, {})
        _recover_lessons(store, found)
    if not store.ledger.value("SELECT 1 FROM turns WHERE shard IS NULL AND state IN ('excluded', 'trained')"):
        for placeholder in store.shards.folder.glob("*/*.corrupt"):  # of a shard that was only merged away
            if not placeholder.stat().st_size:
                placeholder.unlink()
    found.unreadable = {path: why for path, why in found.unreadable.items() if Path(path).exists()}
    store.shards.review_alert()
    return found


def _is_missed(store: Store, judged: JudgedTurn) -> bool:
    """Whether the turn is wanted, and the ledger has no content of it that is as recent."""
    return not store.ledger.value(
        "SELECT 1 FROM forgotten_turns WHERE turn_id = ?1 UNION ALL"
        " SELECT 1 FROM turns LEFT JOIN unsealed USING (turn_id) WHERE turn_id = ?1"
        " AND ((shard IS NOT NULL AND revision >= ?2) OR (turn IS NOT NULL AND revision > ?2))",
        judged.turn.turn_id,
        judged.revision,
    )


def _take_back(store: Store, entry: _Entry) -> None:
    """A turn that the ledger knows up to this revision goes on as it was. Any other counts as recovered."""
    turn_id, ledger = entry.row["turn_id"], store.ledger
    query = "SELECT 1 FROM turns WHERE turn_id = ? AND revision >= ? AND state IN ('excluded', 'trained')"
    if ledger.value(query, turn_id, entry.row["revision"]):
        query = (
            "UPDATE turns SET state = 'ready', reason = '' WHERE turn_id = ? AND reason = ? AND revision = ?"
        )
        ledger.execute(query, turn_id, Exclusion.CORRUPT, entry.row["revision"])
        entry.start_history(store)
    else:
        ledger.execute("DELETE FROM turns WHERE turn_id = ?", turn_id)
        entry.enter(store)


def _own_shards(store: Store, found: Recovered) -> Iterator[tuple[str, list[JudgedTurn]]]:
    """The shards that the ledger does not know, newest first. One under another name is left alone."""
    for file in sorted(untracked_files(store), reverse=True):
        path = str(file.relative_to(store.shards.folder))
        if file.suffix == ".corrupt":
            found.unreadable[str(file)] = "it was found damaged earlier"
        elif _OUR_SHARD.fullmatch(path):
            try:
                if turns := read_shard(file):
                    yield path, turns
            except CorruptShardError as error:
                found.unreadable[str(file)] = str(error).partition("\n")[0]
