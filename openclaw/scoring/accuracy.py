"""Measure a judge: read labelled cases from JSON Lines or CSV, have them judged, and count the misses."""

import asyncio
import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openclaw.errors import UserError
from openclaw.lessons.drawing import Drawer
from openclaw.records import Json, NextRole, NextState, Verdict
from openclaw.scoring.judges.base import Case, Judge, JudgeError, JudgeMisconfigured, JudgeStarting, backoff_s
from openclaw.text.files import BadLine, read_text, reading
from openclaw.text.tables import Columns, read_rows
from openclaw.text.unicode import well_formed

_COLUMNS = Columns(
    required=("request", "reply", "next_state"),
    optional=("next_role", "label"),
    aliases={"role": "next_role"}
    | dict.fromkeys(("expected", "gold", "reward", "score", "verdict"), "label"),
)
_ROLES: dict[str, NextRole] = {"": "user", "user": "user", "tool": "tool"}
_ATTEMPTS = 4
_LONGEST_PAUSE_S = 120.0


@dataclass(frozen=True)
class LabelledCase:
    """A case from a file, with its line number and the expected reward."""

    line: int
    case: Case
    label: int | None
    """None if the file leaves it out. The case is then scored, but counts towards no rate."""


def read_cases(path: Path) -> list[LabelledCase]:
    """Read a file of cases. Its format is detected from its content, not from its name."""
    text = read_text(path)
    with reading(path):
        cases = [_case(line, fields) for line, fields in read_rows(text, _COLUMNS)]
    if not cases:
        raise UserError(f"{path} holds no cases.")
    return cases


def _case(line: int, fields: Json) -> LabelledCase:
    case = Case(_text(fields["request"]), _text(fields["reply"]), _next_state(line, fields))
    if not (case.reply or case.next_state.text):
        raise BadLine(line, "reply and next_state are both empty. Remove this line if it is not a case.")
    return LabelledCase(line, case, _label(line, fields.get("label")))


def _next_state(line: int, fields: Json) -> NextState:
    """Read the next state. A role in an unknown column is refused: a tool must not pass for the user."""
    said, written = fields["next_state"], _text(fields.get("next_role"))
    match said:
        case {"role": "user" | "tool" as own, "text": text} | {
            "role": "user" | "tool" as own,
            "content": text,
        }:
            said, written = text, written or own
    if (role := _ROLES.get(written.lower())) is None:
        raise BadLine(line, f"next_role is {written!r}. Write user or tool.")
    for name, value in fields.items():
        if not written and name not in _COLUMNS.required and _text(value).lower() == "tool":
            raise BadLine(line, f"{name} is 'tool'. If that is who gave next_state, call it next_role.")
    return NextState(role, _text(said))


def _text(value: Any) -> str:
    """A field as text. Other JSON values, such as a tool's result, are serialised."""
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return well_formed(text).strip()


def _label(line: int, value: Any) -> int | None:
    if not (text := unicodedata.normalize("NFKC", _text(value))):
        return None
    # Spreadsheets keep a sign from becoming a formula with '+1 or ="+1", and accountants write (1).
    text = re.sub(r"[\s'\"=]", "", re.sub("[−–—‐]", "-", text)).replace(",", ".")
    with suppress(ValueError):
        if (number := float(re.sub(r"^\((.*)\)$", r"-\1", text))) in (-1, 0, 1):
            return int(number)
    raise BadLine(line, f"the label is {value!r}. Write -1, 0 or 1, or leave it empty.")


async def judge_cases(
    judge: Judge, cases: Sequence[LabelledCase], concurrency: int, check: Callable[[], None]
) -> list[Verdict]:
    """One verdict for each case, or a `UserError`. `check` raises one if our engine will never start."""
    slots = asyncio.Semaphore(concurrency)

    async def judge_one(labelled: LabelledCase) -> Verdict:
        async with slots:
            return await _with_retries(judge, labelled, check)

    first = await judge_one(cases[0])  # alone, so that a wrong key costs one request
    try:
        async with asyncio.TaskGroup() as group:
            rest = [group.create_task(judge_one(labelled)) for labelled in cases[1:]]
    except* UserError as errors:
        raise errors.exceptions[0] from None
    return [first, *(task.result() for task in rest)]


async def _with_retries(judge: Judge, labelled: LabelledCase, check: Callable[[], None]) -> Verdict:
    failures = 0
    while True:
        try:
            return await judge(labelled.case)
        except JudgeMisconfigured as error:
            raise UserError(str(error)) from error
        except JudgeStarting as error:
            check()
            await asyncio.sleep(error.longest_pause_s)
        except JudgeError as error:
            failures += 1
            pause_s = max(error.retry_after_s, backoff_s(failures, _LONGEST_PAUSE_S))
            if failures == _ATTEMPTS or pause_s > _LONGEST_PAUSE_S:
                raise UserError(f"No verdict on the case at line {labelled.line}. {error}") from error
            await asyncio.sleep(pause_s)


def report(cases: Sequence[LabelledCase], verdicts: Sequence[Verdict]) -> Json:
    """The document that `judge --json` prints. A rate is None where no case counts towards it."""
    rewards = [int(verdict.reward) for verdict in verdicts]
    labelled = [(c.label, reward) for c, reward in zip(cases, rewards, strict=True) if c.label is not None]
    signed = [label * reward for label, reward in labelled if label]
    neutral = [reward for label, reward in labelled if not label]
    return {
        "cases": len(cases),
        "labelled": len(labelled),
        "accuracy": _share(sum(label == reward for label, reward in labelled), len(labelled)),
        "signed": {
            "cases": len(signed),
            "right": _share(signed.count(1), len(signed)),
            "wrong_sign": _share(signed.count(-1), len(signed)),
            "abstained": _share(signed.count(0), len(signed)),
        },
        "neutral": {"cases": len(neutral), "right": _share(neutral.count(0), len(neutral))},
        "rewards": rewards,
        "misses": [
            {"line": c.line, "label": c.label, "reward": reward, "next_state": c.case.next_state.text}
            for c, reward in zip(cases, rewards, strict=True)
            if c.label not in (None, reward)
        ],
    }


def drawn_lessons(cases: Sequence[LabelledCase], drawer: Drawer) -> list[Json | None]:
    """The chief lesson in each case's next state, if it has one. What a tool says is never a lesson."""

    def lesson(case: Case) -> Json | None:
        if case.next_state.role != "user":
            return None
        drafts = drawer.draw(case.next_state.text, request=case.request, reply=case.reply)
        return next(({"text": each.text, "when": each.when, "state": each.state} for each in drafts), None)

    return [lesson(labelled.case) for labelled in cases]


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
