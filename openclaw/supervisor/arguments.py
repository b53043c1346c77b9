"""A flow's settings. Keys stay out of its parameters, which Prefect stores and shows."""

import json
import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from openclaw.config import Config, load_config
from openclaw.config.loading import is_override
from openclaw.errors import UserError

HIDDEN_VARIABLE = "OPENCLAW_RL_HIDDEN_ARGUMENTS"
_HIDDEN = "=(hidden)"
# A key setting in any spelling; vLLM's own flags, which can hold tokens; a URL with a password or a query.
_PRIVATE = re.compile(r"api.key|^engine(\.args\b|=)|://.*[@?]", re.IGNORECASE | re.DOTALL)


def flow_config(arguments: Sequence[str] | None, *overrides: str) -> Config:
    """The settings that a flow's `arguments` name, then `key=value` overrides from its typed parameters."""
    return load_config([*reveal(arguments or []), *overrides])


def is_private(argument: str) -> bool:
    return is_override(argument) and bool(_PRIVATE.search(argument))


def hide(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments as they may be shown, and the environment in which `reveal` finds the rest."""
    private = [argument for argument in arguments if is_private(argument)]
    shown = [_masked(argument) if argument in private else argument for argument in arguments]
    return shown, {HIDDEN_VARIABLE: json.dumps({"private": private, "directory": str(Path.cwd())})}


def reveal(arguments: Sequence[str]) -> list[str]:
    """Undo `hide`, and move to the directory in which it was called, where relative paths start.

    Hidden values are found by name, since the parameters of a deployment's run can be edited.
    """
    private = list(_take_over())
    revealed = []
    for argument in arguments:
        if argument.endswith(_HIDDEN):
            original = next((each for each in private if _masked(each) == argument), None)
            if original is None:
                raise UserError(
                    f"The value of {argument.partition('=')[0]} is known only to the `openclaw-rl deploy` "
                    "that was given it. Start that again, or take it out of the run's arguments."
                )
            private.remove(original)
            argument = original
        revealed.append(argument)
    return revealed


def _masked(argument: str) -> str:
    return argument.partition("=")[0] + _HIDDEN


@cache
def _take_over() -> tuple[str, ...]:
    """Once, since the processes that we start must not inherit what was hidden."""
    left = json.loads(os.environ.pop(HIDDEN_VARIABLE, "{}"))
    os.chdir(left.get("directory", "."))  # a worker loads a flow beside its code
    return tuple(left.get("private", ()))
