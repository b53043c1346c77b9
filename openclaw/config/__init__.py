"""Typed, read-only settings, and `load_config` to read them.

`root` has the whole `Config`. Its groups are declared in `serving`, `train` and `learning`, on the base class
in `section`. `loading` merges files and overrides, `hardware` resolves every `auto`, and `reference` writes
the documentation page.
"""

from openclaw.config.loading import ConfigError, load_config
from openclaw.config.root import Config

__all__ = ["Config", "ConfigError", "load_config"]
