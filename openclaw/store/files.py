"""Make a finished file or folder appear under its name at once, and stay through a loss of power."""

import os
from pathlib import Path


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
