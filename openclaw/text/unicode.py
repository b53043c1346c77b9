"""Replace lone surrogates, which JSON and Python allow in a string but UTF-8 cannot encode."""

import re
from typing import Any, TypeVar, cast

import orjson

_SURROGATE = re.compile("[\ud800-\udfff]")
_T = TypeVar("_T")


def well_formed(value: _T) -> _T:
    """`value` with every lone surrogate replaced by U+FFFD, in nested lists and dicts too."""
    try:
        orjson.dumps(value)  # it refuses them, and finds them far sooner than a walk
    except orjson.JSONEncodeError:
        return cast(_T, _replace_surrogates(value))
    return value


def _replace_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_replace_surrogates(key): _replace_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_surrogates(item) for item in value]
    return value
