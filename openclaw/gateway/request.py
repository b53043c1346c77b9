"""The request, the reply and the error in the one form that every API is translated to and from."""

import time
from dataclasses import dataclass, field, replace
from typing import Self

from openclaw.records import FinishReason, Json, Message, Omission, Structure

MODEL = "openclaw-rl"
SIDE_MODEL = f"{MODEL}-side"
UNREAD = "left out: this model reads only text"
"""The end of the placeholder for an image or a file."""


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """A chat request, whichever API carried it."""

    model: str
    messages: list[Message]
    tools: list[Json]
    """In the shape of OpenAI's chat API."""
    stream: bool
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    seed: int | None = None
    stop: tuple[str, ...] = ()
    parallel_calls: bool = True
    include_usage: bool = False
    """Whether a chat stream ends with a usage frame. The other APIs always report it."""
    template_args: Json = field(default_factory=dict)
    prefill: str = ""
    """The start of the reply, written by the client."""
    structure: Structure | None = None
    """What the reply must look like, if the client asked for JSON or forced a tool."""
    text_format: Json | None = None
    """The format as the client wrote it, which a response of the Responses API repeats."""
    tools_left_out: int = 0
    namespaced: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The namespace and the name that the client knows a tool by, under the name that the model sees."""
    referable: bool = False
    """Whether a later request may name the reply by its id."""
    continued: tuple[str, str] | None = None
    """The session and the turn of the stored reply that it names by id."""

    @property
    def forces_call(self) -> bool:
        return self.structure is not None and self.structure.answer is None

    @property
    def left_out(self) -> dict[Omission, int]:
        unread = sum(message["content"].count(UNREAD) for message in self.messages)
        return {Omission.TOOLS: self.tools_left_out, Omission.ATTACHMENTS: unread}

    def without_tools(self) -> Self:
        return replace(self, tools=[], tools_left_out=self.tools_left_out + len(self.tools))

    @property
    def pinned_version(self) -> str | None:
        name, at, version = self._own_name.partition("@")
        return version if at and name == MODEL else None

    @property
    def names_side_model(self) -> bool:
        return self._own_name == SIDE_MODEL or self.pinned_version is not None

    @property
    def _own_name(self) -> str:
        """Routers put their name for a provider in front."""
        return self.model.rpartition("/")[2]


@dataclass(slots=True)
class Reply:
    """The reply to a request, filled in as it is generated. Its id is the id of its turn."""

    id: str
    request: ChatRequest
    version: str
    created_at: float = field(default_factory=time.time)
    prompt_tokens: int = 0
    completion_tokens: int = 0
    message: Message = field(default_factory=lambda: Message(role="assistant", content=""))
    finish_reason: FinishReason = "stop"
    stop_string: str | None = None


RETRY_AFTER_S = 5


class ApiError(Exception):
    """A refusal or a failure, which each API then writes in its own shape."""

    def __init__(
        self, status: int, message: str, *, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code
        self.param = param

    def without_frames(self) -> Self:
        """Let go of the traceback, whose frames would hold a refused request until a garbage collection."""
        self.__traceback__ = self.__cause__ = self.__context__ = None
        return self

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 408:
            return {"Connection": "close"}
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": str(RETRY_AFTER_S)} if self.status in (429, 503) else {}


class ContextOverflowError(ApiError):
    """The prompt fills the window. Clients recognise this exact wording, and compact their history."""

    def __init__(self, window: int, tokens: int) -> None:
        super().__init__(
            400,
            f"This model's maximum context length is {window} tokens. However, your messages resulted in "
            f"{tokens} tokens. Please reduce the length of the messages.",
            code="context_length_exceeded",
            param="messages",
        )
        self.window = window
        self.tokens = tokens


def invalid(param: str, problem: str) -> ApiError:
    return ApiError(400, f"{param}: {problem}", code="invalid_value", param=param)


def unsupported(param: str, reason: str) -> ApiError:
    return ApiError(400, f"{param} is not supported: {reason}.", code="unsupported_parameter", param=param)
