"""Read the text and YAML files that people give us, however they were saved."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator

from openclaw.errors import UserError
from openclaw.records import Json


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


_QUOTE_IT = "Indent with spaces, and put text that holds any of : # * & ! \\ in 'single quotes'."


class NullWord(str):
    """An unquoted `null`, `~` or empty value: None to an optional field, and plain text to any other."""


class _Loader(yaml.SafeLoader):
    """A YAML loader that keeps every scalar as text, and refuses duplicate keys."""

    def text(self, node: yaml.ScalarNode) -> str:
        return str(self.construct_scalar(node))

    def null_word(self, node: yaml.ScalarNode) -> NullWord:
        if not node.value and node.end_mark.index > node.start_mark.index:
            raise BadLine(node.start_mark.line + 1, f"YAML takes this value for an anchor. {_QUOTE_IT}")
        return NullWord(node.value)

    def sequence(self, node: yaml.SequenceNode) -> list[Any]:
        return self.construct_sequence(node)

    def mapping(self, node: yaml.MappingNode) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if (name := str(key.value)) in seen:
                raise BadLine(key.start_mark.line + 1, f"duplicate key {name}. Give it once.")
            seen.add(name)
        return self.construct_mapping(node)


for _tag in ("bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.text)
_Loader.add_constructor("tag:yaml.org,2002:null", _Loader.null_word)
_Loader.add_constructor("tag:yaml.org,2002:seq", _Loader.sequence)
_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.mapping)


def parse_yaml(text: str) -> list[Any]:
    """The non-empty documents in `text`. Raises `BadLine`, which quotes no value: it may be a key."""
    return [each for each in _documents(text, yaml.load_all) if not isinstance(each, NullWord)]


def compose_yaml(text: str) -> list[yaml.Node]:
    """Like `parse_yaml`, but as nodes, which know their lines."""
    return [node for node in _documents(text, yaml.compose_all) if node.value != ""]


def _documents(text: str, read: Callable[[str, type[_Loader]], Iterator[Any]]) -> list[Any]:
    # Text that was copied from a web page is indented with no-break spaces.
    text = re.sub(r"(?m)(?:^|(?<=[:-]))[ \xa0]+", lambda spaces: " " * len(spaces[0]), text)
    try:
        return list(read(text, _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r"\b(alias|tag|handle) '.*", r"\1", str(error.problem))
        raise BadLine(line, f"{problem}. {_QUOTE_IT}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise BadLine(line, "it holds a control character. Remove it.") from None


def read_yaml(path: Path, holds: str, *, shipped: bool = False) -> Json:
    """The file's one mapping, which is empty if the file is. `holds` names its content in an error.

    A `shipped` file is known to be UTF-8, which spares every process the 30 MB of chardet's models.
    """
    with reading(path):
        text = path.read_text(encoding="utf-8") if shipped else read_text(path)
        document, *others = parse_yaml(text) or [{}]
    if others or not isinstance(document, dict):
        raise UserError(f"{path} must hold {holds}, as `key: value` lines at its top level.")
    return document


def _compile(written: Any) -> re.Pattern[str]:
    if isinstance(written, re.Pattern):
        return written
    if not isinstance(written, str) or not written.strip():
        raise ValueError("expected a regular expression. Put it in 'single quotes'")
    if "\b" in written or re.fullmatch(r"[‘“].*[’”]", written):
        raise ValueError("its quotes change what it means. Put it in straight 'single quotes'")
    try:
        return re.compile(written.rstrip("\n"))
    except re.error as error:
        raise ValueError(f"this is not a regular expression ({error})") from None


Regex = Annotated[re.Pattern[str], BeforeValidator(_compile)]
"""A regular expression. One that YAML's comments or escapes have emptied or changed is refused."""
