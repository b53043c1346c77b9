"""A request's bytes to JSON, within limits."""

import json
from collections.abc import Iterable
from typing import Any, NoReturn

from starlette.requests import ClientDisconnect, Request

from openclaw.gateway.errors import ApiError
from openclaw.records import Json, well_formed

MAX_DEPTH = 64
_CONTAINERS = (dict, list)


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
    """The standard parser, because it takes half a surrogate pair, which a cut tool result may well hold."""
    too_deep = ApiError(400, f"The request is nested more than {MAX_DEPTH} levels deep.", code="too_deep")
    try:
        value = json.loads(data, parse_constant=_refuse)
    except RecursionError as error:
        raise too_deep from error
    level = [value] if isinstance(value, _CONTAINERS) else []
    for _ in range(MAX_DEPTH):
        level = [child for item in level for child in _children(item) if isinstance(child, _CONTAINERS)]
        if not level:
            return well_formed(value)
    raise too_deep


def _children(container: Json | list[Any]) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")
