"""The routes for looking at what was learned and for managing it, and the dashboard's static files."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from pydantic import ConfigDict, Field
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.gate.promote import promote
from openclaw.gateway.accounts import Account, caller
from openclaw.gateway.body import parse_body
from openclaw.gateway.request import ApiError, invalid
from openclaw.gateway.responding import json_response
from openclaw.gateway.wire.base import Shape, validated
from openclaw.lessons.book import LessonBook
from openclaw.model.embedding import Embedder
from openclaw.observe.conversations import MAX_PAGE, PAGE, sessions_page, transcript_page
from openclaw.observe.lessons import described, lessons_document
from openclaw.observe.summary import SessionSummary
from openclaw.observe.titles import titles
from openclaw.observe.versions import version_document, versions_document
from openclaw.records import BASE, Json, Lesson
from openclaw.store import STORE_ERRORS
from openclaw.store.forgetting import PreviewOutdated, forget, preview
from openclaw.store.lessons import UnknownLesson
from openclaw.store.people import UnknownPerson

_VERSIONS, _MAX_VERSIONS = 50, 1000
_MAX_OFFSET = 10**9 - 1
UNCACHED = {"cache-control": "no-store"}

_Answer = Json | Iterator[str]


class _AnyText(PathConvertor):
    """A session id may hold slashes, and line breaks, at which `path` stops."""

    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())


class _Rollback(Shape):
    """A misspelt field is refused, or the call would go back to another version than the one meant."""

    model_config = ConfigDict(extra="forbid")

    version: str | None = Field(None, min_length=1)


class _Lesson(Shape):
    """A misspelt `when` is refused, or the lesson would apply everywhere."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=False)

    text: str
    when: str | None = None


def management_routes(config: Config) -> list[Route]:
    def managing(method: str, path: str, handler: Callable[[_Manager, Request], _Answer]) -> Route:
        return json_route(method, path, lambda http: handler(_Manager(config, caller(http)), http))

    return [
        managing("GET", "/api/sessions", _Manager.sessions),
        managing("GET", "/api/sessions/{id:text}/summary", _Manager.summary),
        managing("GET", "/api/sessions/{id:text}/transcript", _Manager.transcript),
        managing("POST", "/api/sessions/{id:text}/close", _Manager.close),
        managing("GET", "/api/sessions/{id:text}/forget-preview", _Manager.preview_forgetting),
        managing("DELETE", "/api/sessions/{id:text}", _Manager.forget),
        managing("GET", "/api/lessons", _Manager.lessons),
        managing("POST", "/api/lessons", _Manager.teach),
        managing("POST", "/api/lessons/{id}/accept", _Manager.accept_lesson),
        managing("POST", "/api/lessons/{id}/undo", _Manager.undo_lesson),
        managing("PUT", "/api/lessons/{id}", _Manager.edit_lesson),
        managing("DELETE", "/api/lessons/{id}", _Manager.drop_lesson),
        managing("GET", "/api/versions", _Manager.versions),
        managing("GET", "/api/versions/{name}", _Manager.version),
        managing("POST", "/api/versions/{name}/promote", _Manager.promote),
        managing("POST", "/api/rollback", _Manager.rollback),
        managing("POST", "/api/pause", lambda manager, _: manager.set_paused(True)),
        managing("POST", "/api/resume", lambda manager, _: manager.set_paused(False)),
        Route("/metrics", _metrics),
    ]


def json_route(method: str, path: str, handler: Callable[[Request], _Answer]) -> Route:
    """The handler runs on Starlette's threads, which no reply ever waits for. So does a streamed answer."""

    async def endpoint(http: Request) -> Response:
        http.state.body = await http.body()
        try:
            answer = await run_in_threadpool(handler, http)
        except STORE_ERRORS as error:
            raise ApiError(503, f"The store is failing ({error}).", code="store_error") from error
        if isinstance(answer, dict):
            return json_response(answer, headers=UNCACHED)
        return StreamingResponse(answer, headers=UNCACHED, media_type="application/json")

    return Route(path, endpoint, methods=[method])


async def _metrics(http: Request) -> Response:
    account = caller(http)
    body, content_type = await asyncio.to_thread(account.metrics.render, await account.recorder.status())
    return Response(body, headers=UNCACHED | {"content-type": content_type})


