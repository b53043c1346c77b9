"""Read the text files that people give us, however their editor or spreadsheet saved them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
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
    """The file's text, in whichever encoding it was saved.

    Line breaks become `\\n`. A byte-order mark, an end-of-file mark and a surrounding code fence are removed.
    """
    import chardet

    with reading(path):
        raw = path.read_bytes()
    encoding = chardet.detect(
        raw, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(raw) + 1, prefer_superset=True
    )["encoding"]
    if encoding is None:
        raise UserError(f"{path} is not text. Save it as UTF-8, and a workbook as CSV.")
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError:
        raise UserError(f"{path} is cut short or mixes encodings. Save it as UTF-8.") from None
    text = re.sub(r"\r+\n?", "\n", text).lstrip("\ufeff").rstrip("\x1a")
    fenced = re.fullmatch(r"(?s)(\n*)```\w*(\n.*\n)```\s*", text)
    return fenced[1] + fenced[2] if fenced else text
