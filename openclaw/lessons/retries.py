"""Find a tool call that failed and was then put right, and say what the fix was.

The good call is trained into the place of the first attempt. Nothing here is ever shown as a note.
"""

import calendar
import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from openclaw.records import Draft, FunctionCall, Json, JudgedTurn, LessonKind, Message, Source, Turn
from openclaw.store import Store
from openclaw.text.secrets import has_secret, redact

_MOST_BETWEEN = 4
"""How many turns before the good call the first attempt may be."""
_LONGEST = 600
"""Characters, of a request and of a call's values. A longer call is a piece of work, and no habit."""
_SHOWN = 120
_FORMATTED = re.compile(r"(?=.*\d)[\d\WTZ]{3,32}")
"""A date, a time, an amount or a phone number."""
_WITH_UNITS = re.compile(r"(?=.*[A-Za-z])(?:[A-Za-z]{0,3}\d{1,9}+){1,4}[A-Za-z]{0,3}")
"""Such as 90s or PT1H30M."""
_CALENDAR = calendar.month_name[1:], calendar.day_name[:]
_TYPES = {
    str: "text", int: "a number", float: "a number", bool: "true or false",
    list: "a list", dict: "an object", type(None): "null",
}  # fmt: skip


@dataclass(frozen=True)
class Change:
    """What the fix did to one argument."""

    wording: str
    is_made: Callable[[Json], object]
    is_general: bool = True
    """Whether it says how to call the tool for other requests too."""


@dataclass(frozen=True)
class Retry:
    """The turn of a failed call, and the call that worked in its place."""

    first: Turn
    failed: FunctionCall
    worked: FunctionCall

    @cached_property
    def request(self) -> str:
        return redact(self.first.request)[:_LONGEST]

    @cached_property
    def changes(self) -> list[Change]:
        failed, worked = self.failed["arguments"], self.worked["arguments"]
        differing = sorted(key for key in failed | worked if failed.get(key, ...) != worked.get(key, ...))
        return [_change(key, failed, worked, self.request) for key in differing]

    @property
    def is_general(self) -> bool:
        return all(change.is_general for change in self.changes)

    @property
    def draft(self) -> Draft:
        """Worded by the kind of fix, so that the same fix on another request is the same lesson."""
        text = f"Call `{self.worked['name']}` {' and '.join(change.wording for change in self.changes)}."
        return Draft(text, None if self.is_general else self.request[:_SHOWN], LessonKind.RETRY)

    def is_applied(self, request: str, call: FunctionCall | None) -> bool:
        """Whether a call has the fix. For another request it must also have that request's own values."""
        if not (call and call["name"] == self.worked["name"]):
            return False
        if request != self.request:
            copies_numbers = _numbers(self.request) <= _numbers(_values(self.worked))
            if copies_numbers and not _numbers(request) <= _numbers(_values(call)):
                return False
            copied = set(_terms(self.request)) & set(_terms(_values(self.worked)))
            if call == self.worked and not (copied and copied <= set(_terms(request))):
                return False
        return all(change.is_made(call["arguments"]) for change in self.changes)


def find_retry(store: Store, judged: JudgedTurn) -> Retry | None:
    """The retry that this turn's call completes, if it worked and the same call had failed just before."""
    worked, turn = _only_call(judged.turn.reply), judged.turn
    if not worked or _outcome(judged) is not True or len(_values(worked)) > _LONGEST:
        return None
    if has_secret(json.dumps(worked["arguments"])):
        return None
    found, said_since = None, ""
    for _ in range(_MOST_BETWEEN):
        if not (earlier := store.reader.judged([turn.parent_id] if turn.parent_id else [])):
            break
        [before] = earlier
        turn, failed = before.turn, _only_call(before.turn.reply)
        if not turn.reply.get("tool_calls") and before.next_state:  # it apologised, and was asked again
            said_since += f" {before.next_state.text}"
        elif failed and _outcome(before) is False and _is_same_call(failed, worked, turn.request, said_since):
            found = Retry(turn, failed, worked)
        else:
            break
    return found if found and found.changes and found.first.request else None  # else the tool was only down


