"""What clients add to a conversation and how their background calls look, as patterns to extend."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from openclaw.errors import UserError
from openclaw.records import Message
from openclaw.text.files import Regex, read_yaml

BUILT_IN = Path(__file__).with_name("client_rules.yaml")

Patterns = tuple[Regex, ...]


def _one_group(pattern: re.Pattern[str]) -> re.Pattern[str]:
    if pattern.groups != 1:
        raise ValueError("needs exactly one group, around what it finds")
    return pattern


Finders = tuple[Annotated[Regex, AfterValidator(_one_group)], ...]


class ClientRules(BaseModel):
    """The built-in client profile, joined with those that `session.client_profiles` names."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    session_headers: tuple[str, ...] = ()
    """Headers in which a client names its session."""
    session_suffix: Patterns = ()
    """The part of such a name that changes within one conversation."""
    session_in_prompt: Finders = ()
    """Finds a session id in the system prompt or the first user message."""
    system_noise: Patterns = ()
    """Left out of a system prompt, which the model then sees without it."""
    summary: Patterns = ()
    """The summary that replaces a compacted history. It is removed from a message first."""
    summary_request: Patterns = ()
    """Matches an opening user message whose reply is such a summary."""
    client_text: Patterns = ()
    """Removed from a user message, in order, to leave the person's words."""
    person_text: Finders = ()
    """Finds the person's words in what is left, when all around them is the client's."""
    tool_text: Patterns = ()
    """Matches a user message that is a tool's result, or the client's complaint about a reply."""
    client_reply: Patterns = ()
    """Matches an assistant message that the client may have written itself."""
    side_user: Patterns = ()
    """Matches the last user words of a background call."""
    side_system: Patterns = ()
    """Matches the system prompt of a background call."""
    side_session: Patterns = ()
    """Matches the session id of a background call."""
    side_header: Patterns = ()
    """Matches a header of a background call, written as `name: value` with the name in lower case."""
    silent_reply: Patterns = ()
    """A reply to a background call that the person never sees."""

    @classmethod
    def load(cls, extensions: Iterable[Path] = ()) -> Self:
        profiles = [cls._read(path.expanduser()) for path in (BUILT_IN, *extensions)]
        return cls(**{key: sum((getattr(each, key) for each in profiles), ()) for key in cls.model_fields})

    @classmethod
    def _read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_yaml(path, "one profile", shipped=path == BUILT_IN))
        except UserError as error:
            raise UserError(f"Cannot read a client profile. {error}") from error
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "top level"
            raise UserError(
                f"Client profile {path}, {where}: {first['msg']}. "
                f"A profile has lists under these keys: {', '.join(cls.model_fields)}."
            ) from error


def matches(patterns: Patterns, text: str) -> bool:
    return any(pattern.search(text) for pattern in patterns)


def without(patterns: Patterns, text: str) -> str:
    for pattern in patterns:
        text = pattern.sub("", text).strip()
    return text


def split_summary(text: str, rules: ClientRules) -> tuple[str, str]:
    """The summary in a message, if any, and the rest."""
    summary = ""
    for pattern in rules.summary:
        if match := pattern.search(text):
            summary, text = match[0], pattern.sub("", text)
    return summary, text


def attributed(text: str, rules: ClientRules) -> Message:
    """A user message without the client's text, in the role of whoever wrote the rest."""
    text = without(rules.client_text, text)
    for finder in rules.person_text:
        if match := finder.search(text):
            return Message(role="user", content=(match[1] or "").strip())
    return Message(role="tool" if matches(rules.tool_text, text) else "user", content=text)
