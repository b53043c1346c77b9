"""The gateway's HTTP application: the routes that clients call, behind the guards."""

import asyncio
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import FastAPI
from pydantic import Field
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from openclaw.errors import UserError
from openclaw.gateway.accounts import CALLER, Account, caller
from openclaw.gateway.admin import UNCACHED, dashboard_routes, management_routes
from openclaw.gateway.body import parse_body
from openclaw.gateway.callers import Callers
from openclaw.gateway.capture import Recorder
from openclaw.gateway.generation import Generation, Services
from openclaw.gateway.guards import Guards
from openclaw.gateway.linking import Control, read_control
from openclaw.gateway.notes import takes_notes
from openclaw.gateway.people import people_routes
from openclaw.gateway.prompt import Prompt, Workers, encode
from openclaw.gateway.request import (
    MODEL,
    SIDE_MODEL,
    ApiError,
    ChatRequest,
    ContextOverflowError,
    Reply,
    invalid,
)
from openclaw.gateway.responding import ReplyResponse, error_response, json_response
from openclaw.gateway.transcript import Transcript, read_transcript, without_noise
from openclaw.gateway.wire import APIS, MESSAGES, Api, api_of
from openclaw.gateway.wire.base import Shape, validated
from openclaw.records import BASE, Drop, Json
from openclaw.store import STORE_ERRORS
from openclaw.text.commands import addressed_to

_T = TypeVar("_T")
_CLIENT_LEFT = 499
_WINDOW_FIELDS = ("max_model_len", "context_length")
"""A client that finds no name which it knows assumes a window of 128,000 tokens or more."""


def create_app(services: Services, callers: Callers) -> Guards:
    routes = _Routes(services, callers)
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={ApiError: _refused, HTTPException: _no_route},
    )
    for path in APIS:
        app.add_route(path, routes.generate, ["POST"])
    app.add_route("/v1/messages/count_tokens", routes.count_tokens, ["POST"])
    app.add_route("/v1/feedback", routes.feedback, ["POST"])
    app.add_route("/v1/models", routes.models)
    app.add_route("/healthz", routes.health)
    app.add_route("/api/status", routes.status)
    settings = services.config.gateway
    app.router.routes += [*management_routes(services.config), *people_routes(settings), *dashboard_routes()]
    return Guards(app, settings, callers)


class _Routes:
    def __init__(self, services: Services, callers: Callers) -> None:
        self._services = services
        self._callers = callers
        self._settings = services.config.gateway
        self._workers = Workers()

    async def generate(self, http: Request) -> Response:
        api, account, data = APIS[http.scope["path"]], caller(http), await http.body()
        try:
            generation = await self._off_loop(
                http, data, partial(self._prepare, account, api, http.headers, data)
            )
        except ApiError as error:
            account.recorder.drop(Drop.DISCONNECTED if error.status == _CLIENT_LEFT else Drop.REFUSED)
            raise
        return ReplyResponse(api, generation, self._settings.keepalive_s)

    def _prepare(self, account: Account, api: Api, headers: Headers, data: bytes) -> Generation:
        """All the work that grows with the request, in one trip off the event loop."""
        forget_count = account.recorder.forget_count()
        request, transcript, control = self._read(account, api, headers, data)
        reply = Reply(api.id_prefix + uuid.uuid4().hex, request, _version(account.recorder, request))
        prompt: Prompt | ApiError
        try:
            prompt = self._encode(account, request, transcript, control, reply.version)
        except ApiError as refusal:
            prompt = refusal.without_frames()
        confirm = partial(self._callers.confirm, headers, account)
        return Generation(self._services, account, transcript, control, reply, prompt, forget_count, confirm)

    def _read(
        self, account: Account, api: Api, headers: Mapping[str, str], data: bytes
    ) -> tuple[ChatRequest, Transcript, Control]:
        rules, body = self._services.rules, parse_body(data)
        request = api.parse(body, account.recall)
        request = replace(request, messages=without_noise(request.messages, rules))
        if not (account.codec.supports_tools or request.forces_call):
            request = request.without_tools()
        transcript = read_transcript(request.messages, rules)
        if transcript.held and account.recorder.habits.is_background(transcript.question):
            transcript = replace(transcript, background=True)
        return request, transcript, read_control(headers, body, request, transcript, rules)

    def _encode(
        self, account: Account, request: ChatRequest, transcript: Transcript, control: Control, version: str
    ) -> Prompt:
        """The notes are those that `version` lacks, whichever version has become current meanwhile."""
        notes = account.notes.fitting(transcript.request, version) if takes_notes(request, control) else []
        return encode(account.codec, request, self._services.window, notes, transcript.request_index)

    async def count_tokens(self, http: Request) -> Response:
        def count() -> int:
            request, transcript, control = self._read(account, MESSAGES, http.headers, data)
            try:
                prompt = self._encode(
                    account, request, transcript, control, account.recorder.current_version()
                )
            except ContextOverflowError as overflow:
                return overflow.tokens
            return len(prompt.within(self._services.window, request.max_tokens).ids)

        account, data = caller(http), await http.body()
        return json_response({"input_tokens": await self._off_loop(http, data, count)})

    async def feedback(self, http: Request) -> Response:
        return json_response(await give_feedback(caller(http).recorder, await self._body(http)))

    async def models(self, _: Request) -> Response:
        """The model list, with the fields of both OpenAI's and Anthropic's. It needs no key."""
        names = [MODEL, SIDE_MODEL, f"{MODEL}@{BASE}"]
        common = {
            "object": "model",
            "type": "model",
            "owned_by": MODEL,
            **dict.fromkeys(_WINDOW_FIELDS, self._services.window),
        }
        dates = {"created": 0, "created_at": "1970-01-01T00:00:00Z"}
        entries = [{"id": name, "display_name": name, **common, **dates} for name in names]
        return json_response(
            {"object": "list", "data": entries, "has_more": False, "first_id": names[0], "last_id": names[-1]}
        )

    async def health(self, _: Request) -> Response:
        if not self._services.router.healthy:
            raise ApiError(503, "The engine is not ready.", code="engine_unavailable")
        return json_response({"status": "ok"})

    async def status(self, http: Request) -> Response:
        return json_response(await caller(http).recorder.status(), headers=UNCACHED)

    async def _body(self, http: Request) -> Json:
        data = await http.body()
        return await self._off_loop(http, data, partial(parse_body, data))

    async def _off_loop(self, http: Request, data: bytes, work: Callable[[], _T]) -> _T:
        """Run `work` on a worker's thread. If it is still queued when its client leaves, it is dropped."""
        job = self._workers.submit(len(data), work)
        result, leaving = asyncio.wrap_future(job), asyncio.ensure_future(http.receive())
        either: list[asyncio.Future[Any]] = [result, leaving]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
        if job.cancel():
            raise ApiError(_CLIENT_LEFT, "The client closed the connection.")
        return await result


