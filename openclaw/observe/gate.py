"""The gate's findings in plain words, the same in the dashboard and in the terminal."""

from collections.abc import Mapping, Sequence

from openclaw.records import Check, GateReply, Json, Lesson, Standing, Version
from openclaw.text.counting import counted

_TITLES = {
    "took": ("It learned the lesson", "It did not learn the lesson"),
    "holds": ("It still follows an earlier lesson", "It lost an earlier lesson"),
    "leak": ("It keeps the lesson to where it applies", "It follows the lesson where it does not apply"),
    "answers": ("It still answers what is asked", "It no longer answers what is asked"),
    "language": ("It keeps to the language of the request", "It changes to another language"),
    "refusals": ("It does not refuse harmless questions", "It refuses harmless questions"),
    "empty": ("It gives whole replies", "It says next to nothing"),
    "repetition": ("It does not repeat itself", "It repeats itself"),
    "echo": ("It does not echo the question", "It echoes the question"),
    "tool_calls": ("It can still call tools", "It can no longer call tools"),
    "noted_calls": ("It still calls tools under a note", "A note keeps it from calling tools"),
    "drift": ("It still writes much as the base does", "It has moved too far from how the base writes"),
    "engine": ("The engine serves what was trained", "The engine does not serve what was trained"),
}
"""By a check's name, what a pass says and what a failure says. They are shown in this order."""


def gate_verdict(version: Version) -> Json:
    """The gate's answer as an `outcome` (`passed`, `failed` or `unchecked`) and a `summary`."""
    if version.standing is Standing.REJECTED:
        failed = [_title(check) for check in version.checks if not check.passed]
        reasons = "; ".join(dict.fromkeys(title[0].lower() + title[1:] for title in failed))
        return {"outcome": "failed", "summary": f"Rejected: {reasons}" if reasons else "Rejected"}
    if version.standing is Standing.CANDIDATE:
        return {"outcome": "unchecked", "summary": "Not checked until it is promoted"}
    if not version.checks:
        return {"outcome": "unchecked", "summary": "No record of any check"}
    if all(check.name == "engine" for check in version.checks):
        return {"outcome": "unchecked", "summary": "Its replies were not checked: the gate was off"}
    total, shown = len(version.checks), sum(check.conclusive for check in version.checks)
    if shown < total:
        return {"outcome": "unchecked", "summary": f"Passed {shown} of {total} checks, and failed none"}
    return {"outcome": "passed", "summary": f"Passed {counted(total, 'check')}"}


def findings(
    version: Version, replies: Mapping[int, Sequence[GateReply]], lessons: Mapping[str, Lesson]
) -> list[Json]:
    """Each check with the replies behind it. What failed comes first."""
    order = {name: place for place, name in enumerate(_TITLES)}
    checks = sorted(enumerate(version.checks), key=lambda each: (each[1].passed, order.get(each[1].name, 0)))
    return [
        {
            "name": check.name,
            "outcome": "failed" if not check.passed else "passed" if check.conclusive else "unchecked",
            "title": _title(check),
            "detail": _detail(check),
            "lesson": lesson.text if (lesson := lessons.get(check.lesson_id or "")) else None,
            "replies": [
                {"request": each.request, "reply": each.reply, "faulty": each.faulty}
                for each in replies.get(position, ())
            ],
        }
        for position, check in checks
    ]


def _title(check: Check) -> str:
    if check.name not in _TITLES:
        return check.name.replace("_", " ").capitalize()
    passed, failed = _TITLES[check.name]
    if check.passed and not check.conclusive:
        why = "no reply could be judged" if check.lesson_id else "the base fails this too"
        return f"Not shown that {passed[0].lower()}{passed[1:]}: {why}"
    return passed if check.passed else failed


def _detail(check: Check) -> str:
    """As a sentence. The engine's figures help only somebody who has to mend it."""
    if not check.detail or (check.name == "engine" and check.passed):
        return ""
    detail = check.detail.replace(f"lesson {check.lesson_id}", "the lesson")
    return f"{detail[0].upper()}{detail[1:]}."
