"""The commands that our messages suggest, which must act on the person whom the message is about."""

import re
import shlex

from openclaw.records import OWNER_NAME

_PERSONAL = re.compile(
    r"`openclaw-rl (?:connect|eval|export|forget|import|lessons|pause|promote|replay|resume|rollback|sessions"
    r"|status|teach|versions)\b[^`]*"
)


def person_option(person: str) -> str:
    """What to append to a command line. Nothing for the owner."""
    return "" if person == OWNER_NAME else f" --person {shlex.quote(person)}"


def addressed_to(person: str, message: str) -> str:
    """The message, with `--person` in each command in backticks that would otherwise act on the owner."""
    option = person_option(person)
    return _PERSONAL.sub(lambda found: found[0] + option * ("--person" not in found[0]), message)
