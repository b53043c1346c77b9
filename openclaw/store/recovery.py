"""Rebuild a lost ledger from the shards and the versions, or take back a shard that was restored.

Neither says what was rolled back or rejected. So recovered turns are excluded, recovered versions are
candidates, and the base serves, until the person chooses otherwise.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from filelock import FileLock

from openclaw.errors import UserError
from openclaw.records import Exclusion, Json, JudgedTurn, Source, TurnState, Verdict
from openclaw.redact import has_secret
from openclaw.store import Store, serial
from openclaw.store.feedback import as_feedback
from openclaw.store.files import checksum_of, commit_path
from openclaw.store.ledger import AMONG, Ledger
from openclaw.store.lineage import asked
from openclaw.store.runtime import Runtime
from openclaw.store.shard_format import CorruptShardError, encode, read_shard, to_batch
from openclaw.store.untracked_shards import untracked_files
from openclaw.store.version_files import VERSION_NAME, damage, read_manifest

NOT_RECOVERABLE = (
    "turns that were still waiting for feedback or a verdict",
    "which version served, and which were rolled back",
    "which turns were trained on or rejected",
    "the history behind each verdict",
    "the gate's findings and the training metrics",
)

_OUR_SHARD = re.compile(r"\d{4}-\d\d-\d\d/\d{6}-[0-9a-f]{12}\.arrow")


@dataclass
class Recovered:
    rebuilt: bool
    """The ledger was lost. Otherwise only the turns of damaged shards were looked for."""
    turns: int = 0
    versions: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why each of these files or folders was passed over."""


def recover(data_dir: Path) -> Recovered:
    """The new ledger appears whole or not at all, so after a crash this can be run again."""
    if not Store.exists(data_dir):
        raise UserError(f"Nothing has run on {data_dir}, so there is nothing to recover. Set data_dir.")
    path = Store.ledger_path(data_dir)
    if not Store.has_lost_ledger(data_dir) and Ledger(path).is_whole():
        return _take_back_shards(Store(data_dir))
    if running := Runtime(data_dir / "run").writers():
        raise UserError(f"Stop what is running on {data_dir} first ({', '.join(running)}).")

    (data_dir / "run").mkdir(mode=0o700, exist_ok=True)
    with FileLock(data_dir / "run" / "forget.lock"):
        draft = data_dir / "run" / "recovered.sqlite"
        for left_over in draft.parent.glob(f"{draft.name}*"):
            left_over.unlink()
        store, found = Store(data_dir, ledger=draft), Recovered(rebuilt=True)
        with store.ledger.transaction():
            _recover_turns(store, found)
            _recover_versions(store, found)
            store.clock.start()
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
class _Shard:
    """What the ledger needs of a file, without its prompts."""

    path: str
    checksum: str
    written_at: float
    model: str
    rows: list[Json]
    verdicts: list[Verdict]

    @classmethod
    def of(cls, store: Store, file: Path, turns: list[JudgedTurn]) -> Self:
        path = str(file.relative_to(store.shards.folder))
        rows, verdicts = [_row(judged, path) for judged in turns], [judged.verdict for judged in turns]
        return cls(
            path, checksum_of(file.read_bytes()), file.stat().st_mtime, turns[0].turn.model, rows, verdicts
        )

    def recency(self) -> tuple[str, int, int]:
        """The second in its name. Within that, a replacement has more turns, or later revisions."""
        return self.path.rpartition("-")[0], len(self.rows), sum(row["revision"] for row in self.rows)


def _row(judged: JudgedTurn, shard: str) -> Json:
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


