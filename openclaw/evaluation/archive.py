"""`<data_dir>/evaluations`: the latest reports, the runs that have finished, and scratch space."""

import json
import os
import secrets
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