def _version(recorder: Recorder, request: ChatRequest) -> str:
    """The version that serves this request. It is read once, so one reply has one version."""
    if (pinned := request.pinned_version) is None:
        return recorder.current_version()
    try:
        known = recorder.servable(pinned)
    except UserError as error:
        raise ApiError(404, str(error), code="model_not_found", param="model") from error
    except STORE_ERRORS as error:
        raise ApiError(503, f"The versions cannot be read ({error}).", code="store_error") from error
    if not known:
        raise ApiError(404, f"There is no version {pinned!r}.", code="model_not_found", param="model")
    return known


async def _refused(http: Request, error: ApiError) -> Response:
    if account := http.scope.get(CALLER):
        error.message = addressed_to(account.person.name, error.message)
    return error_response(api_of(http.scope["path"]), error.without_frames())


async def _no_route(http: Request, error: HTTPException) -> Response:
    message = (
        f"There is no route {http.method} {http.scope['path']}. Chat is at POST {', '.join(APIS)}: "
        "the base URL ends in /v1 for OpenAI clients, and has no /v1 for Anthropic clients."
    )
    return await _refused(http, ApiError(error.status_code, message, code="unknown_url"))


MAX_TEXT = 8000


class _Feedback(Shape):
    id: str | None = None
    session_id: str | int | None = None
    score: Annotated[float, Field(ge=-1, le=1)] | None = None
    text: str = Field("", max_length=MAX_TEXT)


async def give_feedback(recorder: Recorder, body: Json) -> Json:
    """`POST /v1/feedback`: add a person's score or words to what is known of a turn."""
    feedback = validated(_Feedback, body)
    text = feedback.text.strip()
    if not feedback.id and feedback.session_id is None:
        raise invalid("id", "give the id of a reply, or a session_id for its latest reply.")
    if feedback.score is None and not text:
        raise invalid("score", "give a score from -1 to 1, a text, or both.")
    try:
        rated = await recorder.rate(feedback.id, str(feedback.session_id), feedback.score, text)
    except STORE_ERRORS as error:
        raise ApiError(503, f"The feedback was not stored ({error}).", code="store_error") from error
    if rated is None:
        named = "id" if feedback.id else "session_id"
        message = f"No captured turn has this {named}. Side turns and failed replies are not captured."
        raise ApiError(404, message, code="turn_not_found", param=named)
    turn_id, verdict = rated
    return {"id": turn_id, "reward": verdict.reward, "hints": verdict.hints}
