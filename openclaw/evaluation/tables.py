"""A report as one table, the same in the terminal and in Prefect."""

from dataclasses import dataclass

from openclaw.evaluation.checkup import title_of
from openclaw.records import Json


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[dict[str, str]]
    """A cell's second line is its 95% interval."""
    note: str


def table_of(report: Json) -> Table:
    return _versions(report) if report["kind"] == "versions" else _methods(report)


def label_of(entrant: Json) -> str:
    """The version, and its role if that says anything more."""
    version, role = str(entrant["version"]), entrant["role"]
    return version if role in ("base", "named") else f"{version} ({role})"


def _versions(report: Json) -> Table:
    entrants = report["versions"]
    rows = [
        {"Held-out": title_of(measure)}
        | {label_of(each): _rate(each["measures"][measure]) for each in entrants}
        for measure in entrants[0]["measures"]
    ]
    return Table(f"Versions of {report['model']}", rows, "Ranges are 95% intervals.")


def _methods(report: Json) -> Table:
    rows = [
        {
            "Persona": result["persona"],
            "Method": result["method"],
            "Conversations to adapt": _conversations(result["conversations"]),
            "Pass before": _rate(result["held_out"]["before"]),
            "Pass after": _rate(result["held_out"]["after"]),
            "Accuracy before": _rate(result["accuracy"]["before"]),
            "Accuracy after": _rate(result["accuracy"]["after"]),
        }
        for result in report["results"]
    ]
    note = (
        "Pass: held-out replies that meet the preference and still answer. Ranges are 95% intervals. "
        f"A run that never adapted counts as {report['cap']}. "
        "`memory` is feedback in the prompt, with no training."
    )
    return Table(f"Methods on {report['model']}", rows, note)


def _rate(rate: Json) -> str:
    return f"{rate['rate']:.0%}\n({rate['low'] * 100:.0f}–{rate['high']:.0%})"


def _conversations(figure: Json) -> str:
    lines = [f"{figure['mean']:.1f}".removesuffix(".0")]
    if figure["low"] is not None:
        lines.append(f"({figure['low']:.1f}–{figure['high']:.1f})")
    if figure["adapted"] < figure["of"]:
        lines.append(f"{figure['adapted']} of {figure['of']} adapted" if figure["of"] > 1 else "not adapted")
    return "\n".join(lines)
