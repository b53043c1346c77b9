"""The one request and the one reply that every API is translated to and from."""

import time
from dataclasses import dataclass, field

from openclaw.records import FinishReason, Json, Message

MODEL = "openclaw-rl"
SIDE_MODEL = f"{MODEL}-side"


@dataclass(frozen=True, slots=True)
class ChatRequest:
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
    """Filled in as the generation goes on. Its id is the id of its turn."""

    id: str
    request: ChatRequest
    version: str
    created_at: float = field(default_factory=time.time)
    prompt_tokens: int = 0
    completion_tokens: int = 0
    message: Message = field(default_factory=lambda: Message(role="assistant", content=""))
    finish_reason: FinishReason = "stop"
    stop_string: str | None = None
