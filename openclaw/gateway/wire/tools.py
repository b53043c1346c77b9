"""Tools and response formats in any of the three APIs: what the model is shown, and what it must write."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypedDict

from pydantic import Field

from openclaw.gateway.body import parse_json
from openclaw.gateway.request import invalid, unsupported
from openclaw.gateway.wire.base import Shape
from openclaw.records import Json, Structure, ToolCall

Mode = Literal["auto", "none", "required"]


class Function(Shape):
    """A tool that the client runs."""

    name: str = ""
    description: str = ""
    parameters: Json | None = None
    strict: bool = False

    def shown(self) -> Json:
        """Without `strict`, which is a promise of the server's and means nothing to the model."""
        if not self.name:
            raise invalid("tools", "every tool needs a name.")
        schema = self.parameters or {"type": "object", "properties": {}}
        function = {"name": self.name, "description": self.description, "parameters": schema}
        return {"type": "function", "function": function}


class Format(Shape):
    type: str = "text"
    given: Json | None = Field(default=None, alias="schema")

    def answer(self, param: str) -> Json | None:
        """The schema that the answer must fit, or None for free text."""
        if self.type not in ("text", "json_object", "json_schema"):
            raise unsupported(f"{param} of type {self.type}", "use text, json_object or json_schema")
        if self.type == "json_schema" and self.given is None:
            raise invalid(param, "json_schema needs a schema.")
        return {"text": None, "json_object": {"type": "object"}, "json_schema": self.given}[self.type]


@dataclass(frozen=True, slots=True)
class Choice:
    """A `tool_choice`."""

    mode: Mode
    names: Collection[str] | None = None
    """The tools that it is limited to."""
    once: bool = False

    @classmethod
    def of(cls, name: str) -> Self:
        """To name one tool is to ask for exactly one call."""
        return cls("required", {name}, once=True)


class ToolFields(TypedDict):
    """The fields of a `ChatRequest` that follow from its tools and its response format."""

    tools: list[Json]
    tools_left_out: int
    structure: Structure | None
    parallel_calls: bool


def tool_fields(
    offered: Sequence[Function | None], choice: Choice, answer: Json | None, *, parallel: bool
) -> ToolFields:
    """`offered` has None for each tool that is no function, such as a provider's own web search."""
    functions = [function for function in offered if function]
    left_out = len(offered) - len(functions)
    if choice.names is not None:
        functions = [function for function in functions if function.name in choice.names]
    if choice.mode == "none":
        functions = []
    forced = choice.mode == "required"
    if forced and not functions:
        raise invalid("tool_choice", "it must name a function in tools. The gateway runs no tool of its own.")
    structure = Structure(None if forced else answer, any(function.strict for function in functions))
    return ToolFields(
        tools=[function.shown() for function in functions],
        tools_left_out=left_out,
        structure=structure if forced or answer is not None else None,
        parallel_calls=parallel and not choice.once,
    )


def tool_call(id_: str, name: str, arguments: str | Json) -> ToolCall:
    """A call in the history. Arguments that are no JSON object are kept as text, so that chat goes on."""
    try:
        parsed = parse_json(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        parsed = None
    given = parsed if isinstance(parsed, dict) else {"arguments": arguments}
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": given}}
