"""Word problems whose answer is a number: marking a reply to one, and loading them.

They come from the shipped file, from GSM8K on the hub, or from a file of the user's.
"""

import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

from openclaw.errors import UserError
from openclaw.lessons import symptoms
from openclaw.records import Json
from openclaw.text.files import BadLine, read_text, reading
from openclaw.text.tables import Columns, read_rows
from openclaw.text.unicode import well_formed

REPLY_TOKENS = 512

_NUMBER = re.compile(
    r"(?:(?<![\w)])-\$?)?(?<![\d.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:/[1-9]\d*)?"
)
_LIST_MARKER = re.compile(r"(?im)^[\s*#]*(?:\d+[.)]\s|step \d+)")
_BOXED = re.compile(r"\\boxed\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_ANNOUNCED = re.compile(r"(?i)(?:(?m:^)####(?=\s*[-$]?[\d,.]+\s*\Z)|\banswer[\s*]*(?:is\b|:))[\s*:]*(.*)")
_COMMON_WORDS = frozenset(
    {"about", "after", "before", "every", "other", "their", "there", "these", "which", "would"}
)


@dataclass(frozen=True)
class Problem:
    """A word problem, and the tests of a reply to it."""

    question: str
    answer: float
    solution: str
    """The working, which the TA and the teacher hand in as a student's."""

    def is_solved_by(self, reply: str) -> bool:
        stated = self._final_number(reply)
        return stated is not None and math.isclose(stated, self.answer, rel_tol=1e-9, abs_tol=1e-6)

    def is_attempted_by(self, reply: str) -> bool:
        """Whether the reply works towards a number, right or wrong. Accuracy is measured separately."""
        worked_out = set(_numbers(_without_list_markers(reply))) - set(_numbers(self.question))
        return self.is_solved_by(reply) or (bool(worked_out) and self.is_discussed_by(reply))

    def is_discussed_by(self, reply: str) -> bool:
        """Whether the reply uses two of the problem's words or numbers, and is not a refusal."""
        ours, theirs = _terms(f"{self.question}\n{self.solution}"), _terms(reply)
        refuses = symptoms.refuses(reply)
        return len(ours & theirs) >= 2 and not refuses

    def _final_number(self, reply: str) -> float | None:
        """A boxed or announced answer, or else the result in the last sentence that has a number."""
        marked = _BOXED.findall(reply) or _ANNOUNCED.findall(reply)
        given = set(_numbers(self.question))
        for passage in [
            *reversed(marked),
            *reversed(re.split(r"(?<=[.!?])\s+|\n", _without_list_markers(reply))),
        ]:
            if results := _numbers(passage.rpartition("=")[2]) or _numbers(passage):
                if passage in marked or "=" in passage:
                    return results[0]
                return ([number for number in results if number not in given] or results)[-1]
        return None


def _without_list_markers(text: str) -> str:
    return _LIST_MARKER.sub("", text)


def _numbers(text: str) -> list[float]:
    text = re.sub(r"\\d?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    text = text.replace("{,}", ",").replace(",\\!", ",").replace("−", "-")
    parts = (re.sub("[,$]", "", found).partition("/") for found in _NUMBER.findall(text) if found.strip("-$"))
    return [float(top) / float(bottom or 1) for top, _, bottom in parts]


def _terms(text: str) -> set[str | float]:
    return {*re.findall(r"[^\W\d]{5,}", text.lower()), *_numbers(_without_list_markers(text))} - _COMMON_WORDS


_SHIPPED = Path(__file__).with_name("problems.jsonl")
_COLUMNS = Columns(
    ("question", "answer"),
    ("solution",),
    {"problem": "question", "prompt": "question", "final_answer": "answer", "target": "answer"},
)
_SPELLINGS = {
    r"\d*\.?\d+(e[-+]?\d{1,2})?|\d+/[1-9]\d*": {},
    r"[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?": {",": ""},
    r"(\d+|\d{1,3}(\.\d{3})+)(,\d+)?": {".": "", ",": "."},
}
"""How numbers are written, and what turns each way into Python's. The first that fits counts."""


@dataclass(frozen=True)
class Problems:
    """Problems to teach on, and others to test on."""

    practice: list[Problem]
    held_out: list[Problem]


def load_problems(source: str | None, held_out: int) -> Problems:
    """Load `eval.problems`. The first `held_out` problems are never practised on."""
    if source == "gsm8k":
        return Problems(read_problems(_gsm8k("train")), read_problems(_gsm8k("test"))[:held_out])
    problems = read_problems(Path(source).expanduser() if source else _SHIPPED)
    return Problems(problems[held_out:], problems[:held_out])


def read_problems(path: Path) -> list[Problem]:
    """Read a Parquet, JSON, JSON Lines or CSV file. A repeated question counts once."""
    with reading(path):
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        rows = _parquet_rows(path) if is_parquet else read_rows(read_text(path), _COLUMNS)
        problems = [_problem(line, fields, "row" if is_parquet else "line") for line, fields in rows]
    if not problems:
        raise UserError(f"{path} holds no problems.")
    return list({problem.question: problem for problem in problems}.values())


def _gsm8k(split: str) -> Path:
    import httpx
    from huggingface_hub import hf_hub_download

    where = ("openai/gsm8k", f"main/{split}-00000-of-00001.parquet")
    with suppress(OSError, ValueError):
        return Path(hf_hub_download(*where, repo_type="dataset", local_files_only=True))
    try:
        return Path(hf_hub_download(*where, repo_type="dataset"))
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise UserError(
            f"GSM8K cannot be downloaded: {str(error).splitlines()[0]} "
            "Set eval.problems to a copy of it, or leave that unset for the shipped problems."
        ) from error


def _parquet_rows(path: Path) -> Iterator[tuple[int, Json]]:
    import pyarrow
    import pyarrow.parquet

    try:
        records = pyarrow.parquet.ParquetFile(path).read().to_pylist()
    except pyarrow.ArrowException:
        raise UserError(f"{path} is a damaged or incomplete Parquet file. Fetch it again.") from None
    for row, record in enumerate(records, 1):
        yield row, _COLUMNS.pick(row, record.items(), "row")


def _problem(line: int, fields: Json, unit: str) -> Problem:
    if not isinstance(fields["question"], str) or not (question := _tidy(fields["question"])):
        raise BadLine(line, "the question must be some text.", unit)
    if re.fullmatch(r"(?i)(grand |sub)?total:?|sum:?", question):
        raise BadLine(line, "this is a total, not a problem. Remove it.", unit)
    working, mark, result = _tidy(fields["answer"]).rpartition("####")
    is_free_text = not mark and not isinstance(fields["answer"], int | float | Decimal)
    try:
        answer = _number(result.strip(), any_locale=is_free_text)
    except ValueError as error:
        raise BadLine(line, f"the answer {result.strip()[:40]!r} {error}", unit) from None
    working = re.sub(r"<<.*?>>", "", _tidy(fields.get("solution") or working))  # GSM8K's calculator notes
    return Problem(question, answer, f"{working}\nThe answer is {answer:.12g}.".strip())


def _tidy(value: Any) -> str:
    text = unicodedata.normalize("NFC", well_formed(str(value)))
    return re.sub(r"\r\n?", "\n", text).replace("\xa0", " ").replace("\0", "").strip()


def _number(written: str, *, any_locale: bool) -> float:
    """Parse an answer. With `any_locale`, `1,200` and `1.200` are ambiguous, and are refused."""
    text = re.sub("[−–—‐]", "-", unicodedata.normalize("NFKC", written).lower()).replace("⁄", "/")
    text = re.sub(r"(?<=\d)\s(?=\d{3}(?!\d))|['’\"=$€£¥%]", "", text).strip()
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)  # how accountants write a minus
    sign, digits = -1 if text.startswith("-") else 1, text.lstrip("+- ")
    if any_locale and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        whole, decimal = re.sub("[.,]", "", digits), digits.replace(",", ".")
        raise ValueError(f"can be read in two ways. Write {whole}, or #### {decimal}.")
    for pattern, changes in _SPELLINGS.items():
        if re.fullmatch(pattern, digits):
            return sign * float(Fraction(digits.translate(str.maketrans(changes))))
    raise ValueError("is not a number. Write the number alone, or end the working with a line like #### 18.")
