"""What each API must provide, and the server-sent events that all three write."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from openclaw.gateway.body import check_counts, check_unpacked
from openclaw.gateway.errors import ApiError
from openclaw.gateway.request import ChatRequest, Reply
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
