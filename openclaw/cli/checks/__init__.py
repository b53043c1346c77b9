"""The checks of `doctor`. Each yields findings, or raises a `UserError` that says what to fix."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from openclaw.config import Config


class Finding(NamedTuple):
    level: Literal["ok", "warn", "fail"]
    message: str


Check = Callable[["Config"], Iterator[Finding]]
