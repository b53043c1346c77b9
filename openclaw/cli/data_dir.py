"""Find `data_dir` for the commands that need no other setting. Loading them all is slow."""

import re
from collections.abc import Sequence
from pathlib import Path

from openclaw.bundle import CONFIGS

_PLAIN_PATH = r"((?:~/|(?!(?i:null)$))[\w./-]+)"
"""A path that the loader takes as it is written: no quotes, no variables, and not YAML's null."""


def find_data_dir(arguments: Sequence[str]) -> Path:
    """The same as `load_config(arguments).data_dir`."""
    if plain := _plainly_named(arguments):
        return Path(plain[1]).expanduser().absolute()
    from openclaw.config.loading import read_config

    return read_config(arguments).data_dir


def _plainly_named(arguments: Sequence[str]) -> re.Match[str] | None:
    match arguments:
        case []:
            base = (CONFIGS / "base.yaml").read_text(encoding="utf-8")
            return re.search(f"^data_dir: {_PLAIN_PATH}$", base, re.MULTILINE)
        case [only]:
            return re.fullmatch(f"data_dir={_PLAIN_PATH}", only)
    return None
