"""`people`: list them, add one, replace a key, and erase one. A running loop follows at once."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from openclaw.cli.common import (
    JsonFlag,
    console,
    find_data_dir,
    local_time,
    print_json,
    print_text,
    store_in,
)
from openclaw.errors import UserError
from openclaw.text.counting import counted

if TYPE_CHECKING:
    from openclaw.store.people import People, Person

_OWNER_NEEDS_KEY = (
    "With several people every request needs a key, so the owner needs one first. Choose a long random one, "
    "and set it as OPENCLAW_RL_API_KEY or gateway.api_key"
)


def people(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[add NAME | key NAME | remove NAME] [CONFIG]... [KEY=VALUE]...",
            help="What to do with whom (list them if left out), then the settings.",
            show_default=False,
        ),
    ] = None,
    front_end: Annotated[
        bool, typer.Option("--front-end", help="With add: the key may say which user it speaks for.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With remove: do not ask first.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the people. `add NAME` gives one a key, `key NAME` replaces it, and `remove NAME` erases them."""
    if front_end and (arguments or [])[:1] != ["add"]:
        raise UserError("--front-end goes with `people add NAME`.")
    match arguments:
        case ["add", name, *settings] if _is_name(name) and not name.endswith((".yaml", ".yml")):
            _add(name, front_end, settings, as_json)
        case ["key", name, *settings] if _is_name(name):
            everybody = _everybody(settings)
            _show_key(everybody.get(name), everybody.replace_key(name), as_json)
        case ["remove", name, *settings] if _is_name(name):
            _remove(_everybody(settings), name, yes, as_json)
        case ["add" | "key" | "remove" as action, *_]:
            raise UserError(f"Name the person first: openclaw-rl people {action} NAME")
        case ["list", *settings]:
            _list(_everybody(settings), as_json)
        case _:
            _list(_everybody(arguments or []), as_json)


def _everybody(settings: list[str]) -> "People":
    from openclaw.store.people import People

    return People(store_in(find_data_dir(settings)))


def _is_name(argument: str) -> bool:
    """Only the id of a front end's user, after the slash, may hold an `=`."""
    return "=" not in argument.partition("/")[0]


def _add(name: str, front_end: bool, settings: list[str], as_json: bool) -> None:
    from openclaw.config.loading import read_config
    from openclaw.store import Store
    from openclaw.store.locks import Processes
    from openclaw.store.people import People, valid_name

    config, name = read_config(settings), valid_name(name)
    gateway = Processes(config.data_dir / "run").find("gateway") if Store.exists(config.data_dir) else None
    if gateway and not gateway.key:
        raise UserError(f"{_OWNER_NEEDS_KEY}. Then restart the loop, which is running without one.")
    if not gateway and config.gateway.api_key is None:
        raise UserError(f"{_OWNER_NEEDS_KEY}, for this command and for `openclaw-rl up`.")
    _show_key(*People(Store(config.data_dir)).add(name, front_end), as_json)


def _show_key(person: "Person", key: str, as_json: bool) -> None:
    from openclaw.observe.people import key_document

    if as_json:
        print_json(key_document(person, key))
        return
    print_text(f"This is the only key of {person.name}, and it is not shown again:")
    print_text(key, "bold")
    if person.front_end:
        print_text("Whoever has it can speak for every user of this front end, and read their chats.")


def _list(everybody: "People", as_json: bool) -> None:
    from rich.table import Table
    from rich.text import Text

    from openclaw.observe.people import described

    entries = [described(everybody, person) for person in everybody.all()]
    if as_json:
        print_json({"people": entries})
        return
    table = Table(box=None, pad_edge=False)
    for title in ("Name", "Key", "Added", "Turns", "Lessons", "Serving"):
        table.add_column(title, overflow="fold")
    for each in entries:
        added = local_time(each["created_at"]) if each["created_at"] else ""
        figures = ("?" if each["problem"] else str(each[name]) for name in ("turns", "lessons", "version"))
        table.add_row(Text(each["name"]), each["access"].replace("_", " "), added, *figures)
    console.print(table, soft_wrap=False)
    for each in entries:
        if each["problem"]:
            print_text(f"{each['name']}: {each['problem']}", "yellow")
    if len(entries) == 1:
        console.print("`openclaw-rl people add NAME` gives somebody a model of their own.", style="dim")


def _remove(everybody: "People", name: str, yes: bool, as_json: bool) -> None:
    from openclaw.observe.people import described
    from openclaw.store import STORE_ERRORS
    from openclaw.store.people import UnknownPerson

    was_interrupted = everybody.finish_removals()
    try:
        going = everybody.going_with(everybody.get(name))
    except UnknownPerson as error:
        if was_interrupted:
            raise UserError(f"An interrupted removal is now complete. {error}") from None
        raise
    entries = [described(everybody, each) for each in going]
    users = f", and the {counted(len(going) - 1, 'user')} that it speaks for" if going[1:] else ""
    print_text(f"This erases {going[0].name} for good{users}:")
    for each in entries:
        amounts = (counted(each[f"{noun}s"], noun) for noun in ("turn", "lesson", "version"))
        print_text(
            f"  {each['name']}: {'a store that cannot be read' if each['problem'] else ', '.join(amounts)}"
        )
    print_text("The logs are emptied too.")
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        raise UserError("Nothing was removed. With no terminal to ask on, add --yes.")
    if not yes and not typer.confirm("Go on?", err=True):
        raise UserError("Nothing was removed.")
    try:
        removed = everybody.remove(going[0], expect=None if yes else going)
    except STORE_ERRORS as error:
        raise UserError(f"The removal is not complete ({error}). Run the same command again.") from error
    if as_json:
        print_json({"removed": [each.name for each in removed]})
    else:
        print_text(f"Removed {going[0].name}.")
