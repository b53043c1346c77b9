"""The commands for lessons: `teach`, `lessons` and `export lessons`.

They act on the store, so a running loop follows from its next request.
"""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from openclaw.cli.common import (
    JsonFlag,
    PersonOption,
    console,
    local_time,
    open_store,
    print_json,
    print_text,
    store_for,
)
from openclaw.cli.data import is_setting, save
from openclaw.errors import UserError
from openclaw.records import Json, LessonKind, LessonState
from openclaw.text.counting import counted
from openclaw.text.unicode import well_formed

if TYPE_CHECKING:
    from openclaw.store import Store

_STYLES = {"suggested": "yellow", "noted": "cyan", "learned": "green", "dropped": "dim"}
_MARGIN = " " * 4
_WHEN = re.compile(r"\Awhen ", re.IGNORECASE)
_QUOTED = 2
"""How much of a lesson's imported evidence is printed."""


def teach(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TEXT] [CONFIG]... [KEY=VALUE]...",
            help="The lesson, in quotes, then the settings.",
            show_default=False,
        ),
    ] = None,
    when: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The requests that it applies to. Unset, all.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="FILE", help="Lessons in YAML, JSON, CSV, or one on each line."),
    ] = None,
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Add a lesson, which is in force from the next request: teach "Use grams." --when "I cook"."""
    from openclaw.config.loading import read_config
    from openclaw.lessons.book import LessonBook
    from openclaw.lessons.files import read_lessons
    from openclaw.model.embedding import Embedder
    from openclaw.observe.lessons import described
    from openclaw.store import Store
    from openclaw.text.files import BadLine

    texts = [well_formed(each) for each in arguments or [] if _is_text(each)]
    if file and (texts or when is not None):
        raise UserError("With --file, each lesson's text and its `when` come from the file. Give no other.")
    if not file and len(texts) != 1:
        raise UserError('Give one lesson, in quotes, or a --file: `openclaw-rl teach "Answer in French."`')
    config = read_config([each for each in arguments or [] if not _is_text(each)])
    file = file and file.expanduser()
    written = read_lessons(file) if file else []
    embedder, is_new = Embedder.load(config.lessons.embedder), not Store.exists(config.data_dir)
    store = store_for(config, person, create=True)
    book = LessonBook(store, embedder)
    try:
        taught = book.teach_all(written) if file else [book.teach(texts[0], well_formed(when))]
    except BadLine as error:
        raise UserError(f"{file}, {error} Nothing was taught.") from error
    entries = described(store, taught)
    if as_json:
        print_json({"lessons": entries} if file else entries[0])
        return
    show_lessons(entries + _replaced(store, entries))
    if file:
        print_text(f"Taught {counted(len(entries), 'lesson')} from {file}.")
    if is_new:
        print_text(f"Nothing has run on {config.data_dir} yet. `openclaw-rl up` will find its lessons there.")


def _is_text(argument: str) -> bool:
    """A lesson may hold an `=`, or end in the name of a YAML file, but not in its only word."""
    from openclaw.config import Config

    if " " not in argument and "=" not in argument:
        return not is_setting(argument)
    key = re.match(r"(\w+)[\w.]*=", argument)
    if key and (key[1] in Config.model_fields or " " not in argument):
        return False
    return not (argument.endswith((".yaml", ".yml")) and Path(argument).is_file())


def lessons(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[accept ID | drop ID] [CONFIG]... [KEY=VALUE]...",
            help="What to do with which lesson (list them if left out), then the settings.",
            show_default=False,
        ),
    ] = None,
    with_dropped: Annotated[bool, typer.Option("--all", help="List the dropped ones too.")] = False,
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List the lessons. `lessons accept ID` puts one in force, and `lessons drop ID` takes one back."""
    from openclaw.observe.lessons import described

    match arguments:
        case ["accept" | "drop" as action, lesson_id, *settings] if not is_setting(lesson_id):
            store = open_store(settings, person)
            change = store.lessons.accept if action == "accept" else store.lessons.drop
            entries = described(store, [change(_full_id(store, lesson_id))])
            if as_json:
                print_json(entries[0])
            else:
                show_lessons(entries + (_replaced(store, entries) if action == "accept" else []))
        case ["accept" | "drop" as action, *_]:
            raise UserError(f"Name the lesson: `openclaw-rl lessons {action} ID`")
        case _:
            _list(open_store(arguments, person), with_dropped, as_json)


