"""Which processes are running on a `data_dir`, and where they listen: lock files under `run/`."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from openclaw.errors import UserError

if TYPE_CHECKING:
    import psutil


@dataclass(frozen=True)
class Address:
    url: str
    key: str | None = field(default=None, repr=False)


class Processes:
    """Locks and addresses. The kernel drops a lock when its holder dies, so none is ever stale."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def hold(self, name: str, *, wait_s: float = 2) -> Iterator[None]:
        """Hold the lock of `name` for the block, or raise `UserError` if another process keeps it."""
        deadline = time.monotonic() + wait_s
        with (self._folder / f"{name}.lock").open("a") as file:
            while not _try_lock(file.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise UserError(
                        f"Another {name} is running on {self._folder.parent}. "
                        "Stop it, or set another data_dir."
                    )
                time.sleep(0.05)
            with suppress(OSError):  # on a full disk the lock still holds
                file.truncate(0)
                os.write(file.fileno(), str(os.getpid()).encode())
            yield

    def holder(self, name: str) -> "psutil.Process | None":
        """The process that holds a lock, if that is certain: the file names it, and it has that file open.

        The number alone proves nothing, since it may be from before a reboot or from another container.
        """
        import psutil

        path = self._folder / f"{name}.lock"
        with suppress(OSError, ValueError, OverflowError, psutil.Error):
            if self.is_held(name):
                process, lock = psutil.Process(int(path.read_bytes())), path.stat()
                if any(_is_file(each.path, lock) for each in process.open_files()):
                    return process
        return None

    def is_held(self, name: str) -> bool:
        try:
            with (self._folder / f"{name}.lock").open() as file:
                return not _try_lock(file.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def writers(self) -> list[str]:
        """The live processes that keep the ledger open to write to it."""
        return [name for name in ("gateway", "scorer", "trainer", "replay") if self.is_held(name)]

    @contextmanager
    def announce(self, name: str, address: Address) -> Iterator[None]:
        """Let other processes find this server for as long as the block runs."""
        path = self._folder / f"{name}.json"
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            json.dump(asdict(address), file)
            file.flush()
            draft.rename(path)
            try:
                yield
            finally:
                path.unlink(missing_ok=True)

    def find(self, name: str) -> Address | None:
        """Where the live server of that name listens."""
        try:
            with (self._folder / f"{name}.json").open() as file:
                return None if _try_lock(file.fileno(), fcntl.LOCK_SH) else Address(**json.load(file))
        except FileNotFoundError:
            return None


def _is_file(path: str, file: os.stat_result) -> bool:
    try:
        return os.path.samestat(Path(path).stat(), file)
    except OSError:
        return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
