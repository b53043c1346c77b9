"""A request's bytes to JSON, within limits."""

import json
from contextlib import suppress
from typing import Any, NoReturn

import orjson
from starlette.requests import ClientDisconnect, Request

from openclaw.gateway.errors import ApiError
from openclaw.records import Json
from openclaw.surrogates import well_formed

MAX_DEPTH = 64


async def read_bytes(request: Request, max_mb: float) -> bytes:
    limit = max_mb * 2**20
    too_large = ApiError(
        413, f"The request body is over {max_mb:g} MiB (gateway.max_body_mb).", code="request_too_large"
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    data = bytearray()
    try:
        async for piece in request.stream():
            data += piece
            if len(data) > limit:
                raise too_large
    except ClientDisconnect as error:
        raise ApiError(400, "The request body was cut short.") from error
    return bytes(data)


def parse_body(data: bytes) -> Json:
    try:
        body = parse_json(data)
    except ValueError as error:
        raise ApiError(400, f"The request body is not valid JSON: {error}.", code="invalid_json") from error
    if not isinstance(body, dict):
        raise ApiError(400, "The request body must be a JSON object.", code="invalid_json")
    return body


def parse_json(data: bytes | str) -> Any:
    """By orjson, but for what it refuses or rounds: half a surrogate pair, and an integer above 64 bits.

    A cut tool result may well hold the former.
    """
    with suppress(orjson.JSONDecodeError):
        value = orjson.loads(data)
        if not any(abs(item) >= 2**63 for item in _walk(value) if type(item) is float):
            return value
    try:
        value = json.loads(data, parse_constant=_refuse)
    except RecursionError as error:
        raise _too_deep() from error
    _walk(value)
    return well_formed(value)


def _walk(value: Any) -> list[Any]:
    """`value` and all that it holds. It refuses one that is nested too deeply."""
    found, level = [], [value]
    for _ in range(MAX_DEPTH + 1):
        found += level
        containers = [item for item in level if isinstance(item, (dict, list))]
        if not containers:
            return found
        level = [child for each in containers for child in (each.values() if type(each) is dict else each)]
    raise _too_deep()


def _too_deep() -> ApiError:
    return ApiError(400, f"The request is nested more than {MAX_DEPTH} levels deep.", code="too_deep")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")
