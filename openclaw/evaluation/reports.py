"""Evaluation reports: their statistics, their files on disk, and their table for the terminal and Prefect."""

import json
import math
import os
import secrets
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.store.files import commit_path

_Z = 1.959964
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
"""Student's t for one to ten degrees of freedom."""


def rate_interval(marks: Sequence[bool]) -> Json:
    """The share of true marks, with Wilson's 95% interval."""
    count, n = sum(marks), len(marks)
    centre = (count + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(count * (n - count) / n + _Z**2 / 4) / (n + _Z**2)
    low, high = (round(abs(bound), 4) for bound in (centre - half, centre + half))
    return {"rate": count / n, "low": low, "high": high, "count": count, "of": n}


def mean_interval(values: Sequence[float], least: float, most: float) -> Json:
    """The mean, with Student's 95% interval clipped to `least` and `most`. One value has no interval."""
    centre, freedom = statistics.fmean(values), len(values) - 1
    if not freedom:
        return {"mean": centre, "low": None, "high": None}
    t = _T[freedom - 1] if freedom <= len(_T) else _Z + 2.372 / freedom + 3.1 / freedom**2
    half = t * statistics.stdev(values) / math.sqrt(len(values))
    return {
        "mean": centre,
        "low": round(max(centre - half, least), 2),
        "high": round(min(centre + half, most), 2),
    }


def is_clearly_worse(marks: Sequence[bool], reference: Sequence[bool]) -> bool:
    """McNemar's exact test, one-sided at 2.5%. Only the questions on which the two differ count."""
    lost = sum(was and not now for now, was in zip(marks, reference, strict=True))
    gained = sum(now and not was for now, was in zip(marks, reference, strict=True))
    as_lopsided = sum(math.comb(lost + gained, k) for k in range(gained + 1))
    return 40 * as_lopsided <= 1 << (lost + gained)


FORMAT_VERSION = 1
REPORTS_KEPT = 30
"""Of each kind, so that nightly reports never push a comparison of methods out."""
RUNS_KEPT = 1000


class Archive:
    """`<data_dir>/evaluations`: the latest reports, the finished trials, and scratch space."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "evaluations"
        self._runs = self._folder / "runs"
        self.scratch = self._folder / "scratch"

    def load_run(self, key: str) -> Json | None:
        """The record of a finished trial. None if it is missing or damaged, so that it runs again."""
        path = self._runs / f"{key}.json"
        try:
            record: Json = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        path.touch()
        return record

    def keep_run(self, key: str, record: Json) -> None:
        """Store a finished trial's record, and remove the least recently used beyond `RUNS_KEPT`."""
        _write(self._runs / f"{key}.json", _encode(record))
        for old in sorted(self._runs.iterdir(), key=os.path.getmtime)[:-RUNS_KEPT]:
            old.unlink(missing_ok=True)

    def keep_report(self, report: Json, plot: bytes) -> Json:
        """Write a report and its plot. Returns it as written, with its time and the paths of both."""
        now = datetime.now(UTC)
        stem = self._folder / f"{report['kind']}-{now:%Y%m%d-%H%M%S-%f}"
        files = {"report": f"{stem}.json", "plot": f"{stem}.png"}
        report = {"format_version": FORMAT_VERSION, "created_at": now.timestamp()} | report | files
        _write(Path(files["plot"]), plot)
        _write(Path(files["report"]), _encode(report))
        for suffix in ("json", "png"):
            for old in sorted(self._folder.glob(f"{report['kind']}-*.{suffix}"))[:-REPORTS_KEPT]:
                old.unlink(missing_ok=True)
        return report


def _encode(document: Json) -> bytes:
    return json.dumps(document, indent=2, ensure_ascii=False).encode() + b"\n"


def _write(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        commit_path(draft, path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


@dataclass(frozen=True)
class Table:
    """A report as text cells, which the terminal and Prefect each draw in their own way."""

    title: str
    rows: list[dict[str, str]]
    """A cell's second line is its 95% interval."""
    note: str


def table_of(report: Json) -> Table:
    return _versions(report) if report["kind"] == "versions" else _methods(report)


def title_of(measure: str) -> str:
    """The heading of a measure."""
    titles = {"accuracy": "Task accuracy", "answers": "Still answers"}
    return titles.get(measure, f"Pleases {measure.removeprefix('persona:')}")


def label_of(compared: Json) -> str:
    """A compared version's name, with its role unless that is evident."""
    version, role = str(compared["version"]), compared["role"]
    return version if role in ("base", "named") else f"{version} ({role})"


def _versions(report: Json) -> Table:
    versions = report["versions"]
    rows = [
        {"Held-out": title_of(measure)}
        | {label_of(each): _rate(each["measures"][measure]) for each in versions}
        for measure in versions[0]["measures"]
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
