"""Half a surrogate pair is valid in JSON and in Python, and cannot be written as UTF-8."""

import re
from typing import Any, TypeVar, cast

import orjson

_SURROGATE = re.compile("[\ud800-\udfff]")
_T = TypeVar("_T")


def well_formed(value: _T) -> _T:
    """`value` with each such half replaced, at any depth."""
    try:
        orjson.dumps(value)  # it refuses them, and finds them far sooner than a walk
    except orjson.JSONEncodeError:
        return cast(_T, _mended(value))
    return value


def _mended(value: Any) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_mended(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item) for item in value]
    return value
