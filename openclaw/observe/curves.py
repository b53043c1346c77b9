"""Training curves for TensorBoard: each version's metrics, copied from the ledger exactly once."""

import os
from collections.abc import Sequence
from typing import BinaryIO

from openclaw.records import Standing, Version
from openclaw.store import Store

_VERSIONS_AT_ONCE = 200


def write_curves(store: Store) -> None:
    """Append the versions that are new. Live training and replays are a TensorBoard run each."""
    for origin in ("online", "replay"):
        _write_run(store, origin)


def _write_run(store: Store, origin: str) -> None:
    """The ledger says how much of the file counts. What a crash left beyond that is written over."""
    path = store.data_dir / "tensorboard" / origin / "events.out.tfevents.openclaw"
    note = f"curves_{origin}"
    step, size = store.health.note(note) or (0, 0)
    if not path.is_file() or path.stat().st_size < size:
        step, size = 0, 0
    names = store.ledger.execute(
        "SELECT name FROM versions WHERE origin = ? ORDER BY rowid LIMIT ? OFFSET ?",
        origin,
        _VERSIONS_AT_ONCE,
        step,
    ).fetchall()
    if not (versions := [version for (name,) in names if (version := store.versions.get(name))]):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.truncate(size)
        _append(file, versions, first_step=step + 1)
        file.flush()
        os.fsync(file.fileno())
    store.health.set_note(note, (step + len(versions), path.stat().st_size))


def _append(file: BinaryIO, versions: Sequence[Version], first_step: int) -> None:
    """The step counts versions. Depth goes back at a rollback, and TensorBoard would drop what it passed."""
    # Imported at the first version, so that the gateway does not wait for it to start.
    from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
    from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

    writer = RecordWriter(file)
    if first_step == 1:
        writer.write(
            Event(wall_time=versions[0].created_at, file_version="brain.Event:2").SerializeToString()
        )
    for step, version in enumerate(versions, first_step):
        scalars = {f"train/{name}": value for name, value in version.metrics.items()} | {
            "version/depth": version.depth,
            "version/turns": version.turns,
            "version/rejected": version.standing == Standing.REJECTED,
        }
        event = Event(wall_time=version.created_at, step=step)
        for tag, value in scalars.items():
            if value is not None:  # the ledger's JSON has null for what was not finite
                event.summary.value.add(tag=tag, simple_value=float(value))
        writer.write(event.SerializeToString())
