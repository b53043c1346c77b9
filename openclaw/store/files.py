"""Make a finished file or folder appear under its name at once, and stay through a loss of power."""

import hashlib
import os
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees all of `content` or none."""
    path.parent.mkdir(exist_ok=True)
    try:
        temporary_path(path).write_bytes(content)
        commit_path(temporary_path(path), path)
    finally:
        temporary_path(path).unlink(missing_ok=True)


def checksum_of(content: bytes) -> str:
    """Arrow has none of its own: without one, a changed byte can pass as another token id."""
    return hashlib.sha256(content).hexdigest()


def temporary_path(path: Path) -> Path:
    return path.with_suffix(".tmp")


def commit_path(temporary: Path, final: Path) -> None:
    for path in [*temporary.rglob("*"), temporary]:
        _sync(path)
    temporary.rename(final)
    _sync(final.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
