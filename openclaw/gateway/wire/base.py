"""What the three APIs share: the interface of each, server-sent events, and common request fields."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, FailFast, Field, ValidationError, model_validator

from openclaw.gateway.body import check_counts, check_unpacked, parse_json
from openclaw.gateway.request import MODEL, ApiError, ChatRequest, Reply, invalid, unsupported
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
    translate: Callable[[Json], ChatRequest]
    body: Callable[[Reply], Json]
    events: Callable[[Reply], EventWriter]
    error_body: Callable[[ApiError], Json]

    def parse(self, body: Json) -> ChatRequest:
        check_counts(body)
        request = self.translate(body)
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


UNENFORCEABLE = "the engine samples freely and cannot enforce it"
TEXT_ONLY = "the model reads and writes text only"

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")


class Shape(BaseModel):
    """Unknown fields are ignored, and null means the same as absent."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None}


def _as_parts(content: Any) -> Any:
    if isinstance(content, str):
        content = [content]
    if not isinstance(content, list):
        return content
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]


def _as_stops(stop: Any) -> Any:
    stops = [stop] if isinstance(stop, str) else stop
    return [each for each in stops if each != ""] if isinstance(stops, list) else stops


class Part(Shape):
    type: str = "text"
    text: str = ""
    refusal: str = ""


AsParts = BeforeValidator(_as_parts)
_Item = TypeVar("_Item")
Many = Annotated[tuple[_Item, ...], FailFast()]
"""A list whose check ends at the first bad item, since an error for each would cost far more."""
Content = Annotated[Many[Part], AsParts]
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


class Format(Shape):
    type: str = "text"

    def refuse_unless_text(self, param: str) -> None:
        if self.type != "text":
            raise unsupported(f"{param} of type {self.type}", UNENFORCEABLE)


S = TypeVar("S", bound=Shape)


def validated(shape: type[S], body: Json) -> S:
    try:
        return shape.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        problem = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        raise invalid(".".join(map(str, first["loc"])), f"{problem}.") from error


def text_of(parts: Iterable[Part]) -> str:
    texts = []
    for part in parts:
        if part.type not in _TEXT_PARTS:
            raise unsupported(f"Content of type {part.type}", TEXT_ONLY)
        texts.append(part.text or part.refusal)
    return "\n".join(filter(None, texts))


def function_tool(name: str, description: str, parameters: Json | None) -> Json:
    """Without `strict`, which is a promise of the server's and means nothing to the model."""
    if not name:
        raise invalid("tools", "every tool needs a name.")
    schema = parameters or {"type": "object", "properties": {}}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def offered(tools: list[Json], choice: str | Json) -> list[Json]:
    """The tools that the model is shown under this `tool_choice`."""
    kind = choice if isinstance(choice, str) else choice.get("type")
    if kind not in ("auto", "none"):
        raise unsupported(f"A forced tool_choice ({kind})", f"{UNENFORCEABLE}. Use auto or none")
    return tools if kind == "auto" else []


def tool_call(id_: str, name: str, arguments: str | Json) -> ToolCall:
    """A call in the history. Arguments that are no JSON object are kept as text, so that chat goes on."""
    try:
        parsed = parse_json(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        parsed = None
    given = parsed if isinstance(parsed, dict) else {"arguments": arguments}
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": given}}
