"""What the three APIs share: the interface of each, server-sent events, and common request fields."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, FailFast, Field, ValidationError, model_validator

from openclaw.gateway.body import check_counts, check_unpacked
from openclaw.gateway.recall import Recall
from openclaw.gateway.request import MODEL, ApiError, ChatRequest, Reply, invalid
from openclaw.model.codec.reply import Delta
from openclaw.records import Json, ToolCall
from openclaw.store.serial import dumps


class EventWriter(Protocol):
    """The events of one reply: `opening`, any deltas and keep-alives, then `closing` or `failure`."""

    def opening(self) -> bytes: ...

    def delta(self, delta: Delta) -> bytes: ...

    def keepalive(self) -> bytes:
        """A data frame, because a comment does not reset a client's idle timer."""

    def closing(self) -> bytes: ...

    def failure(self, error: ApiError) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Api:
    """One chat API: how to read its requests, and how to write its replies, events and errors."""

    id_prefix: str
    translate: Callable[[Json, Recall], ChatRequest]
    body: Callable[[Reply], Json]
    events: Callable[[Reply], EventWriter]
    error_body: Callable[[ApiError], Json]

    def parse(self, body: Json, recall: Recall) -> ChatRequest:
        check_counts(body)
        request = self.translate(body, recall)
        check_unpacked(request)
        return request


def frame(data: Json) -> bytes:
    # Some clients split lines on these three as well as on the newline.
    text = (
        dumps(data)
        .decode()
        .replace("\u0085", r"\u0085")
        .replace("\u2028", r"\u2028")
        .replace("\u2029", r"\u2029")
    )
    return f"data: {text}\n\n".encode()


def event(kind: str, fields: Json) -> bytes:
    return f"event: {kind}\n".encode() + frame({"type": kind, **fields})


def arguments_text(call: ToolCall) -> str:
    return dumps(call["function"]["arguments"]).decode()


class Shape(BaseModel):
    """Unknown fields are ignored, and null means the same as absent. Frozen, a default needs no copy."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict) or None not in given.values():
            return given
        return {name: value for name, value in given.items() if value is not None}


def _as_stops(stop: Any) -> Any:
    stops = [stop] if isinstance(stop, str) else stop
    return [each for each in stops if each != ""] if isinstance(stops, list) else stops


_Item = TypeVar("_Item")
Many = Annotated[tuple[_Item, ...], FailFast()]
"""A list whose check ends at the first bad item, since an error for each would cost far more."""
Stops = Annotated[
    Many[Annotated[str, Field(max_length=1024)]], Field(max_length=64), BeforeValidator(_as_stops)
]
TokenCap = Annotated[int, Field(ge=1)] | None
Penalty = Annotated[float, Field(ge=-2, le=2)]


class Common(Shape):
    model: str = Field(MODEL, max_length=512)
    stream: bool = False
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    chat_template_kwargs: Json = Field(default_factory=dict)

    def template_args(self, thinking: bool | None) -> Json:
        """`thinking` is the API's own switch. The template's name for it, if given, wins."""
        return ({} if thinking is None else {"enable_thinking": thinking}) | self.chat_template_kwargs


S = TypeVar("S", bound=Shape)


def validated(shape: type[S], body: Json) -> S:
    try:
        return shape.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        problem = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        raise invalid(".".join(map(str, first["loc"])), f"{problem}.") from error
