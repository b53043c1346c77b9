"""Locates `flows/`, `tasks/`, `configs/` and `prefect.yaml`: inside a wheel's package, beside a clone's."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

ROOT = _PACKAGE / "_bundle" if (_PACKAGE / "_bundle").is_dir() else _PACKAGE.parent
CONFIGS = ROOT / "configs"
DEPLOYMENTS = ROOT / "prefect.yaml"


def find_flows() -> dict[str, str]:
    """The pull step of `prefect.yaml`. It points a worker at the installed flows, wherever it runs."""
    return {"directory": str(ROOT)}