def _recover_turns(store: Store, found: Recovered) -> None:
    """Shards that were copied in stay unknown to the ledger, and so does one that a later one replaced."""
    shards = [
        _Shard.of(store, file, turns)
        for file, turns in _readable(store, found)
        if _OUR_SHARD.fullmatch(str(file.relative_to(store.shards.folder)))
    ]
    turns: dict[str, tuple[Json, Verdict]] = {}
    for shard in sorted(shards, key=_Shard.recency, reverse=True):
        if not any(row["turn_id"] in turns for row in shard.rows):
            turns |= {row["turn_id"]: (row, v) for row, v in zip(shard.rows, shard.verdicts, strict=True)}
            entry = shard.path, shard.checksum, len(shard.rows), shard.written_at
            store.ledger.execute("INSERT INTO shards VALUES (?, 'live', ?, ?, ?)", *entry)
            store.health.set_note("model", shard.model)

    for row, verdict in sorted(turns.values(), key=lambda turn: turn[0]["created_at"]):
        store.ledger.insert("turns", row | {"state": TurnState.OPEN, "reason": ""})
        store.ledger.execute(  # an update, which the running totals follow
            "UPDATE turns SET state = ?, reason = ?, reward = ? WHERE turn_id = ?",
            *(row["state"], row["reason"], verdict.reward, row["turn_id"]),
        )
        if verdict.source is not Source.NONE:
            store.feedback.insert(row["turn_id"], as_feedback(verdict, row["revision"], row["created_at"]))
    store.ledger.execute(
        "INSERT INTO sessions (session_id, created_at, last_seen, turns, closed_at)"
        " SELECT session_id, min(created_at), max(created_at), count(*), max(created_at)"
        " FROM turns GROUP BY session_id"
    )
    found.turns = len(turns)


def _recover_versions(store: Store, found: Recovered) -> None:
    folders = [path for path in (store.data_dir / "versions").iterdir() if VERSION_NAME.fullmatch(path.name)]
    for folder in sorted(folders, key=lambda path: path.stat().st_mtime):
        if (problem := damage(folder)) or (manifest := read_manifest(folder)) is None:
            found.unreadable[str(folder)] = str(problem)
            continue
        store.versions.add(manifest.as_candidate(folder.stat().st_mtime))
        store.health.set_note("model", store.health.note("model") or manifest.model)
        found.versions.append(folder.name)
    # For all we know, a version learned from every turn before it. `forget` must name it, so record that,
    # with an empty range of revisions.
    store.ledger.execute(
        "INSERT INTO version_turns (turn_id, version, revision) SELECT turn_id, own.name, -1"
        " FROM versions AS own LEFT JOIN versions AS parent ON parent.name = own.parent"
        " JOIN turns ON turns.created_at BETWEEN coalesce(parent.created_at, 0) AND own.created_at"
    )


def _take_back_shards(store: Store) -> Recovered:
    """Find the turns whose shard was damaged in the files that the ledger does not know."""
    found = Recovered(rebuilt=False)
    store.shards.verify()
    query = "SELECT turn_id, revision FROM turns WHERE shard IS NULL AND state IN ('excluded', 'trained')"
    for file, turns in _readable(store, found):
        with store.shards.unchanging():
            lost = set(map(tuple, store.ledger.execute(query)))
            if not (wanted := [judged for judged in turns if (judged.turn.turn_id, judged.revision) in lost]):
                continue
            ids = [judged.turn.turn_id for judged in wanted]
            with store.shards.swapping(encode([to_batch(wanted)]), ids):
                store.ledger.execute(
                    f"UPDATE turns SET state = 'ready', reason = '' WHERE turn_id {AMONG} AND reason = ?",
                    serial.array(ids),
                    Exclusion.CORRUPT,
                )
            found.turns += len(wanted)
            if len(wanted) == len(turns):
                file.unlink()
                file.with_suffix(".corrupt").unlink(missing_ok=True)
    found.unreadable = {path: why for path, why in found.unreadable.items() if Path(path).exists()}
    store.shards.review_alert()
    return found


def _readable(store: Store, found: Recovered) -> Iterator[tuple[Path, list[JudgedTurn]]]:
    """The shards that the ledger does not know, one at a time. Notes those that cannot be read."""
    for file in sorted(untracked_files(store)):
        if file.suffix == ".corrupt":
            found.unreadable[str(file)] = "it was found damaged earlier"
        elif file.suffix == ".arrow":
            try:
                if turns := read_shard(file):
                    yield file, turns
            except CorruptShardError as error:
                found.unreadable[str(file)] = str(error).partition("\n")[0]
