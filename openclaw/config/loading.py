"""From `base.yaml`, further files and `key=value` overrides to one checked `Config`.

Each of them becomes a layer of text values. OmegaConf merges the layers and resolves `${...}`, and Pydantic
then reads each value by its field's type.
"""

import difflib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args, get_origin

from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from openclaw.bundle import CONFIGS
from openclaw.config.hardware import settle
from openclaw.config.machine import Machine
from openclaw.config.root import Config
from openclaw.config.section import Section, as_list
from openclaw.errors import UserError
from openclaw.text.files import BadLine, NullWord, parse_yaml, read_yaml

KEY_VARIABLES = {
    "gateway.api_key": "OPENCLAW_RL_API_KEY",
    "judge.api_key": "OPENCLAW_RL_JUDGE_API_KEY",
    "engine.api_key": "OPENCLAW_RL_ENGINE_API_KEY",
    "teacher.api_key": "OPENCLAW_RL_TEACHER_API_KEY",
    "eval.simulator_api_key": "OPENCLAW_RL_SIMULATOR_API_KEY",
}
_NAME_OR_PATH = {
    "model.name",
    "lessons.embedder",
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
_KEY_IN_FILE = (
    "to take a key from a variable, write ${oc.env:NAME} and set NAME. "
    "Give a key that itself holds $ on the command line or in the environment."
)
_NULL_WORDS = ("", "~", "null", "Null", "NULL")
_VARIABLE = re.compile(r"\\\$(?!\{)|(?<!\\)\$(?:([A-Za-z_]\w*)|\{(oc\.env:)?([A-Za-z_]\w*)\})")
"""`$NAME`, `${NAME}`, `${oc.env:NAME}`, or the `\\$` that stands for a dollar sign."""
_SHELL_ONLY = re.compile(r"(?<!\\)\$[(\d]|^%[A-Z_a-z]+%")
"""`$(pwd)`, `$1` and `%NAME%`, which only a shell can expand."""
_REMOVED = {"train.earlier_hints": "`distill` now rehearses every lesson in force"}
"""Settings that an earlier release had, and why each went."""


class ConfigError(UserError):
    """A setting that is unknown, or whose value cannot be used."""


def load_config(arguments: Sequence[str] = ()) -> Config:
    """Read the settings from these arguments, and resolve every `auto` for this machine."""
    return settle(read_config(arguments), Machine.find())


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
        # OmegaConf's message quotes the value.
        problem = _KEY_IN_FILE if key in KEY_VARIABLES else str(error).splitlines()[0]
        raise ConfigError(f"Cannot read {key}: {problem}") from None
    except ValidationError as error:
        raise ConfigError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None


def is_override(argument: str) -> bool:
    """Whether a command-line argument is `key=value`, rather than a config name or a path."""
    key, equals, _ = argument.partition("=")
    return bool(equals) and "/" not in key


def person_setting(section: str, person: str | None) -> list[str]:
    """The override that names a person in `replay` or `eval`. The name is never read as an interpolation."""
    return [] if person is None else [f"{section}.person={json.dumps(_escaped(person), ensure_ascii=False)}"]


def find_config(name: str) -> Path:
    """The file of a shipped config's name, or of a path."""
    shipped = {path.stem: path for path in CONFIGS.rglob("*.yaml")}
    if name in shipped:
        return shipped[name]
    with suppress(RuntimeError, OSError):  # an unknown `~user`, or a name that is too long
        if (path := Path(name).expanduser()).is_file():
            return path.absolute()
    raise ConfigError(
        f"{name} is not a file, a shipped config or a key=value override."
        f"{_nearest(name, list(shipped), 0.6)} Shipped configs: {', '.join(sorted(shipped))}."
    )


def settings(section: type[Section] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting, by its dotted key."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from settings(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


_FIELDS = dict(settings())


def _file_layer(path: Path) -> DictConfig:
    try:
        written = read_yaml(path, "settings", shipped=path == CONFIGS / "base.yaml")
    except UserError as error:
        raise ConfigError(str(error)) from None
    try:
        for key, value in _flattened(written.items()):
            if key in KEY_VARIABLES and re.fullmatch(r"\$[A-Z_][A-Z\d_]*", str(value)):
                raise ConfigError(f"{key} would be the name of a variable: {_KEY_IN_FILE}")
        return _layer(written.items())
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _override_layer(argument: str) -> DictConfig:
    """The layer of one `key=value`. Most values are not parsed as YAML, so `#` and `: ` need no quotes."""
    key, _, typed = argument.partition("=")
    value: Any = typed.strip()
    if key in KEY_VARIABLES:  # a key is text as typed, never YAML or an interpolation
        if typed and (value in _NULL_WORDS or value[0] + value[-1] in ("[]", "{}")):
            raise ConfigError(
                f"{key} (or {KEY_VARIABLES[key]}) takes one key, not a list or null. Leave it empty for none."
            )
        value = _escaped(typed)
    elif value in _NULL_WORDS and not _is_group(key):
        value = NullWord(value)
    elif _is_yaml(key, value):
        try:
            [value] = parse_yaml(value)
        except (BadLine, ValueError):
            raise ConfigError(
                f"Cannot read the value of {key}. Check its brackets and quotes. "
                "In a list, an item that holds a bracket or a comma needs quotes."
            ) from None
    return _layer([(key, value)])


def _is_yaml(key: str, value: str) -> bool:
    """Whether an override is quoted, a list or a mapping. The address `[::1]:6379` is none of these."""
    if value.startswith(("[", "{")):
        return value.endswith(("]", "}")) or key not in _FIELDS or tuple in _types_of(key)
    return value.startswith(('"', "'"))


def _escaped(text: str) -> str:
    """Protect `${` from OmegaConf's interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _layer(written: Iterable[tuple[str, Any]]) -> DictConfig:
    layer, seen = OmegaConf.create(), set()
    for key, value in _flattened(written):
        if key in seen:
            raise ConfigError(f"duplicate key {key}. Give it once.")
        if "[" in key:  # OmegaConf would read it as an index
            raise ConfigError(f"Unknown setting {key}. Give a list whole, as in train.gpus=[0,1].")
        seen.add(key)
        OmegaConf.update(layer, key, _for_field(key, value))
    return layer


def _flattened(written: Iterable[tuple[str, Any]], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its dotted key. A group with nothing under it is skipped."""
    for name, value in written:
        key = f"{prefix}{name}"
        if _is_group(key) and isinstance(value, dict):
            yield from _flattened(value.items(), f"{key}.")
        elif not (_is_group(key) and isinstance(value, NullWord)):
            yield key, value


def _is_group(key: str) -> bool:
    return any(setting.startswith(f"{key}.") for setting in _FIELDS)


def _for_field(key: str, value: Any) -> Any:
    """Prepare a written value for its field: decide whether it means "unset", and split a list."""
    types = _types_of(key)
    if isinstance(value, NullWord):
        if not value or types & {type(None), tuple}:
            return None
        if _is_path(key):
            raise ConfigError(f"{key} cannot be unset. For a folder named {value}, put that in quotes.")
    if value == MISSING:  # OmegaConf would keep an earlier layer's value
        raise ConfigError(f"{key} is still {MISSING}. Give it a value, or leave it out.")
    # A list is split first, since a variable may hold a comma. An interpolation may stand for a whole list.
    if tuple in types and isinstance(value, str) and "${" not in value:
        value = as_list(value)
    return _prepared(key, value)


def _prepared(key: str, value: Any) -> Any:
    """The value in plain types for OmegaConf, with its paths expanded and its whole numbers checked."""
    if isinstance(value, dict):
        return {str(name): _prepared(key, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_prepared(key, each) for each in value]
    if not isinstance(value, str):
        return value
    if int in _types_of(key):
        if re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d\d?", value):  # 1e4 is a whole number
            return float(value)
        if re.match(r"[+-]?[\d_]+[+-]", value):  # Pydantic strips zeros, and so reads 0-3 as -3
            raise ConfigError(f"Bad value for {key}: {value!r}. Write each number out, not a range.")
    return _expanded(key, str(value)) if _is_path(key) else str(value)


def _is_path(key: str) -> bool:
    return Path in _types_of(key) or key in _NAME_OR_PATH


def _types_of(key: str) -> set[Any]:
    return set(_types_in(_FIELDS[key].annotation)) if key in _FIELDS else set()


def _types_in(annotation: Any) -> Iterator[Any]:
    """`tuple[Path, ...] | None` gives `tuple`, `Path` and `NoneType`, among others."""
    if isinstance(kind := get_origin(annotation) or annotation, type):
        yield kind
    for argument in get_args(annotation):
        yield from _types_in(argument)


def _expanded(key: str, path: str) -> str:
    """Expand `~` and environment variables, as a shell would. `${data_dir}` is left to OmegaConf."""

    def replacement(match: re.Match[str]) -> str:
        if not (name := match[1] or match[3]):
            return "$"
        if match[3] in _FIELDS and not match[2]:
            return match[0]
        if not os.getenv(name):
            raise ConfigError(f"{key} uses ${name}, which is empty or unset. For a dollar sign, write \\$.")
        return _escaped(os.environ[name])

    if not path.strip():
        raise ConfigError(f"{key} is empty.")
    if found := _SHELL_ONLY.search(path):
        raise ConfigError(
            f"{key} holds {found[0]}, which is not expanded. Write $NAME for a variable, or \\$ for a dollar."
        )
    path = _VARIABLE.sub(replacement, path)
    try:
        return str(Path(path).expanduser()) if path.startswith("~") else path
    except RuntimeError:
        raise ConfigError(f"{key} starts with the home of an unknown user. Yours is ~/.") from None


def _explain(error: ErrorDetails) -> str:
    """Reword one of Pydantic's errors to name the setting, and what was probably meant."""
    known = list(_FIELDS)
    key = ".".join(str(part) for part in error["loc"])
    value: Any = error["input"]
    if error["type"] == "extra_forbidden":
        while isinstance(value, dict) and value:
            name, value = next(iter(value.items()))
            key += f".{name}"
        if key in _REMOVED:
            return f"{key} is gone: {_REMOVED[key]}. Remove the setting."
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
