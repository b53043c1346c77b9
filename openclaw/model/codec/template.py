"""Render a model's chat template as Transformers does: in Jinja's sandbox, with the same helpers.

At load, small probe conversations show which tool format the template uses and which repairs it needs.
"""

import itertools
import json
import math
import re
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from openclaw.errors import UserError
from openclaw.model.codec import history
from openclaw.model.codec.calls import ToolFormat
from openclaw.model.codec.vocabulary import MARK, Vocabulary, without_marks
from openclaw.records import Json, Message, ToolCall
from openclaw.text.unicode import well_formed

_TOOL: Json = {
    "type": "function",
    "function": {
        "name": "probe_tool",
        "description": "probe_description",
        "parameters": {"type": "object", "properties": {"key": {"type": "string", "description": "A key"}}},
    },
}
_CALL: ToolCall = {
    "id": "probe0001",
    "type": "function",
    "function": {"name": "probe_tool", "arguments": {"key": "probe_value"}},
}
_SYSTEM: Message = {"role": "system", "content": "probe_system"}
_USER: Message = {"role": "user", "content": "probe_user"}
_REPLY: Message = {"role": "assistant", "content": "probe_reply"}
_CALLING: Message = {"role": "assistant", "content": "", "tool_calls": [_CALL]}
_RESULT: Message = {"role": "tool", "content": "probe_result", "tool_call_id": _CALL["id"]}

_CALL_AS_WRITTEN: dict[ToolFormat, str] = {
    "json": r'<tool_call>\s*\{"name": ?"probe_tool", ?"arguments"',
    "xml": r"<tool_call>\s*<function=probe_tool>",
    "llama": r'\{"name": "probe_tool", "parameters": \{"key"',
}
_SPLITS_ON_THINK = re.compile(r"""split\(\s*['"]</think>""")

MAX_RENDER_S = 10.0
"""The CPU time that a template may take to render one prompt."""

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
_lookups = itertools.count()
_OF_DICTS = frozenset(dir(dict))


class ChatTemplate:
    """Renders conversations to text in which only the template's own added tokens are marked.

    `vocabulary` explains the marks.
    """

    def __init__(self, source: str, named_tokens: dict[str, str], vocabulary: Vocabulary) -> None:
        self._named_tokens = {name: vocabulary.mark(token) for name, token in named_tokens.items()}
        self._template = compile_template(source, vocabulary.mark)
        try:
            self._render([_USER])
        except TemplateError as error:
            raise UserError(f"The chat template cannot render one user message. {error}") from error

        # Phi's templates build a token from parts: '<|' + role + '|>'.
        if built := vocabulary.unmarked_tokens(self._sample()):
            self._template = compile_template(source, lambda text: _mark_start(vocabulary.mark(text), built))
        if lost := vocabulary.unmarked_tokens(self._sample()):
            raise UserError(
                f"The chat template builds {min(lost)} in a way that cannot be told from a user typing it. "
                "Set model.chat_template to a copy that writes the token whole."
            )

        called = without_marks(self._try([_USER, _CALLING, _RESULT], [_TOOL]))
        self._shows_calls = "probe_value" in called
        self.shows_tools = "probe_description" in self._try([_SYSTEM, _USER], [_TOOL]) + called
        formats = (name for name, pattern in _CALL_AS_WRITTEN.items() if re.search(pattern, called))
        self.tool_format: ToolFormat = next(formats, "none") if self.shows_tools else "none"
        self._repairs = self._find_repairs(source)

    def render(self, messages: Sequence[Message], tools: Sequence[Json], arguments: Json) -> str:
        """The marked prompt for `messages`. `arguments` are extra template variables from the request."""
        if not messages:
            raise TemplateError("A conversation needs at least one message.")
        if taken := arguments.keys() & {"messages", "tools", "add_generation_prompt", *self._named_tokens}:
            raise TemplateError(f"The template argument {min(taken)} cannot be set by a request.")
        if not self._shows_calls and any(message.get("tool_calls") for message in messages):
            raise TemplateError("This model does not support tools: its chat template leaves out tool calls.")
        try:
            conversation = [history.normalize(message) for message in well_formed(list(messages))]
            for repair in self._repairs:
                conversation = repair(conversation)
            return self._render(conversation, well_formed(list(tools)), well_formed(arguments))
        except RecursionError as error:
            raise TemplateError("The request is nested too deeply for the chat template.") from error

    def _find_repairs(self, source: str) -> list[history.Repair]:
        """The repairs that the template needs: those for probes that it refuses or silently leaves out."""
        parallel: list[Message] = [_USER, {**_CALLING, "tool_calls": [_CALL, _CALL]}, _RESULT, _RESULT]
        needed: dict[history.Repair, bool] = {
            history.lift_reasoning: bool(_SPLITS_ON_THINK.search(source)),
            history.no_system_message: "probe_system" not in self._try([_SYSTEM, _USER]),
            history.one_system_message: "probe_system" not in self._try([_USER, _REPLY, _SYSTEM, _USER]),
            history.join_user_messages: self._try([_USER, _USER]).count("probe_user") < 2,
            history.split_parallel_calls: self._try(parallel, [_TOOL]).count("probe_value") < 2,
        }
        return [repair for repair, is_needed in needed.items() if is_needed]

    def _sample(self) -> str:
        """Sample output with most of what the template can write, from messages without added tokens."""
        return (
            self._try([_SYSTEM, _USER])
            + self._try([_USER, _REPLY, _USER])
            + self._try([_USER, _CALLING, _RESULT], [_TOOL])
        )

    def _try(self, messages: list[Message], tools: Sequence[Json] = ()) -> str:
        try:
            return self._render(messages, tools)
        except TemplateError:
            return ""

    def _render(
        self, messages: list[Message], tools: Sequence[Json] = (), arguments: Json | None = None
    ) -> str:
        given = {"messages": messages, "tools": list(tools) or None, "add_generation_prompt": True}
        return render(self._template, {"documents": None, **(arguments or {}), **self._named_tokens, **given})


