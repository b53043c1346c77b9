"""Read a persona's YAML as people type it, and say plainly what is wrong with it."""

import difflib
import unicodedata
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.textfile import BadLine, read_text, reading


class _Loader(yaml.SafeLoader):
    """`No` and `1.10` stay text, and a key that is there twice is an error."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        return (
            self.DEFAULT_SCALAR_TAG if tag.endswith(("bool", "int", "float", "timestamp", "value")) else tag
        )

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if (written := str(key.value)) in seen:
                raise BadLine(
                    key.start_mark.line + 1, f"{written} is given twice. Put its values in one list."
                )
            seen.add(written)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Json:
    text = unicodedata.normalize("NFC", read_text(path)).replace("\xa0", " ")
    with reading(path):
        try:
            documents = [each for each in yaml.load_all(text, _Loader) if each is not None]
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            advice = "Indent with spaces, and put text that holds `: `, `#`, `*` or `\\` in 'single quotes'."
            raise BadLine(line, f"{error.problem}. {advice}") from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise BadLine(line, "it holds a control character. Remove it.") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise UserError(f"{path} must hold one persona, as `key: value` lines.")
    return documents[0]


def explain(error: ValidationError, keys: list[str]) -> str:
    """The first fault. An unknown key comes before the missing one that it was meant to be."""
    fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    path = [f"item {part + 1}" if isinstance(part, int) else part for part in fault["loc"]]
    where = ", ".join(part for part in path if "OwnQuestions" not in part)
    match fault["type"]:
        case "extra_forbidden" if len(path) == 1:
            close = difflib.get_close_matches(where.lower(), keys, n=1)
            return f"unknown key {where}. " + (
                f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(keys)}."
            )
        case "extra_forbidden" | "model_type":
            return "questions must be `everyday`, `problems`, or your own under `practice` and `held_out`."
        case "missing":
            return f"{where} is missing."
        case "string_type":
            return f"{where}: expected text. If it holds a colon or a bracket, put it in quotes."
        case "dict_type" | "tuple_type":
            return f"{where}: write each question as `The question?: words that an answer holds`."
    problem = fault["msg"].removeprefix("Value error, ")
    return f"{where}: {problem}." if where else f"{problem}."
