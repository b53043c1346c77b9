"""Where `flows/`, `tasks/`, `configs/` and `prefect.yaml` are: in a wheel's package, beside it in a clone."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

ROOT = _PACKAGE / "_bundle" if (_PACKAGE / "_bundle").is_dir() else _PACKAGE.parent
CONFIGS = ROOT / "configs"
DEPLOYMENTS = ROOT / "prefect.yaml"


def find_flows() -> dict[str, str]:
    """The deployments' pull step. A worker loads the flows that it has installed, wherever it was started."""
    return {"directory": str(ROOT)}