def _mark_start(literal: str, tokens: set[str]) -> str:
    """Mark the end of `literal` if it is the start of one of `tokens`, by at least two characters."""
    starts = {token[:length] for token in tokens for length in range(2, len(token))}
    start = max(filter(literal.endswith, starts), key=len, default=None)
    return literal.removesuffix(start) + MARK + start if start else literal


class TemplateError(ValueError):
    """The chat template refused a request. The message is fit for the client."""


def compile_template(source: str, rewrite: Callable[[str], str]) -> jinja2.Template:
    """Compile `source`, with every string that it holds passed through `rewrite`."""
    environment = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
    environment.filters["tojson"] = _tojson
    environment.globals.update(raise_exception=_refuse, strftime_now=_strftime_now)
    try:
        tree = environment.parse(source)
        for constant in tree.find_all(nodes.Const):
            if isinstance(constant.value, str):
                constant.value = rewrite(constant.value)
        for literal in tree.find_all(nodes.TemplateData):
            literal.data = rewrite(literal.data)
        return environment.from_string(tree)
    except jinja2.TemplateSyntaxError as error:
        raise UserError(f"The chat template has an error in line {error.lineno}: {error.message}") from error


def render(template: jinja2.Template, variables: Json) -> str:
    """Render within `MAX_RENDER_S`. Any failure in the template becomes a `TemplateError`."""
    _deadline.set(time.thread_time() + MAX_RENDER_S)
    try:
        return template.render(variables)
    # A template is a program, and input that it did not expect fails in it as it would in Python.
    except (
        jinja2.TemplateError,
        TypeError,
        ValueError,
        LookupError,
        AttributeError,
        ArithmeticError,
    ) as error:
        reason = str(error).encode(errors="ignore").decode()
        raise TemplateError(f"The model's chat template refused the request: {reason}") from error


def _check_time() -> None:
    """Enforce the time limit, as some templates are quadratic. The clock is slow, so it is read rarely."""
    if next(_lookups) % 256 == 0 and time.thread_time() > _deadline.get():
        raise jinja2.TemplateError(f"it took over {MAX_RENDER_S:g} s, which is the limit.")


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, with a time limit and fast paths for the fields of messages, namespaces and loops."""

    def getitem(self, obj: Any, argument: Any) -> Any:
        _check_time()
        return super().getitem(obj, argument)

    def getattr(self, obj: Any, attribute: str) -> Any:
        _check_time()
        kind = type(obj)
        if kind is dict and attribute not in _OF_DICTS:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if (kind is Namespace or kind is LoopContext) and not attribute.startswith("_"):
            return jinja2.Environment.getattr(self, obj, attribute)  # they hold what has passed the sandbox
        return super().getattr(obj, attribute)


class _Generation(Extension):
    """`{% generation %}` tells trainers which part the assistant wrote. Here it is just its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own filter, it keeps the order of keys and does not escape HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _strftime_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)
