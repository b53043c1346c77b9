"""From `base.yaml`, further files and `key=value` overrides to one checked `Config`.

Each of them becomes a layer of text values. OmegaConf merges the layers and resolves `${...}`, and Pydantic
then reads each value by its field's type.
"""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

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
from openclaw.text.files import BadLine
from openclaw.text.yaml_files import NullWord, parse_yaml, read_yaml

KEY_VARIABLES = {
    "gateway.api_key": "OPENCLAW_RL_API_KEY",
    "judge.api_key": "OPENCLAW_RL_JUDGE_API_KEY",
    "engine.api_key": "OPENCLAW_RL_ENGINE_API_KEY",
    "teacher.api_key": "OPENCLAW_RL_TEACHER_API_KEY",
    "eval.simulator_api_key": "OPENCLAW_RL_SIMULATOR_API_KEY",
}
_NAME_OR_PATH = {
    "model.name",
    "engine.python",
    "engine.versions_path",
    "judge.model",
    "teacher.model",
    "eval.simulator_model",
    "eval.personas",
    "eval.problems",
    "demo.persona",
}
"""Text settings that may be paths, and are expanded like those of the type `Path`."""
_NULL_WORDS = ("", "~", "null", "Null", "NULL")
_VARIABLE = re.compile(r"\\\$(?!\{)|(?<!\\)\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
"""`$NAME`, `${NAME}`, or the `\\$` that stands for a dollar sign."""


class ConfigError(UserError):
    """A setting that is unknown, or whose value cannot be used."""


def load_config(arguments: Sequence[str] = ()) -> Config:
    """The settings for this machine, with no `auto` left."""
    return settle(read_config(arguments), find_gpus())


def read_config(arguments: Sequence[str]) -> Config:
    """Merge config names or YAML paths, keys from the environment, then overrides. Later ones win."""
    overrides = [argument for argument in arguments if is_override(argument)]
    files = ["base", *(argument for argument in arguments if not is_override(argument))]
    keys = [f"{key}={os.environ[name]}" for key, name in KEY_VARIABLES.items() if os.getenv(name)]
    try:
        layers = [_file_layer(find_config(name)) for name in files]
        layers += [_override_layer(override) for override in (*keys, *overrides)]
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


_FIELDS = dict(settings())


def _file_layer(path: Path) -> DictConfig:
    try:
        written = read_yaml(path, "settings", shipped=path == CONFIGS / "base.yaml")
    except UserError as error:
        raise ConfigError(str(error)) from None
    try:
        return _layer(written.items())
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _override_layer(argument: str) -> DictConfig:
    """A value is YAML only if it opens with a bracket or a quote, so `#` and `: ` need no care."""
    key, _, typed = argument.partition("=")
    value: Any = typed.strip()
    if key in KEY_VARIABLES:  # a key is text as typed, never YAML or an interpolation
        if typed and (value in _NULL_WORDS or value[0] + value[-1] in ("[]", "{}")):
            raise ConfigError(
                f"{key} (or {KEY_VARIABLES[key]}) takes one key, not a list or null. Leave it empty for none."
            )
        value = re.sub(r"(\\*)\$\{", r"\1\1\\${", typed)
    elif value in _NULL_WORDS and not _is_group(key):
        value = NullWord(value)
    elif value.startswith(("[", "{", '"', "'")):
        try:
            [value] = parse_yaml(value)
        except (BadLine, ValueError):
            raise ConfigError(f"Cannot read the value of {key}. Check its brackets and quotes.") from None
    return _layer([(key, value)])


def _layer(written: Iterable[tuple[str, Any]]) -> DictConfig:
    layer, seen = OmegaConf.create(), set()
    for key, value in _flattened(written):
        if key in seen:
            raise ConfigError(f"duplicate key {key}. Give it once.")
        seen.add(key)
        OmegaConf.update(layer, key, _for_field(key, value))
    return layer


def _flattened(written: Iterable[tuple[str, Any]], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted key, so `train.lr: 1` is `train: {lr: 1}`. A group with nothing under it changes nothing."""
    for name, value in written:
        key = f"{prefix}{name}"
        if _is_group(key) and isinstance(value, dict):
            yield from _flattened(value.items(), f"{key}.")
        elif not (_is_group(key) and isinstance(value, NullWord)):
            yield key, value


def _is_group(key: str) -> bool:
    return any(setting.startswith(f"{key}.") for setting in _FIELDS)


def _for_field(key: str, value: Any) -> Any:
    """Settle what Pydantic cannot tell from the text: whether it means "unset", and where a path leads."""
    types = set(_types_in(_FIELDS[key].annotation)) if key in _FIELDS else set()
    if isinstance(value, NullWord):
        if not value or types & {type(None), tuple}:
            return None
        if Path in types:
            raise ConfigError(f"{key} cannot be unset. For a folder named {value}, put that in quotes.")

    def prepared(item: Any) -> Any:
        if isinstance(item, dict):
            return {str(name): prepared(each) for name, each in item.items()}
        if isinstance(item, list):
            return [prepared(each) for each in item]
        if not isinstance(item, str):
            return item
        if int in types and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d", item):  # 1e4 is a whole number
            return float(item)
        return _expanded(key, str(item)) if Path in types or key in _NAME_OR_PATH else str(item)

    return prepared(value)


def _types_in(annotation: Any) -> Iterator[Any]:
    """`tuple[Path, ...] | None` gives `tuple`, `Path` and `NoneType`, among others."""
    if isinstance(kind := get_origin(annotation) or annotation, type):
        yield kind
    for argument in get_args(annotation):
        yield from _types_in(argument)


def _expanded(key: str, path: str) -> str:
    """With `~` and environment variables replaced, as a shell would. `${data_dir}` is left to OmegaConf."""

    def replacement(match: re.Match[str]) -> str:
        if not (name := match[1] or match[2]):
            return "$"
        if match[2] in _FIELDS:
            return match[0]
        if not os.getenv(name):
            raise ConfigError(f"{key} uses ${name}, which is not set. For a dollar sign, write \\$.")
        return os.environ[name]

    if not path.strip():
        raise ConfigError(f"{key} is empty.")
    path = _VARIABLE.sub(replacement, path)
    try:
        return str(Path(path).expanduser()) if path.startswith("~") else path
    except RuntimeError:
        raise ConfigError(f"{key} starts with the home of an unknown user. Yours is ~/.") from None


def _explain(error: ErrorDetails) -> str:
    known = list(_FIELDS)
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
