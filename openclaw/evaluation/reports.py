"""Evaluation reports: how they are kept on disk, and laid out as a table for the terminal and Prefect."""

import json
import os
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.store.files import commit_path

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

    def run(self, key: str) -> Json | None:
        """A file that was damaged counts as none, and its run is done again."""
        path = self._runs / f"{key}.json"
        try:
            record: Json = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        path.touch()
        return record

    def keep_run(self, key: str, record: Json) -> None:
        _write(self._runs / f"{key}.json", _encode(record))
        for old in sorted(self._runs.iterdir(), key=os.path.getmtime)[:-RUNS_KEPT]:
            old.unlink(missing_ok=True)

    def keep_report(self, report: Json, plot: bytes) -> Json:
        """Returns the report as it was written, with its time and the names of its files."""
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
    title: str
    rows: list[dict[str, str]]
    """A cell's second line is its 95% interval."""
    note: str


def table_of(report: Json) -> Table:
    return _versions(report) if report["kind"] == "versions" else _methods(report)


def title_of(measure: str) -> str:
    titles = {"accuracy": "Task accuracy", "answers": "Still answers"}
    return titles.get(measure, f"Pleases {measure.removeprefix('persona:')}")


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
