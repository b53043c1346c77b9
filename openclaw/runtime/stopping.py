"""End a `data_dir`'s loop from another process."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from openclaw.errors import UserError
from openclaw.runtime.processes import POLL_S
from openclaw.runtime.stages import MODULES
from openclaw.store.locks import Processes

PATIENCE_S = 120.0
"""Longer than all the periods of grace that a loop gives its own processes."""

_OWNERS = ("openclaw-rl", "supervisor")
"""The locks of the command, and of the flow, which is all that a deployment's run has."""
_UNNAMED_S = 2.0
"""How long a lock may be held before its file names the holder."""


def stop_loop(processes: Processes, on_signal: Callable[[int], None]) -> bool:
    """Ask the loop's topmost process to stop, and wait for it and its stages. False if nothing ran."""
    if not _running(processes):
        return False
    if owner := _owner(processes):
        try:
            with suppress(psutil.NoSuchProcess):
                owner.terminate()
                owner.send_signal(signal.SIGCONT)  # it may be suspended, by Ctrl-Z
        except psutil.AccessDenied:
            raise UserError(f"The loop, process {owner.pid}, is another user's. Stop it as them.") from None
        on_signal(owner.pid)
    deadline = time.monotonic() + PATIENCE_S
    while _is_alive(owner) or _running(processes):
        if time.monotonic() > deadline:
            raise UserError(
                f"The loop has not ended in {PATIENCE_S:.0f} s, and nothing was killed. "
                + (f"`kill -9 {owner.pid}` ends it." if owner and _is_alive(owner) else "See its logs.")
            )
        time.sleep(POLL_S)
    return True


def _running(processes: Processes) -> bool:
    return any(map(processes.is_held, (*_OWNERS, *MODULES)))


def _owner(processes: Processes) -> psutil.Process | None:
    """None if it has gone, and only stages are left, which then end by themselves."""
    deadline = time.monotonic() + _UNNAMED_S
    while lock := next(filter(processes.is_held, _OWNERS), None):
        if holder := processes.holder(lock):
            return holder
        if time.monotonic() > deadline:
            raise UserError(
                "A loop is running, but its process cannot be identified, so nothing was signalled. It may "
                "be another user's, in another container or of an earlier release. Stop it where it runs."
            )
        time.sleep(POLL_S)
    return None


def _is_alive(process: psutil.Process | None) -> bool:
    try:
        return process is not None and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