def _full_id(store: "Store", given: str) -> str:
    """The start of an id will do, if no other starts so."""
    matches = [each.id for each in store.lessons.all() if given and each.id.startswith(given)]
    if len(matches) > 1:
        raise UserError(f"{given} could be {' or '.join(matches)}.")
    return matches[0] if matches else given


def _list(store: "Store", with_dropped: bool, as_json: bool) -> None:
    from openclaw.observe.lessons import lessons_document

    document = lessons_document(store)
    if as_json:
        print_json(document)
        return
    listed = [each for each in document["lessons"] if with_dropped or each["state"] != LessonState.DROPPED]
    show_lessons(listed)
    if not listed:
        example = store.command('teach "Never use bullet points."')
        print_text(
            f"Nothing has been taught yet. Say in a chat what you want from now on, or try `{example}`."
        )
    if any(each["state"] == LessonState.SUGGESTED for each in listed):
        print_text(f"`{store.command('lessons accept ID')}` puts a suggestion in force.", "dim")
    if hidden := len(document["lessons"]) - len(listed):
        console.print(f"--all lists {counted(hidden, 'dropped lesson')} too.", style="dim")


def _replaced(store: "Store", entries: list[Json]) -> list[Json]:
    """The other lessons whose place these have taken."""
    from openclaw.observe.lessons import described

    ids = {each["id"] for each in entries}
    return described(
        store, [old for old in store.lessons.all() if old.replaced_by in ids and old.id not in ids]
    )


def show_lessons(entries: list[Json]) -> None:
    for entry in entries:
        print_text(entry["id"], "bold", end="  ")
        print_text(entry["state"], _STYLES[entry["state"]], end="  ")
        held = entry["learned_in"] and f"In the weights since {entry['learned_in'].partition('-')[0]}"
        print_text(". ".join(filter(None, [entry["kind"].capitalize(), entry["origin"], held])), "dim")
        show_words(entry)
        for each in entry["conversations"]:
            print_text(f"{_MARGIN}from: {each['title']} ({each['session_id']})", "dim")
        imported = entry["source"].get("imported")
        for said in imported["evidence"][:_QUOTED] if imported else []:
            date = local_time(said["said_at"]) if said["said_at"] else "undated"
            title = f" ({said['title']})" if said["title"] else ""
            print_text(f"{_MARGIN}{date}  {said['session_id']}{title}", "dim")
            print_text(f"{_MARGIN * 2}| {' '.join(said['words'].split())}", "dim")
        print_text(f"{_MARGIN}{entry['why']}", "dim")
        if entry["state"] == LessonState.LEARNED and (findings := entry["findings"]) and findings["request"]:
            for label, name in (("Asked", "request"), ("Before", "before"), ("After", "after")):
                print_text(f"{_MARGIN}{label:<7}| {' '.join(findings[name].split())}")


def show_words(lesson: Json) -> None:
    """A bar stands before a person's words, so that they cannot pass for another lesson."""
    if lesson["text"] is None:
        print_text(f"{_MARGIN}A lesson that has been forgotten", "dim")
        return
    for line in lesson["text"].split("\n"):
        print_text(f"{_MARGIN}| {line}")
    if lesson["when"]:
        print_text(f"{_MARGIN}when: {_WHEN.sub('', lesson['when'])}")


def export_lessons(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE] [CONFIG]... [KEY=VALUE]...",
            help="Where to write them (standard output if left out), then the settings.",
            show_default=False,
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the lessons in force as YAML, which `teach --file` reads."""
    from openclaw.lessons.files import as_yaml

    file = arguments.pop(0) if arguments and _is_target(arguments[0]) else "-"
    if file == "-" and as_json:
        raise UserError("--json needs a FILE, for otherwise the lessons themselves go to standard output.")
    in_force = [
        each for each in open_store(arguments, person).lessons.in_force() if each.kind != LessonKind.RETRY
    ]
    content = as_yaml(in_force).encode()
    if file == "-":
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    path = Path(file).expanduser().absolute()
    save([content], path, force)
    if as_json:
        print_json({"lessons": len(in_force), "path": path})
    else:
        print_text(f"Wrote {counted(len(in_force), 'lesson')} to {file}.")


def _is_target(argument: str) -> bool:
    """Lessons and settings are both YAML. A file that holds settings is read, and never replaced."""
    from openclaw.config.loading import is_override
    from openclaw.text.files import read_yaml

    if is_override(argument) or not argument.endswith((".yaml", ".yml")):
        return not is_setting(argument)
    try:
        content = read_yaml(Path(argument).expanduser(), "settings")
    except UserError:
        return True
    return not content or isinstance(content.get("lessons"), list)
