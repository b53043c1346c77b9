"""From `base.yaml`, further files and `key=value` overrides to one checked `Config`."""

import difflib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from openclaw.bundle import CONFIGS
from openclaw.config.hardware import find_gpus, settle
from openclaw.config.root import Config
from openclaw.config.section import Section
from openclaw.errors import UserError
from openclaw.textfile import read_text

KEY_VARIABLES = {
    "gateway.api_key": "OPENCLAW_RL_API_KEY",
    "judge.api_key": "OPENCLAW_RL_JUDGE_API_KEY",
    "engine.api_key": "OPENCLAW_RL_ENGINE_API_KEY",
    "teacher.api_key": "OPENCLAW_RL_TEACHER_API_KEY",
    "eval.simulator_api_key": "OPENCLAW_RL_SIMULATOR_API_KEY",
}


class ConfigError(UserError):
    """A setting that is unknown, or whose value cannot be used."""


def load_config(arguments: Sequence[str] = ()) -> Config:
    """The settings for this machine, with no `auto` left."""
    return settle(read_config(arguments), find_gpus())


def read_config(arguments: Sequence[str]) -> Config:
    """Merge config names or YAML paths, keys from the environment, then overrides. Later ones win."""
    overrides = [argument for argument in arguments if is_override(argument)]
    files = ["base", *(argument for argument in arguments if not is_override(argument))]
    layers = [_read(find_config(name)) for name in files]
    layers += [
        _override(f"{key}={os.environ[name]}") for key, name in KEY_VARIABLES.items() if os.getenv(name)
    ]
    layers += [_override(override) for override in overrides]
    try:
        merged = OmegaConf.to_container(OmegaConf.merge(*layers), resolve=True, throw_on_missing=True)
        return Config.model_validate(merged)
    except (OmegaConfBaseException, TypeError) as error:
        key = getattr(error, "full_key", None) or "the settings"
        raise ConfigError(f"Cannot read {key}: {str(error).splitlines()[0]}") from None
    except ValidationError as error:
        raise ConfigError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None


def is_override(argument: str) -> bool:
    key, equals, _ = argument.partition("=")
    return bool(equals) and "/" not in key


def find_config(name: str) -> Path:
    """The file of a shipped config's name, or of a path."""
    shipped = {path.stem: path for path in CONFIGS.rglob("*.yaml")}
    if name in shipped:
        return shipped[name]
    if (path := Path(name).expanduser()).is_file():
        return path.absolute()
    raise ConfigError(
        f"{name} is not a file, a shipped config or a key=value override."
        f"{_nearest(name, list(shipped), 0.6)} Shipped configs: {', '.join(sorted(shipped))}."
    )


def settings(section: type[Section] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting, by its dotted key."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from settings(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def _read(path: Path) -> DictConfig:
    try:
        text = read_text(path)
        if not isinstance(yaml.safe_load(text), dict | None):
            raise ConfigError(f"{path} must hold settings as `key: value` lines.")
        layer = OmegaConf.create(text)
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a key
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = ". The file has no-break spaces: type plain ones instead." if "\xa0" in text else ""
        raise ConfigError(f"{path}{line}: {error.problem}{advice}") from None
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise ConfigError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    expanded = OmegaConf.create()
    for key, value in layer.items_ex(resolve=False) if isinstance(layer, DictConfig) else ():
        # `train.lr: 1e-4` means what it does on the command line; a bare `train:` changes nothing.
        if value is not None or key not in Config.model_fields:
            OmegaConf.update(expanded, str(key), value)
    return expanded


def _override(argument: str) -> DictConfig:
    key, _, value = argument.partition("=")
    try:
        if key in KEY_VARIABLES:  # a key is text as typed, never YAML or an interpolation
            section, name = key.split(".")
            return OmegaConf.create({section: {name: value.replace("${", r"\${")}})
        return OmegaConf.from_dotlist([argument])
    except (yaml.YAMLError, OmegaConfBaseException):
        raise ConfigError(f"Cannot read the value of {key}. Put it in quotes.") from None


def _explain(error: ErrorDetails) -> str:
    known = [key for key, _ in settings()]
    key = ".".join(str(part) for part in error["loc"])
    value: Any = error["input"]
    if error["type"] == "extra_forbidden":
        while isinstance(value, dict) and value:
            name, value = next(iter(value.items()))
            key += f".{name}"
        misplaced = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
        return f"Unknown setting {key}.{_nearest(key, known, 0.8) or _nearest(key, misplaced or known, 0)}"
    problem = error["msg"].removeprefix("Value error, ")
    setting = next((other for other in known if f"{key}.".startswith(f"{other}.")), None)
    if setting is None:
        if error["type"] == "model_type":
            return f"{key} is a group of settings, not a value.{_nearest(f'{key}.name', known, 0)}"
        return f"{problem}."
    if setting in KEY_VARIABLES:
        return f"Bad value for {setting}: {problem}."
    choices = problem.split("'")[1::2] if error["type"] == "literal_error" else []
    return f"Bad value for {setting}: {value!r}. {problem}.{_nearest(str(value), choices, 0.5)}"


def _nearest(word: str, choices: list[str], cutoff: float) -> str:
    close = difflib.get_close_matches(word, choices, n=1, cutoff=cutoff)
    return f" Did you mean {close[0]}?" if close else ""
