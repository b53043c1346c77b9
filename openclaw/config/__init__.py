"""Typed, read-only settings, and `load_config` to read them.

`root` has the whole `Config`. Its groups are declared in `serving`, `train` and `learning`, on the base class
in `section`. `loading` merges files and overrides, and `reference` writes the documentation page.
`hardware` resolves every `auto`, from what `machine` finds and `memory` estimates.
"""

from openclaw.config.loading import ConfigError, load_config
from openclaw.config.root import Config

__all__ = ["Config", "ConfigError", "load_config"]
