"""The parent's side of a child process: starting it, its log, and stopping it with all its descendants."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import psutil

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.runtime.environment import stage_environment
from openclaw.runtime.signals import uninterrupted
from openclaw.runtime.stage_process import ANSWER_VARIABLE, GRACE_S, encode_config
from openclaw.store import Store
from openclaw.store.files import full_disk

POLL_S = 0.2
MAX_LOG_BYTES = 8 * 2**20
_TAIL_BYTES = 32 * 2**10
_TAIL_LINES = 20
_ROOM_TO_START_BYTES = 2**20

OnProgress = Callable[[Json], None]


class Log:
    """A process's log file. The process appends to it, so it can still log when its parent is gone."""

    def __init__(self, data_dir: Path, name: str) -> None:
        self.data_dir = data_dir
        self.path = data_dir / "logs" / f"{name}.log"
        self._attempt_start = 0

    def open_for_attempt(self) -> BinaryIO:
        """Open it for a new process. `user_error` and `tail` then read only what that process wrote."""
        self.trim()
        file = self.path.open("ab")
        self._attempt_start = file.tell()
        return file

    def trim(self) -> None:
        """Move the end of a full log to `<name>.log.1`. A full disk costs old lines and nothing else."""
        with suppress(OSError):
            if self.path.stat().st_size > MAX_LOG_BYTES:
                with self.path.open("r+b") as file:
                    file.seek(-MAX_LOG_BYTES, 2)
                    recent = file.read()
                    file.truncate(0)
                self._attempt_start = 0
                self.path.with_suffix(".log.1").write_bytes(recent)

    def user_error(self) -> str | None:
        """The message that `openclaw.runtime.stage_process.supervised` printed in the last attempt."""
        messages = re.findall(r"^error: (.*(?:\n+  .*)*)", self._recent(), re.MULTILINE)
        return messages[-1].replace("\n  ", "\n") if messages else None

    def tail(self) -> str:
        return textwrap.indent("\n".join(self._recent().strip().splitlines()[-_TAIL_LINES:]), "  ")

    def _recent(self) -> str:
        try:
            with self.path.open("rb") as file:
                if (size := file.seek(0, 2)) < self._attempt_start:  # `forget` has emptied it
                    self._attempt_start = 0
                file.seek(max(self._attempt_start, size - _TAIL_BYTES))
                return file.read().decode(errors="replace")
        except OSError:
            return ""


class StageEnded(Exception):
    """A process ended by itself. The message is safe to show in Prefect and in alerts; the log may not be."""

    def __init__(self, message: str, log: Log | None = None) -> None:
        super().__init__(message)
        self.log = log

    def with_log_tail(self) -> UserError:
        """The error for the terminal. On a full disk the log was cut short, so the disk is named instead."""
        if self.log is None:
            return UserError(str(self))
        return disk_error(self.log.data_dir) or UserError(f"{self}\n{self.log.tail()}")


class StageCrashed(StageEnded):
    """All the processes of the attempt are gone, and another attempt may do better."""


class StageFailed(StageEnded, UserError):
    """No further attempt will help."""


def disk_error(data_dir: Path) -> UserError | None:
    """The error to show if `data_dir` takes no writes. A test write also finds an exceeded quota."""
    try:
        with tempfile.TemporaryFile(dir=data_dir) as probe:
            probe.write(os.urandom(_ROOM_TO_START_BYTES))  # zeros take no room on a disk that compresses
    except OSError as error:
        advice = "Free some space on that disk, or set another data_dir."
        return UserError(full_disk(data_dir) or f"Cannot write to {data_dir}: {error.strerror}. {advice}")
    return None


