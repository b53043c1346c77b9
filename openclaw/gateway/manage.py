"""The routes for looking at what was learned, and for managing it."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from openclaw.errors import UserError
from openclaw.gateway.errors import ApiError, invalid
from openclaw.gateway.generation import Services
from openclaw.gateway.responding import json_response
from openclaw.observe.overview import versions_document
from openclaw.observe.overview_sessions import MAX_PAGE, PAGE, sessions_page
from openclaw.observe.summary import summarize
from openclaw.promotion.promote import promote
from openclaw.records import BASE, Json
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.forgetting import forget

_VERSIONS, _MAX_VERSIONS = 50, 1000


class _AnyText(PathConvertor):
    """A session id may hold slashes, and line breaks, at which `path` stops."""

    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())


def management_routes(services: Services) -> list[Route]:
    manager = _Manager(services)
    return [
        _route("GET", "/api/sessions", manager.sessions),
        _route("GET", "/api/sessions/{id:text}/summary", manager.summary),
        _route("POST", "/api/sessions/{id:text}/close", manager.close),
        _route("DELETE", "/api/sessions/{id:text}", manager.forget),
        _route("GET", "/api/versions", manager.versions),
        _route("POST", "/api/versions/{name}/promote", manager.promote),
        _route("POST", "/api/pause", lambda _: manager.set_paused(True)),
        _route("POST", "/api/resume", lambda _: manager.set_paused(False)),
        Route("/metrics", manager.metrics),
    ]


def _route(method: str, path: str, handler: Callable[[Request], Json]) -> Route:
    """Starlette runs a plain function on its own threads, which no reply ever waits for."""

    def endpoint(http: Request) -> Response:
        try:
            return json_response(handler(http), headers={"cache-control": "no-store"})
        except STORE_ERRORS as error:
            raise ApiError(503, f"The store is failing ({error}).", code="store_error") from error

    return Route(path, endpoint, methods=[method])


class _Manager:
    def __init__(self, services: Services) -> None:
        self._services = services
        # Unlike the gateway's own, this store is durable: a rollback must outlast a loss of power.
        self._store = Store(services.config.data_dir)

    def sessions(self, http: Request) -> Json:
        query, cursor = (http.query_params.get(name, "") for name in ("q", "cursor"))
        try:
            return sessions_page(self._store, query=query, limit=_limit(http, PAGE, MAX_PAGE), cursor=cursor)
        except UserError as error:
            raise ApiError(400, str(error), code="invalid_value") from error

    def summary(self, http: Request) -> Json:
        return _found(summarize(self._store, http.path_params["id"]))

    def close(self, http: Request) -> Json:
        return _found(summarize(self._store, http.path_params["id"], closing=True))

    def forget(self, http: Request) -> Json:
        try:
            return asdict(forget(self._store, session_id=http.path_params["id"]))
        except UserError as error:
            raise ApiError(404, str(error), code="session_not_found") from error

    def versions(self, http: Request) -> Json:
        return versions_document(self._store, _limit(http, _VERSIONS, _MAX_VERSIONS))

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

    def metrics(self, _: Request) -> Response:
        body, content_type = self._services.metrics.render()
        return Response(body, headers={"content-type": content_type})


def _found(summary: Json | None) -> Json:
    if summary is None:
        message = "There is no such session. One begins with its first captured turn."
        raise ApiError(404, message, code="session_not_found")
    return summary


def _limit(http: Request, default: int, most: int) -> int:
    text = http.query_params.get("limit", str(default))
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= most):
        raise invalid("limit", f"must be a whole number from 1 to {most}.")
    return int(text)
