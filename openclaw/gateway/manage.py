"""The routes for looking at what was learned, and for managing it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from openclaw.errors import UserError
from openclaw.gateway.errors import ApiError, invalid
from openclaw.gateway.generation import Services
from openclaw.gateway.responding import json_response
from openclaw.observe.conversations import MAX_PAGE, PAGE, sessions_page, transcript_page
from openclaw.observe.overview import versions_document
from openclaw.observe.summary import SessionSummary, UnknownSession
from openclaw.promotion.promote import promote
from openclaw.records import BASE, Json
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.forgetting import forget

_VERSIONS, _MAX_VERSIONS = 50, 1000
_MAX_OFFSET = 10**9 - 1
_UNCACHED = {"cache-control": "no-store"}


class _AnyText(PathConvertor):
    """A session id may hold slashes, and line breaks, at which `path` stops."""

    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())


def management_routes(services: Services) -> list[Route]:
    manager = _Manager(services)
    return [
        _route("GET", "/api/sessions", manager.sessions),
        _route("GET", "/api/sessions/{id:text}/summary", manager.summary),
        _route("GET", "/api/sessions/{id:text}/transcript", manager.transcript),
        _route("POST", "/api/sessions/{id:text}/close", manager.close),
        _route("DELETE", "/api/sessions/{id:text}", manager.forget),
        _route("GET", "/api/versions", manager.versions),
        _route("POST", "/api/versions/{name}/promote", manager.promote),
        _route("POST", "/api/pause", lambda _: manager.set_paused(True)),
        _route("POST", "/api/resume", lambda _: manager.set_paused(False)),
        Route("/metrics", manager.metrics),
    ]


def _route(method: str, path: str, handler: Callable[[Request], Json | Iterator[str]]) -> Route:
    """Starlette runs a plain function on its own threads, which no reply ever waits for."""

    def endpoint(http: Request) -> Response:
        try:
            answer = handler(http)
        except STORE_ERRORS as error:
            raise ApiError(503, f"The store is failing ({error}).", code="store_error") from error
        if isinstance(answer, dict):
            return json_response(answer, headers=_UNCACHED)
        return StreamingResponse(answer, headers=_UNCACHED, media_type="application/json")

    return Route(path, endpoint, methods=[method])


class _Manager:
    def __init__(self, services: Services) -> None:
        self._services = services
        # Unlike the gateway's own, this store is durable: a rollback must outlast a loss of power.
        self._store = Store(services.config.data_dir)

    def sessions(self, http: Request) -> Json:
        query, cursor = (http.query_params.get(name, "") for name in ("q", "cursor"))
        limit = _number(http, "limit", PAGE, 1, MAX_PAGE)
        try:
            return sessions_page(self._store, query=query, limit=limit, cursor=cursor)
        except UserError as error:
            raise ApiError(400, str(error), code="invalid_value") from error

    def transcript(self, http: Request) -> Json:
        with _known_session():
            return transcript_page(
                self._store,
                http.path_params["id"],
                offset=_number(http, "offset", 0, 0, _MAX_OFFSET),
                limit=_number(http, "limit", PAGE, 1, MAX_PAGE),
                turn_id=http.query_params.get("turn", ""),
            )

    def summary(self, http: Request) -> Iterator[str]:
        with _known_session():
            return SessionSummary(self._store, http.path_params["id"]).stream()

    def close(self, http: Request) -> Iterator[str]:
        with _known_session():
            return SessionSummary(self._store, http.path_params["id"], closing=True).stream()

    def forget(self, http: Request) -> Json:
        try:
            return forget(self._store, session_id=http.path_params["id"]).amounts()
        except UserError as error:
            raise ApiError(404, str(error), code="session_not_found") from error

    def versions(self, http: Request) -> Json:
        return versions_document(self._store, _number(http, "limit", _VERSIONS, 1, _MAX_VERSIONS))

    def promote(self, http: Request) -> Json:
        name, services, versions = http.path_params["name"], self._services, self._store.versions
        if name != BASE and versions.get(name) is None:
            raise ApiError(404, f"There is no version {name!r}.", code="version_not_found")
        try:
            asyncio.run(promote(self._store, services.codec, services.config, name))
        except UserError as error:
            raise ApiError(409, str(error), code="not_promoted") from error
        return {"current": versions.current(), "previous": versions.previous()}

    def set_paused(self, paused: bool) -> Json:
        self._store.versions.set_paused(paused)
        return {"paused": paused}

    async def metrics(self, _: Request) -> Response:
        status = await self._services.books.status()
        body, content_type = await asyncio.to_thread(self._services.metrics.render, status)
        return Response(body, headers={"content-type": content_type})


@contextmanager
def _known_session() -> Iterator[None]:
    try:
        yield
    except UnknownSession as error:
        message = "There is no such session. One begins with its first captured turn."
        raise ApiError(404, message, code="session_not_found") from error


def _number(http: Request, name: str, default: int, least: int, most: int) -> int:
    text = http.query_params.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
        raise invalid(name, f"must be a whole number from {least} to {most}.")
    return int(text)
