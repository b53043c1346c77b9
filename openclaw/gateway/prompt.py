"""Turn a request and its notes into the prompt's ids, within a budget of time and memory."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

from openclaw.gateway.request import ApiError, ChatRequest, ContextOverflowError, unsupported
from openclaw.lessons.notes import with_bare_notes, with_notes
from openclaw.model.codec import MAX_UNBROKEN_BYTES, Codec, TemplateError, TooManyTokens, UnbrokenText
from openclaw.model.codec.grammar import SchemaError
from openclaw.records import Json, Lesson, Message
from openclaw.runtime.concurrency import fulfil
from openclaw.store.serial import dumps

LARGE_BYTES = 2**20
"""A request with a larger body is large: far more than agents usually send."""
_SMALL_BYTES = 2**17

_ALWAYS_COUNTED_BYTES = 2**19
_ALWAYS_COUNTED_TOKENS = 2**18
_USUAL_BYTES_A_TOKEN = 4
_MOST_BYTES_A_TOKEN = 32

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Prompt:
    """The token ids that the engine is sent."""

    ids: list[int]
    notes: tuple[str, ...] = ()
    """The ids of the lessons that it shows."""
    plain: "Callable[[], Prompt] | None" = None
    """Encodes the same without them."""
    most_cost: int = 0
    """They have added no more tokens than this."""
    grammar: str | None = None
    """What the engine must hold the reply to."""

    def plain_ids_before(self, reply_ids: list[int]) -> list[int]:
        """The prompt without its notes, and then the reply: how the conversation's next prompt starts."""
        return (self.plain() if self.plain else self).ids + reply_ids

    def within(self, window: int | None, max_tokens: int | None) -> "Prompt":
        """Leave the notes out if they would cut the reply short by half or more of the room that it had."""
        if self.plain is None or window is None:
            return self
        room = window - len(self.ids)
        if room >= min(max_tokens or window, self.most_cost + 1):
            return self
        plain = self.plain()
        return self if room > len(self.ids) - len(plain.ids) else plain


def encode(
    codec: Codec, request: ChatRequest, window: int | None, notes: Sequence[Lesson], index: int | None
) -> Prompt:
    """The prompt with the notes on the message at `index`, or an `ApiError` that is never due to them.

    `window` is None until the engine has told it.
    """
    if structure := request.structure:
        told = replace(request, messages=_with_schema(request.messages, structure.answer, index))
        ids = _ids(codec, told, window)
        try:
            return Prompt(
                ids, grammar=codec.grammar(structure, request.tools, parallel=request.parallel_calls)
            )
        except SchemaError as error:
            raise ApiError(400, str(error), code="invalid_json_schema") from error

    @cache
    def plain() -> Prompt:
        return Prompt(_ids(codec, request, window))

    if notes:
        messages = with_notes(request.messages, index, notes)
        most_cost = len(dumps(messages[-1 if index is None else index]))  # a token has at least a byte
        with suppress(ApiError):
            ids = _ids(codec, replace(request, messages=messages), window)
            noted = Prompt(ids, tuple(lesson.id for lesson in notes), plain, most_cost)
            return noted.within(window, request.max_tokens)
    return plain()


def _with_schema(messages: list[Message], schema: Json | None, index: int | None) -> list[Message]:
    """A grammar alone would give the right keys, and leave the model to guess what they mean."""
    if schema is None:
        return messages
    wish = f"Write your final answer as JSON that fits this schema: {dumps(schema).decode()}"
    return with_bare_notes(messages, index, [Lesson("", wish)])


def _ids(codec: Codec, request: ChatRequest, window: int | None) -> list[int]:
    if request.tools and not codec.supports_tools:
        raise unsupported("A forced tool_choice", "this model's chat template has no known tool format")
    visible = [{**each, "reasoning_content": ""} for each in request.messages]  # templates drop old reasoning
    size = len(dumps([visible, request.tools, request.template_args, request.prefill]))
    estimate = size // _USUAL_BYTES_A_TOKEN
    if window and size > max(window * _MOST_BYTES_A_TOKEN, _ALWAYS_COUNTED_BYTES):
        raise ContextOverflowError(window, estimate)
    most = max(window or size, _ALWAYS_COUNTED_TOKENS)
    try:
        return codec.encode_prompt(
            request.messages,
            request.tools,
            template_args=request.template_args | ({"enable_thinking": False} if request.structure else {}),
            prefill=request.prefill,
            most=most,
            structured=request.structure is not None,
        )
    except TooManyTokens as error:
        raise ContextOverflowError(window or most, error.tokens) from error
    except UnbrokenText as error:
        if window and estimate >= window:
            raise ContextOverflowError(window, estimate) from error
        message = f"A text runs for over {MAX_UNBROKEN_BYTES} bytes with no word's end, which is the limit."
        raise ApiError(400, message, code="invalid_prompt") from error
    except TemplateError as error:
        raise ApiError(400, str(error), code="invalid_prompt") from error


class Workers:
    """The threads that parse and tokenize requests.

    Small, middling and large requests each have their own, so none waits for a much larger one, and the
    memory in use is that of a few requests however many there are.
    """

    def __init__(self) -> None:
        self._small, self._middling, self._large = _Lane(4), _Lane(1), _Lane(1)

    def submit(self, size: int, work: Callable[[], _T]) -> Future[_T]:
        """Queue `work`, which is for a request of `size` bytes."""
        lane = self._small if size <= _SMALL_BYTES else self._middling if size <= LARGE_BYTES else self._large
        return lane.submit(size, work)


class _Lane:
    """A thread pool that takes the smallest job and the oldest in turn, so that neither kind starves."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "request")
        self._waiting: dict[Future[Any], tuple[int, Callable[[], Any]]] = {}
        self._lock = threading.Lock()
        self._smallest_next = False

    def submit(self, size: int, work: Callable[[], _T]) -> Future[_T]:
        job: Future[_T] = Future()
        with self._lock:
            self._waiting[job] = size, work
        self._threads.submit(self._run_next)
        return job

    def _run_next(self) -> None:
        with self._lock:
            self._smallest_next = not self._smallest_next
            job = min(self._waiting, key=lambda job: self._waiting[job][0] if self._smallest_next else 0)
            _, work = self._waiting.pop(job)
        fulfil(job, work)
