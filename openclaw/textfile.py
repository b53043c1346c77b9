"""Read the text files that people give us, however their editor or spreadsheet saved them."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from openclaw.errors import UserError


class BadLine(Exception):
    """What is wrong at one place in a file. `reading` adds the file's name."""

    def __init__(self, line: int, problem: str, unit: str = "line") -> None:
        super().__init__(f"{unit} {line}: {problem}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a `BadLine` or an `OSError` in the block into a `UserError` that names the file."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except BadLine as error:
        raise UserError(f"{path}, {error}") from None


def read_text(path: Path) -> str:
    """With `\\n` between its lines, and with no byte-order mark, end-of-file mark or code fence around it."""
    with reading(path):
        text = re.sub(r"\r+\n?", "\n", _decode(path.read_bytes())).lstrip("\ufeff").rstrip("\x1a")
    fenced = re.fullmatch(r"(?s)(\n*)```\w*(\n.*\n)```\s*", text)
    return fenced[1] + fenced[2] if fenced else text


def _decode(raw: bytes) -> str:
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise BadLine(1, "this is a workbook or an archive. Save it as UTF-8 text, a table as CSV.")
    encoding = _encoding(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        # Excel's plain "CSV" on a Western system. Runs of such bytes mean another code page.
        if encoding == "utf-8" and not re.search(rb"[\x80-\xff]{3}|[\xc2-\xdf][\x80-\xbf]|\0", raw):
            with suppress(UnicodeDecodeError):
                return raw.decode("cp1252")
        line = raw[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise BadLine(line, f"this is not {encoding.upper()} text. Save the file as UTF-8.") from None


def _encoding(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(raw[:2].find(0), "utf-8")
