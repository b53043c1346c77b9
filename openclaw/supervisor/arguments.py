"""Keep keys out of a flow's parameters, which Prefect stores and shows."""

import json
import os
import re
from collections.abc import Sequence

from openclaw.config.loading import is_override

_VARIABLE = "OPENCLAW_RL_HIDDEN_ARGUMENTS"
_HIDDEN = "=(hidden)"
# A key setting in any spelling; vLLM's own flags, which can hold tokens; a URL with a password or a query.
_PRIVATE = re.compile(r"api.key|^engine(\.args\b|=)|://.*[@?]", re.IGNORECASE | re.DOTALL)


def hide(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments as they may be shown, and the environment in which `reveal` finds the rest."""
    private = [argument for argument in arguments if is_override(argument) and _PRIVATE.search(argument)]
    shown = [
        argument.partition("=")[0] + _HIDDEN if argument in private else argument for argument in arguments
    ]
    return shown, {_VARIABLE: json.dumps(private)}


def reveal(arguments: Sequence[str]) -> list[str]:
    """Undo `hide`, once: the processes that we start afterwards do not inherit what was hidden."""
    private = iter(json.loads(os.environ.pop(_VARIABLE, "[]")))
    return [next(private, argument) if argument.endswith(_HIDDEN) else argument for argument in arguments]
