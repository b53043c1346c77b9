"""What the commands share: their arguments and their output."""

import json
import sys
from typing import Annotated

import typer
from rich.console import Console

from openclaw.errors import UserError


class _Console(Console):
    """Prose for people. Under `--json` it goes to stderr, and stdout is owed one document."""

    owes_json = False


console = _Console(highlight=False, soft_wrap=True, emoji=False)


def print_json(document: object) -> None:
    console.owes_json = False
    print(json.dumps(document, indent=2, default=str), flush=True)


def report_error(error: UserError) -> None:
    print(f"error: {error}", file=sys.stderr)
    if console.owes_json:
        print_json({"error": str(error)})


def _choose_output(as_json: bool) -> bool:
    console.stderr = console.owes_json = as_json
    return as_json


Arguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CONFIG]... [KEY=VALUE]...",
        help="Config names or YAML paths, then overrides such as gateway.port=30001.",
        show_default=False,
    ),
]
JsonFlag = Annotated[
    bool,
    typer.Option(
        "--json", help="Print one JSON document, and nothing else, on stdout.", callback=_choose_output
    ),
]
