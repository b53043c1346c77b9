"""Find the logs in a file, a zip or a folder, and stream their records. Nothing is unpacked or written."""

import io
import json
import os
import re
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import ijson
import pyarrow as pa

LONGEST_LINE = 64 * 2**20
"""Characters. A line may hold images."""

_HEAD = 2**16
_COMPRESSIONS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x1f\x8b": "gzip"}
_MAY_BE_A_LOG = re.compile(
    r"(?!\._|file[-_]).*\.(?:json|ndjson|jsonl(?:\.[^/]*)?)|.*conversations.*\.zip|openclaw-agent\.sqlite",
    re.I,
)
"""In a zip or a folder. ChatGPT's export names what was uploaded `file-…`."""
_NOT_SEARCHED = {".git", "node_modules"}
_LONE_SURROGATE = re.compile(
    r"\\u[dD](?:[89abAB]\w\w(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]\w\w\\u[dD])[c-fC-F]\w\w)"
)
_PREFIXES = (
    (r"\[[^\n]*\]\s*\n\s*\[", None),
    (r"\[", "item"),
    (r'\{\s*"conversations"\s*:\s*\[', "conversations.item"),
    (r"\{(?:[^\n]*[\[,])?[ \t]*\n", ""),
)
"""By how a text begins: where ijson finds its records, or None for JSON Lines."""

_READ_ERRORS = (OSError, EOFError, BadZipFile, zlib.error, sqlite3.Error, RuntimeError, ijson.JSONError)
"""Among them, `zipfile` raises `RuntimeError` for a password or an unknown compression."""


class Unreadable(Exception):
    """The rest of a file cannot be read. The message quotes none of it."""


@dataclass
class Log:
    """A file, or a member of a zip."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]
    path: Path | None = None
    done: int = 0
    """How much of `size` has been read."""

    def records(self, on_broken: Callable[[str], None] = lambda place: None) -> Iterator[Any]:
        """`on_broken` is told the place of each line that is no JSON. Raises `Unreadable`."""
        try:
            with self.open() as raw:
                magic = raw.read(16)
                raw.seek(0)
                if self.path and magic == b"SQLite format 3\0":
                    yield from self._openclaw_events(self.path, on_broken)
                    return
                codec = next((name for start, name in _COMPRESSIONS.items() if magic.startswith(start)), None)
                for record in self._parsed(
                    pa.input_stream(raw, compression=codec) if codec else raw, on_broken
                ):
                    self.done = raw.tell()
                    yield record
        except _READ_ERRORS as error:
            raise Unreadable(f"{self.name}: {_problem(error)}") from None

    def _parsed(self, stream: Any, on_broken: Callable[[str], None]) -> Iterator[Any]:
        buffered = io.BufferedReader(stream, _HEAD)
        head = buffered.peek(_HEAD)
        encoding = json.detect_encoding(head)
        text = io.TextIOWrapper(buffered, encoding, errors="replace")
        start = head.decode(encoding, "replace").lstrip().replace("\r", "")
        prefix = next((prefix for pattern, prefix in _PREFIXES if re.match(pattern, start)), None)
        if prefix is not None:
            yield from ijson.items(_WellFormed(text), prefix, multiple_values=True)
            return
        for number, line in enumerate(_lines(text), 1):
            try:
                if not line.isspace():
                    yield json.loads(line.lstrip("\ufeff"))
            except (ValueError, RecursionError):
                on_broken(f"{self.name}, line {number}")

    def _openclaw_events(self, path: Path, on_broken: Callable[[str], None]) -> Iterator[Any]:
        """Each session's events, after a header that has its row as `window`. OpenClaw may be running."""
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            if not database.execute(
                "SELECT 1 FROM sqlite_master WHERE name = 'transcript_events'"
            ).fetchone():
                return
            windows = database.execute("SELECT * FROM session_windows").fetchall()
            for number, window in enumerate(windows):
                self.done = self.size * number // len(windows)
                yield {"type": "session", "id": window["session_id"], "window": dict(window)}
                query = "SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq"
                for row in map(dict, database.execute(query, [window["session_id"]])):
                    try:
                        event = json.loads(row["event_json"] or _unpacked(row["event_zstd"]))
                    except (ValueError, OSError):
                        on_broken(f"{self.name}, session {row['session_id']}, event {row['seq']}")
                        continue
                    if isinstance(event, dict) and event.get("type") != "session":
                        yield event


def find_logs(path: Path, stack: ExitStack, on_unreadable: Callable[[str], None]) -> Iterator[Log]:
    """All that may be a log. The zips among them stay open as long as `stack`."""
    for file in _files_in(path, on_unreadable) if path.is_dir() else [path]:
        name = str(file.relative_to(path)) if path.is_dir() else file.name
        yield from _unzipped(
            Log(name, file.stat().st_size, partial(io.FileIO, file), file), stack, on_unreadable
        )


def _files_in(top: Path, on_unreadable: Callable[[str], None]) -> Iterator[Path]:
    walk = os.walk(top, onerror=lambda error: on_unreadable(f"{error.filename}: {error.strerror}"))
    for folder, folders, names in walk:
        folders[:] = sorted(set(folders) - _NOT_SEARCHED)
        chosen = (name for name in sorted(names) if _MAY_BE_A_LOG.fullmatch(name) or name.endswith(".zip"))
        yield from filter(Path.is_file, (Path(folder, name) for name in chosen))


def _unzipped(log: Log, stack: ExitStack, on_unreadable: Callable[[str], None], depth: int = 2) -> list[Log]:
    """The log itself, or its members if it is a zip. An export may come as a zip of zips."""
    try:
        with log.open() as raw:
            if not depth or raw.read(2) != b"PK":
                return [log]
        archive = stack.enter_context(ZipFile(stack.enter_context(log.open())))
    except _READ_ERRORS as error:
        on_unreadable(f"{log.name}: {_problem(error)}")
        return []
    members = [
        Log(f"{log.name}/{each.filename}", each.file_size, partial(archive.open, each))
        for each in sorted(archive.infolist(), key=lambda each: each.filename)
        if _MAY_BE_A_LOG.fullmatch(PurePosixPath(each.filename).name)
    ]
    return [each for member in members for each in _unzipped(member, stack, on_unreadable, depth - 1)]


class _WellFormed:
    """A text as UTF-8 for ijson, which gives up at the half of an emoji that a client has cut in two."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        parts = [self._text.read(size)]
        while "\\" in parts[-1][-12:]:  # so that no pair of escapes is split
            parts.append(self._text.read(256))
        return _LONE_SURROGATE.sub(r"\\ufffd", "".join(parts)).encode()


def _lines(text: IO[str]) -> Iterator[str]:
    """A line that is too long is never held whole, and comes as an empty string."""
    while line := text.readline(LONGEST_LINE):
        is_whole = len(line) < LONGEST_LINE or line.endswith("\n")
        while not is_whole and line and not line.endswith("\n"):
            line = text.readline(_HEAD)
        yield line if is_whole else ""


def _unpacked(blob: bytes) -> bytes:
    return bytes(pa.input_stream(pa.py_buffer(blob), compression="zstd").read())


def _problem(error: Exception) -> str:
    if isinstance(error, ijson.JSONError):
        return "its JSON is damaged or cut short"
    if isinstance(error, BadZipFile | zlib.error | EOFError):
        return "the zip is damaged or cut short"
    return getattr(error, "strerror", None) or str(error)
