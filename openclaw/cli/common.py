"""What the commands share: their arguments, their output, and finding the `data_dir`."""

import gc
import json
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from openclaw.bundle import CONFIGS
from openclaw.errors import UserError
from openclaw.text.commands import addressed_to

if TYPE_CHECKING:
    from openclaw.config import Config
    from openclaw.store import Store


class _Console(Console):
    """Output for people. Under `--json` it goes to stderr, so that stdout holds exactly one document."""

    json_pending = False
    """`--json` was given, and its document has not been printed yet."""
    person = "default"
    """Whom `--person` named, for the commands that an error suggests."""


console = _Console(highlight=False, soft_wrap=True, emoji=False)
# Control characters, and those that reorder a line or break it.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def print_json(document: object) -> None:
    console.json_pending = False
    print(json.dumps(document, indent=2, default=str), flush=True)


def print_text(line: str, style: str | None = None, end: str = "\n") -> None:
    """Print a line that holds a person's or a model's text: no markup, and control characters escaped."""
    harmless = _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], line)
    console.out(harmless, style=style, end=end, highlight=False)


def counted(n: int, noun: str) -> str:
    """Such as "1 turn" or "2 turns"."""
    return f"{n} {noun}{'s' * (n != 1)}"


def local_time(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def report_error(error: UserError) -> None:
    """Print it on stderr, and under `--json` as the command's document too."""
    message = addressed_to(console.person, str(error))
    print(f"error: {message}", file=sys.stderr)
    if console.json_pending:
        print_json({"error": message})


def open_store(arguments: list[str] | None, person: str | None = None) -> "Store":
    """The store of the `data_dir` that the arguments name, or that of a `PersonOption` within it."""
    return store_in(find_data_dir(arguments or []), person)


def store_in(data_dir: Path, person: str | None = None) -> "Store":
    """It must exist: looking at a `data_dir` never creates one."""
    from openclaw.store import Store
    from openclaw.store.people import People

    if not Store.exists(data_dir):
        raise UserError(f"Nothing has run on {data_dir} yet. Start `openclaw-rl up`, or set data_dir.")
    gc.freeze()  # as in `main`; not any later, because only the collector closes the ledger
    return Store(data_dir) if person is None else People(Store(data_dir)).store(person)


def existing_store(config: "Config") -> "Store | None":
    """Like `open_store`, for the commands that also work before anything has run."""
    from openclaw.store import Store

    return Store(config.data_dir) if Store.exists(config.data_dir) else None


def person_setting(section: str, person: str | None) -> list[str]:
    """`--person` as an override, for a command whose work is done by a flow."""
    return [] if person is None else [f"{section}.person={json.dumps(person, ensure_ascii=False)}"]


def _choose_output(as_json: bool) -> bool:
    console.stderr = console.json_pending = as_json
    return as_json


def _choose_person(name: str | None) -> str | None:
    console.person = name or "default"
    return name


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
PersonOption = Annotated[
    str | None,
    typer.Option(
        "--person", metavar="NAME", help="Act for this person. Unset, for the owner.", callback=_choose_person
    ),
]


_PLAIN_PATH = r"((?:~/|(?!(?i:null)$))[\w./-]+)"
"""A path that the loader takes as it is written: no quotes, no variables, and not YAML's null."""


def find_data_dir(arguments: Sequence[str]) -> Path:
    """`load_config(arguments).data_dir`, but in the usual cases without importing the slow loader."""
    if plain := _plainly_named(arguments):
        return Path(plain[1]).expanduser().absolute()
    from openclaw.config.loading import read_config

    return read_config(arguments).data_dir


def _plainly_named(arguments: Sequence[str]) -> re.Match[str] | None:
    match arguments:
        case []:
            base = (CONFIGS / "base.yaml").read_text(encoding="utf-8")
            return re.search(f"^data_dir: {_PLAIN_PATH}$", base, re.MULTILINE)
        case [only]:
            return re.fullmatch(f"data_dir={_PLAIN_PATH}", only)
    return None
