"""A process's log file."""

import re
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

MAX_BYTES = 8 * 2**20
_TAIL_BYTES = 32 * 2**10
_TAIL_LINES = 20


class Log:
    """The process appends to the file itself, so it can go on logging when its supervisor is gone."""

    def __init__(self, data_dir: Path, name: str) -> None:
        self.path = data_dir / "logs" / f"{name}.log"
        self._attempt_start = 0

    def open_for_attempt(self) -> BinaryIO:
        self.trim()
        file = self.path.open("ab")
        self._attempt_start = file.tell()
        return file

    def trim(self) -> None:
        """Move the end of a full log to `<name>.log.1`. A full disk costs old lines and nothing else."""
        with suppress(OSError):
            if self.path.stat().st_size > MAX_BYTES:
                with self.path.open("r+b") as file:
                    file.seek(-MAX_BYTES, 2)
                    recent = file.read()
                    file.truncate(0)
                self._attempt_start = 0
                self.path.with_suffix(".log.1").write_bytes(recent)

    def user_error(self) -> str | None:
        """The message that `openclaw.stage.supervised` printed in the last attempt."""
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
