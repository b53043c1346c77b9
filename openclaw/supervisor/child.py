"""One supervised process, with everything that it starts."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from openclaw.config import Config
from openclaw.stage import GRACE_S, encode_config
from openclaw.supervisor.logs import Log

POLL_S = 0.2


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
        self._log = log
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
        self._lifeline = self._process.stdin
        with suppress(BrokenPipeError):  # it has died already, and `poll` will say how
            self._lifeline.write(encode_config(config))
            self._lifeline.flush()

    def poll(self) -> int | None:
        """The exit status, once the process and all that it started are gone."""
        status = self._process.poll()
        if status is None:
            self._log.trim()
        elif not self._lifeline.closed:
            _kill_session(self._process.pid)
            with suppress(BrokenPipeError):
                self._lifeline.close()
        return status

    def wait(self) -> int:
        while (status := self.poll()) is None:
            time.sleep(POLL_S)
        return status

    def terminate(self) -> None:
        self._process.terminate()

    def kill_at(self, deadline: float) -> None:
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
    if status == -signal.SIGKILL:
        return "was killed, perhaps for want of memory"
    return (
        f"got signal {-status} ({signal.strsignal(-status)})"
        if status < 0
        else f"exited with status {status}"
    )


def _kill_session(session: int) -> None:
    """A session, not only a group: Ray gives its workers groups of their own."""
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
