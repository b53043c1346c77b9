"""A request's bytes to JSON, and the limits on what it may hold."""

import json
from collections.abc import Sized
from contextlib import suppress
from typing import Any, NoReturn

import orjson

from openclaw.gateway.request import ApiError, ChatRequest
from openclaw.records import Json
from openclaw.text.unicode import well_formed

MAX_DEPTH = 64
MAX_VALUES = 500_000
MAX_MESSAGES = 20_000
MAX_TOOLS = 2_000

_CONTAINERS = frozenset([dict, list])


def parse_body(data: bytes) -> Json:
    try:
        body = parse_json(data)
    except ValueError as error:
        raise ApiError(400, f"The request body is not valid JSON: {error}.", code="invalid_json") from error
    if not isinstance(body, dict):
        raise ApiError(400, "The request body must be a JSON object.", code="invalid_json")
    return body


def parse_json(data: bytes | str) -> Any:
    """Parse with orjson, or with the standard parser what orjson refuses or rounds.

    That is half a surrogate pair, which a cut tool result may well hold, and an integer above 64 bits.
    """
    with suppress(orjson.JSONDecodeError):
        value = orjson.loads(data)
        if not any(abs(item) >= 2**63 for item in _walk([value]) if type(item) is float):
            return value
    try:
        value = json.loads(data, parse_constant=_refuse)
    except RecursionError as error:
        raise _too_deep() from error
    _walk([value])
    return well_formed(value)


def check_counts(body: Json) -> None:
    """Refuse a chat request with too many messages or tools, before any of them is looked at."""
    for name, most in (("messages", MAX_MESSAGES), ("input", MAX_MESSAGES), ("tools", MAX_TOOLS)):
        if isinstance(items := body.get(name), list):
            _check_count(name, items, most)


def check_unpacked(request: ChatRequest) -> None:
    """The limits again, for what parsing unpacks: tool results in one message, and JSON in strings."""
    _check_count("messages", [each for each in request.messages if each["role"] != "system"], MAX_MESSAGES)
    calls = (call for message in request.messages for call in message.get("tool_calls", ()))
    _walk([call["function"]["arguments"] for call in calls])


def _check_count(name: str, items: Sized, most: int) -> None:
    if len(items) > most:
        message = f"The request has {len(items)} items in {name}, and the limit is {most}."
        raise ApiError(400, message, code="array_above_max_length", param=name)


def _walk(level: list[Any]) -> list[Any]:
    """These values and all that they hold. It refuses too many, and nesting that is too deep."""
    found: list[Any] = []
    for _ in range(MAX_DEPTH + 1):
        found += level
        containers = [item for item in level if type(item) in _CONTAINERS]
        if not containers:
            return found
        if len(found) + sum(map(len, containers)) > MAX_VALUES:
            message = f"The request holds more than {MAX_VALUES} JSON values, which is the limit."
            raise ApiError(400, message, code="too_many_values")
        level = [child for each in containers for child in (each.values() if type(each) is dict else each)]
    raise _too_deep()


def _too_deep() -> ApiError:
    return ApiError(400, f"The request is nested more than {MAX_DEPTH} levels deep.", code="too_deep")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")