def with_other_values(request: str, draws: random.Random) -> str:
    """The request with other numbers, months and weekdays, so that a fix is not learned with its values."""

    def other_number(match: re.Match[str]) -> str:
        number = int(match[0])
        if 1900 < number < 2100:
            return str(number + draws.randint(-2, 2))
        low, high = (1, 12) if number <= 12 else (1, 28) if number <= 31 else (number // 2, number)
        return str(draws.randint(low, high)).zfill(len(match[0]) if match[0][0] == "0" else 0)

    def other_name(match: re.Match[str]) -> str:
        return next((draws.choice(names) for names in _CALENDAR if match[0] in names), match[0])

    return re.sub(r"(?<!^)\b[A-Z][a-z]+", other_name, re.sub(r"\b\d+\b", other_number, request))


def _only_call(reply: Message) -> FunctionCall | None:
    """With several calls, a verdict does not say which of them failed."""
    calls = reply.get("tool_calls", [])
    return calls[0]["function"] if len(calls) == 1 else None


def _outcome(judged: JudgedTurn) -> bool | None:
    """Whether the tool's result was a success. None if there was none, or it was not judged."""
    is_judged = (
        judged.next_state and judged.next_state.role == "tool" and judged.verdict.source != Source.NONE
    )
    return judged.verdict.reward > 0 if is_judged and judged.verdict.reward else None


def _is_same_call(failed: FunctionCall, worked: FunctionCall, request: str, said_since: str) -> bool:
    """Whether the good call asks for the same thing, with nothing that the person said only afterwards."""
    old, new = (set(_terms(_values(call))) for call in (failed, worked))
    asked = set(_terms(request))
    if failed["name"] != worked["name"] or (new - old - asked) & set(_terms(said_since)):
        return False
    wanted = old & asked or old
    if any(_WITH_UNITS.fullmatch(str(value)) for value in worked["arguments"].values()):
        wanted = set(filter(str.isdigit, wanted)) or wanted  # "minutes" has become "m"
    return not wanted or len(wanted & new) > len(wanted) / 2


def _change(key: str, failed: Json, worked: Json, request: str) -> Change:
    if key not in worked:
        return Change(f"without `{key}`", lambda arguments: key not in arguments)
    if key not in failed:
        return Change(f"with `{key}`", lambda arguments: key in arguments)
    old, new = failed[key], worked[key]
    if (kind := _TYPES[type(new)]) != _TYPES[type(old)]:
        return Change(f"with `{key}` as {kind}", lambda arguments: _TYPES[type(arguments.get(key))] == kind)
    if isinstance(new, str) and (respelling := _respelling(old, new, request)):
        wording, fits = respelling
        return Change(f"with `{key}` {wording}", lambda arguments: fits(str(arguments.get(key, ""))))
    shown = json.dumps(new, ensure_ascii=False)[:_SHOWN]
    return Change(f"with {shown} as `{key}`", lambda arguments: arguments.get(key) == new, is_general=False)


def _respelling(old: str, new: str, request: str) -> tuple[str, Callable[[str], bool]] | None:
    """A way to write a value that would hold for others too, in words and as a test."""
    if _FORMATTED.fullmatch(new) and _shape(new) != _shape(old):
        return f"written like {_shape(new)}", lambda value: _shape(value) == _shape(new)
    if _WITH_UNITS.fullmatch(new) and _numbers(new) <= _numbers(request) and _units(new) != _units(old):
        return f"written like {_units(new)}", lambda value: _units(value) == _units(new)
    for wording, recase in [("in lower case", str.lower), ("in capitals", str.upper)]:
        if recase(old) == new:
            return wording, _is_unchanged_by(recase)
    before, after = old.split(), new.split()
    swapped = [pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]]
    if len(before) == len(after) and len(swapped) == 1:
        [(bad, good)] = swapped
        if bad.casefold() not in request.casefold() and bad[0].lower() == good[0].lower():
            return f'holding "{good}" in place of "{bad}"', lambda value: good in value.split()
    return None


def _is_unchanged_by(recase: Callable[[str], str]) -> Callable[[str], bool]:
    return lambda value: bool(value) and recase(value) == value


def _shape(text: str) -> str:
    return re.sub(r"\d", "0", text)


def _units(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def _values(call: FunctionCall) -> str:
    return json.dumps(list(call["arguments"].values()), ensure_ascii=False)


def _terms(text: str) -> list[str]:
    """Numbers, and the starts of words."""
    return [
        term.lstrip("0") if term.isdigit() else term[:3] for term in re.findall(r"\d+|[^\W\d]+", text.lower())
    ]


def _numbers(text: str) -> set[str]:
    return set(filter(str.isdigit, _terms(text)))
