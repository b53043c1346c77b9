"""Find `data_dir` for the commands that need no other setting. Loading them all is slow."""

import re
from collections.abc import Sequence
from pathlib import Path

from openclaw.bundle import CONFIGS
from openclaw.textfile import read_text

_PLAIN_PATH = r"([\w./~-]+)"
"""One with no quotes and no interpolation, which reads the same without YAML and OmegaConf."""


def find_data_dir(arguments: Sequence[str]) -> Path:
    """The same as `load_config(arguments).data_dir`."""
    if plain := _plainly_named(arguments):
        return Path(plain[1]).expanduser().absolute()
    from openclaw.config.loading import read_config

    return read_config(arguments).data_dir


def _plainly_named(arguments: Sequence[str]) -> re.Match[str] | None:
    match arguments:
        case []:
            return re.search(f"^data_dir: {_PLAIN_PATH}$", read_text(CONFIGS / "base.yaml"), re.MULTILINE)
        case [only]:
            return re.fullmatch(f"data_dir={_PLAIN_PATH}", only)
    return None
