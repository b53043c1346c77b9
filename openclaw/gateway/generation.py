"""One request's way through the gateway: link it, generate, and commit its turn."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from openclaw.config import Config
from openclaw.engine.client import EngineError, EngineUnavailable
from openclaw.engine.router.server import Router
from openclaw.gateway.accounts import Account
from openclaw.gateway.capture import Captured
from openclaw.gateway.linking import Control, Placement
from openclaw.gateway.prompt import Prompt
from openclaw.gateway.request import ApiError, ContextOverflowError, Reply
from openclaw.gateway.transcript import Transcript, mark_of
from openclaw.model.codec.reply import Call, Delta, ReplyParser
from openclaw.records import STRUCTURED_MARK, Drop, Exclusion, Sampling, Turn
from openclaw.text.client_rules import ClientRules

Emit = Callable[[Delta], None]

CONFIRM_EVERY_S = 1.0
"""How often a reply under way checks that its key is still valid."""


@dataclass(slots=True)
class Services:
    """What all people's requests share. Nothing in it is one person's."""

    config: Config
    router: Router
    rules: ClientRules
    window: int | None
    """The engine's context window, once it is known."""


class Generation:
    """Serves one request. It ends in a committed turn, or in a counted reason why there is none."""

    def __init__(
        self,
        services: Services,
        account: Account,
        transcript: Transcript,
        control: Control,
        reply: Reply,
        prompt: Prompt | ApiError,
        forget_count: int,
        confirm_caller: Callable[[], None],
    ) -> None:
        """`prompt` is an error if it could not be encoded. It is raised once feedback is stored.

        `forget_count` is from before the request's references to earlier replies were read.
        `confirm_caller` raises `ApiError` once the request's key is no longer valid.
        """
        self.reply = reply
        self._services = services
        self._account = account
        self._request = reply.request
        self._transcript = transcript
        self._control = control
        self._prompt = prompt
        self._forget_count = forget_count
        self._confirm_caller = confirm_caller
        self._drop: Drop | None = Drop.DISCONNECTED
        self._captured: Captured | None = None
        self._ids: list[int] = []
        self._logprobs: list[float] = []
        self._called = False
        self._linking: asyncio.Task[Placement] | None = None
        self._first_token_s: float | None = None

    async def run(self, emit: Emit) -> None:
        """Pass the reply to `emit` as it comes. Once this returns, the last byte may go out."""
        recorder = self._account.recorder
        try:
            try:
                await self._serve(emit)
                if self._request.referable and (self._captured is None or self._captured.lost):
                    self._account.recall.hold(self.reply, self._forget_count)
            finally:
                placement = await self._placement()
                if self._control.done:
                    await recorder.close_session((self._captured or placement).session_id)
        except ApiError:
            self._drop = Drop.REFUSED
            raise
        except EngineError as error:
            self._drop = error.drop
            raise _for_client(error) from error
        finally:
            if self._drop:
                recorder.drop(self._drop)
            self._account.metrics.observe(
                self._drop or (self._captured and self._captured.lost) or "captured",
                self._age_s(),
                self._first_token_s,
                self.reply.prompt_tokens,
                len(self._ids),
            )

    def anticipate(self) -> None:
        """Encode the reply while the client reads it, since the next prompt will hold it."""
        if self._drop is None and not self._control.done:
            asyncio.get_running_loop().run_in_executor(
                None, self._account.codec.anticipate, self.reply.message
            )

    def _placement(self) -> Awaitable[Placement]:
        """The first call starts the linking, which then goes on beside the generation and outlives it."""
        if self._linking is None:
            receiving = self._account.recorder.receive(self._control, self._transcript, self._services.rules)
            self._linking = asyncio.create_task(receiving)
        return asyncio.shield(self._linking)

    def _age_s(self) -> float:
        return time.time() - self.reply.created_at

    async def _serve(self, emit: Emit) -> None:
        if isinstance(self._prompt, ApiError):
            raise self._prompt
        services, account, request, reply = self._services, self._account, self._request, self.reply
        placing = self._placement()
        window = services.window = await services.router.max_context()
        prompt = self._prompt.within(window, request.max_tokens)
        prompt_ids = prompt.ids
        reply.prompt_tokens = len(prompt_ids)
        if len(prompt_ids) >= window:
            raise ContextOverflowError(window, len(prompt_ids))
        sampling = self._sampling(room=window - len(prompt_ids))
        scope = (self._control.session or await placing).scope
        account.recorder.omit(request.left_out)
        parser = await self._generate(prompt, sampling, scope, emit)
        if self._control.side and not self._control.names_one_chat:
            account.recorder.summaries.hold(request.messages, reply.message["content"])
        if self._control.side or request.prefill:
            self._drop = Drop.SIDE_TURN if self._control.side else Drop.PREFILLED
            return
        ids = partial(prompt.plain_ids_before, self._ids)
        services.router.conversations.remember(
            account.person.id, scope, ids, len(prompt_ids), self._forget_count
        )
        placement = await placing
        turn = self._turn(placement, prompt_ids, sampling, parser)
        self._warn_of(turn)
        self._drop = None
        exclusion = Exclusion.NO_ROOM if request.max_tokens == 1 else None
        exclusion = Exclusion.STRUCTURED if turn.structured else exclusion
        mark = mark_of(reply.message, self._transcript.trail)
        self._captured = await account.recorder.capture(
            turn, placement, mark, exclusion, self._forget_count, prompt.notes
        )

    def _sampling(self, room: int) -> Sampling:
        request = self._request
        default_temperature = self._services.config.gateway.temperature
        only_likeliest = request.top_p == 0  # clients send it, and engines refuse it
        return Sampling(
            max_tokens=min(request.max_tokens or room, room),
            temperature=default_temperature if request.temperature is None else request.temperature,
            top_p=request.top_p or 1.0,
            top_k=1 if only_likeliest else max(request.top_k or 0, 0),
            presence_penalty=request.presence_penalty,
            frequency_penalty=request.frequency_penalty,
            seed=request.seed,
            stop=request.stop,
        )

    async def _generate(self, prompt: Prompt, sampling: Sampling, scope: str, emit: Emit) -> ReplyParser:
        codec, reply = self._account.codec, self.reply
        parser = codec.reply_parser(
            prompt.ids, self._request.tools, sampling.stop, structured=bool(prompt.grammar)
        )
        chunks = self._services.router.stream(
            reply.version,
            prompt.ids,
            sampling,
            stop_ids=codec.stop_ids,
            grammar=prompt.grammar,
            session=scope,
            person_id=self._account.person.id,
        )
        confirm_at = 0.0
        async with aclosing(chunks):
            async for chunk in chunks:
                if (now := time.monotonic()) >= confirm_at:
                    self._confirm_caller()
                    confirm_at = now + CONFIRM_EVERY_S
                self._ids += chunk.ids
                self._logprobs += chunk.logprobs
                self._pass_on(parser.feed(chunk.ids), emit)
                if self._first_token_s is None:
                    self._first_token_s = self._age_s()
                    await asyncio.sleep(0)  # so that it is sent before those that came with it are read
                if parser.stop_string is not None:
                    break
                reply.finish_reason = chunk.finish_reason or "stop"
        self._confirm_caller()
        self._pass_on(parser.finish(), emit)
        reply.completion_tokens = len(self._ids)
        reply.stop_string = parser.stop_string
        reply.message = parser.message
        if self._called and not self._request.parallel_calls:
            del reply.message["tool_calls"][1:]
        return parser

    def _pass_on(self, deltas: list[Delta], emit: Emit) -> None:
        for delta in deltas:
            if isinstance(delta, Call):
                if self._called and not self._request.parallel_calls:
                    continue
                self._called = True
            emit(delta)

    def _turn(
        self, placement: Placement, prompt_ids: list[int], sampling: Sampling, parser: ReplyParser
    ) -> Turn:
        request, reply = self._request, self.reply
        words, words_at = placement.request or (self._transcript.request, self._transcript.request_index)
        cut_by_client = reply.finish_reason == "length" or reply.stop_string is not None
        return Turn(
            turn_id=reply.id,
            session_id=placement.session_id,
            turn_index=0,  # the ledger numbers it
            created_at=reply.created_at,
            model=self._services.config.model.name,
            tokenizer=self._account.codec.fingerprint,
            policy_version=reply.version,
            prompt_ids=prompt_ids,
            response_ids=self._ids,
            response_logprobs=self._logprobs,
            sampling=sampling,
            finish_reason=reply.finish_reason,
            messages=request.messages,
            raw_reply=parser.raw,
            reply=reply.message,
            request=words,
            request_index=words_at,
            tools=request.tools,
            template_args=request.template_args | ({STRUCTURED_MARK: True} if request.structure else {}),
            malformed_call=parser.malformed_call and not cut_by_client,
            link=placement.link,
            parent_id=placement.parent_id,
            duration_s=self._age_s(),
        )

    def _warn_of(self, turn: Turn) -> None:
        """Raise or clear the alerts for turns that chat well but can never be trained on.

        A lesson is trained on short examples of its own, so the length of its turn does not matter.
        """
        recorder, train = self._account.recorder, self._services.config.train
        too_long = (
            f"A prompt of {len(turn.prompt_ids)} tokens is too long to train on: train.max_tokens is "
            f"{train.max_tokens}. Raise it, or shorten the client's prompt (see `openclaw-rl connect`)."
        )
        no_room = (
            "The client asked for a single token, as it does when it thinks that its window is full. Such "
            "turns are not trained on. Give it the context window that `openclaw-rl connect` prints."
        )
        fits = len(turn.prompt_ids) < train.max_tokens or train.traits.learns_lessons
        recorder.alert("long_prompts", None if fits else too_long)
        recorder.alert("no_room", no_room if self._request.max_tokens == 1 else None)


def _for_client(error: EngineError) -> ApiError:
    if isinstance(error, EngineUnavailable):
        return ApiError(503, str(error), code="engine_unavailable")
    return ApiError(400 if error.status == 400 else 502, str(error), code=error.drop.value)
