"""Typed, read-only settings: one file for each group, and `load_config` to read them."""

from openclaw.config.loading import ConfigError, load_config
from openclaw.config.root import Config

__all__ = ["Config", "ConfigError", "load_config"]