class _Manager:
    """Answers one request, from its caller's store."""

    def __init__(self, config: Config, account: Account) -> None:
        self._config = config
        self._codec = account.codec
        with refusing(503, "store_error"):
            self._store = account.durable_store()

    def sessions(self, http: Request) -> Json:
        query, cursor = (http.query_params.get(name, "") for name in ("q", "cursor"))
        limit = _number(http, "limit", PAGE, 1, MAX_PAGE)
        with refusing(400, "invalid_value"):
            return sessions_page(self._store, query=query, limit=limit, cursor=cursor)

    def transcript(self, http: Request) -> Json:
        with refusing(404, "session_not_found"):
            return transcript_page(
                self._store,
                http.path_params["id"],
                offset=_number(http, "offset", 0, 0, _MAX_OFFSET),
                limit=_number(http, "limit", PAGE, 1, MAX_PAGE),
                turn_id=http.query_params.get("turn", ""),
            )

    def summary(self, http: Request) -> Iterator[str]:
        with refusing(404, "session_not_found"):
            return SessionSummary(self._store, http.path_params["id"]).stream()

    def close(self, http: Request) -> Iterator[str]:
        with refusing(404, "session_not_found"):
            return SessionSummary(self._store, http.path_params["id"], closing=True).stream()

    def preview_forgetting(self, http: Request) -> Json:
        with refusing(404, "session_not_found"):
            planned = preview(self._store, session_id=http.path_params["id"])
        named = titles(self._store, [each["session_id"] for each in planned.conversations])
        conversations = [each | {"title": named[each["session_id"]]} for each in planned.conversations]
        return asdict(planned) | {"conversations": conversations}

    def forget(self, http: Request) -> Json:
        session_id, shown = http.path_params["id"], http.query_params.get("expect")
        with refusing(404, "session_not_found"):
            return forget(self._store, session_id=session_id, expect=shown).amounts()

    def lessons(self, _: Request) -> Json:
        return lessons_document(self._store)

    def teach(self, http: Request) -> Json:
        given = validated(_Lesson, parse_body(http.state.body))
        with refusing(400, "lesson_refused"):
            return self._described(self._book().teach(given.text, given.when))

    def edit_lesson(self, http: Request) -> Json:
        given = validated(_Lesson, parse_body(http.state.body))
        with refusing(400, "lesson_refused"):
            lesson = self._store.lessons.require(http.path_params["id"])
            return self._described(self._book().edit(lesson.id, given.text, given.when))

    def undo_lesson(self, http: Request) -> Json:
        with refusing(400, "lesson_refused"):
            return self._described(self._store.lessons.undo(http.path_params["id"]))

    def accept_lesson(self, http: Request) -> Json:
        with refusing(400, "lesson_refused"):
            return self._described(self._store.lessons.accept(http.path_params["id"]))

    def drop_lesson(self, http: Request) -> Json:
        with refusing(400, "lesson_refused"):
            return self._described(self._store.lessons.drop(http.path_params["id"]))

    def versions(self, http: Request) -> Json:
        return versions_document(self._store, _number(http, "limit", _VERSIONS, 1, _MAX_VERSIONS))

    def version(self, http: Request) -> Json:
        with refusing(404, "version_not_found"):
            if (version := self._store.versions.get(self._version(http.path_params["name"]))) is None:
                raise UserError("The base model is no version: nothing was trained into it.")
        return version_document(self._store, version)

    def promote(self, http: Request) -> Json:
        versions = self._store.versions
        with refusing(409, "not_promoted"):
            self._promote(self._version(http.path_params["name"]))
        return {"current": versions.current(), "previous": versions.previous()}

    def rollback(self, http: Request) -> Json:
        """As for the command, `previous` is the version that served until now."""
        named = validated(_Rollback, parse_body(http.state.body.strip() or b"{}")).version
        versions = self._store.versions
        before = versions.current()
        with refusing(409, "not_rolled_back"):
            name = named and self._version(named)
            if name and versions.needs_gate(name):
                self._promote(name)
            else:
                name = versions.rollback(name)
        return {"version": name, "current": name, "previous": before}

    def set_paused(self, paused: bool) -> Json:
        self._store.versions.set_paused(paused)
        return {"paused": paused}

    def _book(self) -> LessonBook:
        with refusing(503, "embedder_unavailable"):
            return LessonBook(self._store, Embedder.load(self._config.lessons.embedder))

    def _described(self, lesson: Lesson) -> Json:
        return described(self._store, [lesson])[0]

    def _version(self, given: str) -> str:
        """The full name of a version, for which a short one such as `v3` will do."""
        versions = self._store.versions
        name = given if versions.get(given) else versions.full_name(given)
        if name != BASE and versions.get(name) is None:
            raise ApiError(404, f"There is no version {given!r}.", code="version_not_found")
        return name

    def _promote(self, name: str) -> None:
        asyncio.run(promote(self._store, self._codec, self._config, name))


@contextmanager
def refusing(status: int, code: str) -> Iterator[None]:
    """What the command would print as an error becomes an answer with this status."""
    try:
        yield
    except PreviewOutdated as error:
        raise ApiError(409, str(error), code="preview_outdated") from error
    except UnknownLesson as error:
        raise ApiError(404, str(error), code="lesson_not_found") from error
    except UnknownPerson as error:
        raise ApiError(404, str(error), code="person_not_found") from error
    except UserError as error:
        raise ApiError(status, str(error), code=code) from error


def _number(http: Request, name: str, default: int, least: int, most: int) -> int:
    text = http.query_params.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
        raise invalid(name, f"must be a whole number from {least} to {most}.")
    return int(text)


_FOLDER = Path(__file__).with_name("ui")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}
_FILES = {
    "/ui" if file.name == "index.html" else f"/ui/{file.name}": (file.read_bytes(), _TYPES[file.suffix])
    for file in _FOLDER.iterdir()
    if file.suffix in _TYPES
}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "font", "connect")),
    *(f"{use} 'none'" for use in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    "require-trusted-types-for 'script'",  # so the browser refuses to make markup of any string
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}

PATHS = (*_FILES, "/ui/")


def dashboard_routes() -> list[Route]:
    return [Route(path, _serve) for path in PATHS]


async def _serve(http: Request) -> Response:
    if http.scope["path"] not in _FILES:
        return RedirectResponse("../ui")  # the page's links are relative to that
    content, media_type = _FILES[http.scope["path"]]
    return Response(content, headers=_HEADERS, media_type=media_type)