class Child:
    """Runs `python -m <module>` in a session of its own, where the terminal's Ctrl-C does not reach it."""

    def __init__(
        self,
        module: Sequence[str],
        config: Config,
        log: Log,
        environment: Mapping[str, str],
        *,
        cwd: Path | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.log = log
        with log.open_for_attempt() as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", *module],  # -P: the working directory holds no module of ours
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=cwd,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        assert self._process.stdin
        self._stdin = self._process.stdin  # held open: the child exits when it closes
        with suppress(BrokenPipeError):  # it has died already, and `poll` will say how
            self._stdin.write(encode_config(config))
            self._stdin.flush()

    def poll(self) -> int | None:
        """None while the process runs. Afterwards its exit status, and its descendants have been killed."""
        status = self._process.poll()
        if status is None:
            self.log.trim()
        elif not self._stdin.closed:
            _kill_session(self._process.pid)
            with suppress(BrokenPipeError):
                self._stdin.close()
        return status

    def wait(self) -> int:
        while (status := self.poll()) is None:
            time.sleep(POLL_S)
        return status

    def terminate(self) -> None:
        self._process.terminate()

    def kill_at(self, deadline: float) -> None:
        """Wait for the process until `deadline`, on the monotonic clock, and then kill it."""
        try:
            self._process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            with suppress(psutil.NoSuchProcess):  # whatever hangs may be in a session of its own
                _kill(psutil.Process(self._process.pid).children(recursive=True))
            self._process.kill()
        self.wait()


def stop(children: Sequence[Child], grace_s: float = GRACE_S) -> None:
    """Ask them all to stop, and kill those that have not after `grace_s`."""
    deadline = time.monotonic() + grace_s
    for child in children:
        child.terminate()
    for child in children:
        child.kill_at(deadline)


def describe_exit(status: int) -> str:
    """An exit status in words that complete "The trainer …"."""
    if status == -signal.SIGKILL:
        return "was killed, perhaps for want of memory"
    return (
        f"got signal {-status} ({signal.strsignal(-status)})"
        if status < 0
        else f"exited with status {status}"
    )


def run_to_end(
    config: Config,
    name: str,
    module: Sequence[str],
    on_progress: OnProgress,
    *,
    environment: Mapping[str, str] | None = None,
    grace_s: float = GRACE_S,
    pass_fds: Sequence[int] = (),
) -> Json:
    """Run a job, which is a module that calls `stage_process.run_job`, and return its result.

    Raises `StageFailed` for its `UserError`, and `StageCrashed` for any other end. However this call ends,
    the process and its descendants are gone by then. It takes no lock, so it runs beside a live loop.
    """
    Store(config.data_dir)  # creates the folder for the log
    log = Log(config.data_dir, name)
    ours, theirs = os.pipe()
    outcome: Json = {}
    try:
        environment = {**(environment or stage_environment(config)), ANSWER_VARIABLE: str(theirs)}
        child = Child(module, config, log, environment, pass_fds=[theirs, *pass_fds])
        try:
            for message in _messages(child, ours):
                if "progress" in message:
                    on_progress(message["progress"])
                else:
                    outcome = message
        finally:
            with uninterrupted():
                stop([child], grace_s)
    finally:
        os.close(ours)
        os.close(theirs)
    if "error" in outcome:
        raise StageFailed(outcome["error"])
    if "result" not in outcome:
        status = child.wait()
        how = describe_exit(status) if status else "was stopped from outside"
        raise StageCrashed(f"The {name} {how}. Its log is {log.path}.", log)
    result: Json = outcome["result"]
    return result


def _messages(child: Child, pipe: int) -> Iterator[Json]:
    unfinished = b""
    while True:
        has_ended = child.poll() is not None
        if select.select([pipe], [], [], 0 if has_ended else POLL_S)[0]:
            *lines, unfinished = (unfinished + os.read(pipe, 2**16)).split(b"\n")
            yield from map(json.loads, lines)
        elif has_ended:
            return


def _kill_session(session: int) -> None:
    """Kill every process of a session. Killing the group would miss Ray's workers, which have their own."""
    while members := [process for process in psutil.process_iter() if _lives_in(process, session)]:
        _kill(members)
        time.sleep(0.02)


def _kill(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _lives_in(process: psutil.Process, session: int) -> bool:
    try:
        if process.pid == 0 or os.getsid(process.pid) != session:  # to getsid, 0 means the caller
            return False
        # A process reads as a zombie while its other threads still hold its files and memory.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except (OSError, psutil.Error):
        return False
