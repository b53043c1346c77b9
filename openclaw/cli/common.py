"""What the commands share: their arguments, their output, and finding the `data_dir`."""

import gc
import json
import re
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from openclaw.bundle import CONFIGS
from openclaw.errors import UserError
from openclaw.records import OWNER_NAME
from openclaw.text.commands import addressed_to

if TYPE_CHECKING:
    from openclaw.config import Config
    from openclaw.store import Store


class _Console(Console):
    """Output for people. Under `--json` it goes to stderr, so that stdout holds exactly one document."""

    json_pending = False
    """`--json` was given, and its document has not been printed yet."""
    person: str | None = None
    """Whom the command was told to act for. The commands that it suggests name them too."""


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


def local_time(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def report_error(error: UserError) -> None:
    """Print it on stderr, and under `--json` as the command's document too."""
    message = addressed_to(console.person or OWNER_NAME, str(error))
    print(f"error: {message}", file=sys.stderr)
    if console.json_pending:
        print_json({"error": message})


def suggested(*words: str) -> str:
    """A command line for the same person as this one, less the arguments that may hold a key."""
    from openclaw.runtime.environment import is_private

    whose = [] if console.person is None else ["--person", console.person]
    return shlex.join(["openclaw-rl", *(word for word in words if not is_private(word)), *whose])


def open_store(arguments: list[str] | None, person: str | None) -> "Store":
    """The store of a `PersonOption`, in the `data_dir` that the arguments name."""
    if data_dir := _plain_data_dir(arguments or []):
        return store_in(data_dir, person)
    from openclaw.config.loading import read_config

    return store_for(read_config(arguments or []), person)


def store_for(config: "Config", person: str | None, *, create: bool = False) -> "Store":
    """The store of a `PersonOption`. With `create`, the owner's need not exist yet."""
    from openclaw.store import Store

    require_clear_person(config, person)
    return Store(config.data_dir) if create and person is None else store_in(config.data_dir, person)


def require_clear_person(config: "Config", person: str | None) -> None:
    """Refuse to act for the owner by default while a setting for another command names somebody else."""
    for section, named in (("replay", config.replay.person), ("eval", config.eval.person)):
        if person is None and named != OWNER_NAME:
            raise UserError(
                f"{section}.person names {named}, but only `{section}` goes by that. Add "
                f"--person {shlex.quote(named)}, or --person {OWNER_NAME} for the owner."
            )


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


def flow_settings(section: str, arguments: list[str] | None, person: str | None) -> list[str]:
    """The arguments of the flow of `replay` or `eval`, which takes `--person` as a setting of its section."""
    from openclaw.config.loading import person_setting, read_config

    arguments = [*(arguments or []), *person_setting(section, person)]
    config = read_config(arguments)
    if (named := getattr(config, section).person) == OWNER_NAME:
        require_clear_person(config, person)
    else:
        console.person = named
    return arguments


def _choose_output(as_json: bool) -> bool:
    console.stderr = console.json_pending = as_json
    return as_json


def _choose_person(name: str | None) -> str | None:
    console.person = name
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
    if data_dir := _plain_data_dir(arguments):
        return data_dir
    from openclaw.config.loading import read_config

    return read_config(arguments).data_dir


def _plain_data_dir(arguments: Sequence[str]) -> Path | None:
    """None unless the arguments set nothing else, and the path needs no loader."""
    found = None
    match arguments:
        case []:
            base = (CONFIGS / "base.yaml").read_text(encoding="utf-8")
            found = re.search(f"^data_dir: {_PLAIN_PATH}$", base, re.MULTILINE)
        case [only]:
            found = re.fullmatch(f"data_dir={_PLAIN_PATH}", only)
    return Path(found[1]).expanduser().absolute() if found else None
