"""Files on a disk that may fill or lose power: atomic writes, checksums, and whether there is room."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

_FULL_BELOW_BYTES = 2**20


def full_disk(folder: Path) -> str | None:
    """A sentence that says so, if the disk of this folder, or of its nearest parent, is full."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if shutil.disk_usage(nearest).free >= _FULL_BELOW_BYTES:
        return None
    return (
        f"The disk that holds {folder} is full, so nothing new is stored or learned. Make room there: "
        "`logs/`, `demo/` and `evaluations/` in it can go, and retention.versions bounds `versions/`."
    )


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees all of `content` or none."""
    path.parent.mkdir(exist_ok=True)
    try:
        temporary_path(path).write_bytes(content)
        commit_path(temporary_path(path), path)
    finally:
        temporary_path(path).unlink(missing_ok=True)


def checksum_of(content: bytes) -> str:
    """The SHA-256 of a shard. Without one, a changed byte can pass as another token id."""
    return hashlib.sha256(content).hexdigest()


def temporary_path(path: Path) -> Path:
    return path.with_suffix(".tmp")


def commit_path(temporary: Path, final: Path) -> None:
    for path in [*temporary.rglob("*"), temporary]:
        sync(path)
    temporary.rename(final)
    sync(final.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def empty_logs(data_dir: Path) -> None:
    """We log no conversation, but a traceback may quote one in any form. Writers append, and go on."""
    for path in (data_dir / "logs").rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            os.truncate(path, 0)
