"""Jinja as Transformers sets it up for chat templates: a sandbox, and the same helpers."""

import itertools
import json
import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from openclaw.errors import UserError
from openclaw.records import Json

MAX_RENDER_S = 10.0
"""The processor time that a template may take over one prompt."""

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
_lookups = itertools.count()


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
    """Some templates go through all messages for each message. The clock is slow, so it is seldom read."""
    if next(_lookups) % 256 == 0 and time.thread_time() > _deadline.get():
        raise jinja2.TemplateError(f"it took over {MAX_RENDER_S:g} s, which is the limit.")


class _Sandbox(ImmutableSandboxedEnvironment):
    """Templates mostly read a message's fields and their own variables, which need none of the checks."""

    def getitem(self, obj: Any, argument: Any) -> Any:
        _check_time()
        return super().getitem(obj, argument)

    def getattr(self, obj: Any, attribute: str) -> Any:
        _check_time()
        if type(obj) is dict and attribute in obj and not hasattr(dict, attribute):
            return obj[attribute]
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if type(obj) is Namespace:
            return not attr.startswith("_")
        return super().is_safe_attribute(obj, attr, value)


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
