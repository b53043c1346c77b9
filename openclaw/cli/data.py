"""`forget` and `export turns`: what people can do with their own conversations."""

import shlex
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from openclaw.cli.common import Arguments, JsonFlag, console, open_store, print_json
from openclaw.errors import UserError
from openclaw.records import BASE
from openclaw.surrogates import well_formed

if TYPE_CHECKING:
    from openclaw.store import Store
    from openclaw.store.forgetting import Forgotten

_VERSIONS_NAMED = 6


def forget(
    arguments: Arguments = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="The session to erase.")] = None,
    before: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Erase all before 2026-03-01, yesterday, 30d and the like."),
    ] = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Then train a new adapter on what is left.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Erase a session, or all before a date, and say which versions learned from it."""
    from openclaw.cli.dates import read_moment
    from openclaw.store import STORE_ERRORS, forgetting

    if (session is None) == (before is None):
        raise UserError("Say what to forget: either --session ID or --before DATE.")
    moment = None if before is None else read_moment(before, datetime.now())
    cutoff = moment.timestamp() if moment else None
    store = open_store(arguments)
    if not yes and sys.stdin and sys.stdin.isatty():
        what = f"all before {moment:%Y-%m-%d %H:%M %Z}" if moment else f"session {session}"
        _confirm(what, forgetting.preview(store, session_id=session, before=cutoff))
    try:
        forgotten = forgetting.forget(store, session_id=session, before=cutoff)
    except STORE_ERRORS as error:
        raise UserError(f"Forgetting is not complete ({error}). Run the same command again.") from error

    console.print(f"Forgot {_amount(forgotten)}. {_learners(store, forgotten)}", markup=False)
    rebuilt = _rebuild(store, arguments or []) if rebuild else None
    if not rebuild and store.versions.current() in forgotten.versions:
        console.print(
            f"For an adapter without them, run: {_command('replay', arguments or [])}", markup=False
        )
    if as_json:
        print_json(asdict(forgotten) | {"rebuilt": rebuilt})


def export_turns(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE] [CONFIG]... [KEY=VALUE]...",
            help="Where to write them (standard output if left out), then the settings.",
            show_default=False,
        ),
    ] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Only this session.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write the stored turns as chat JSON Lines, each with its tools and its verdict."""
    from openclaw.store.chat_lines import chat_lines

    file = arguments.pop(0) if arguments and not _is_setting(arguments[0]) else "-"
    if file == "-" and as_json:
        raise UserError("--json needs a FILE, for otherwise the turns themselves go to standard output.")
    store = open_store(arguments)
    if session is not None and store.sessions.get(well_formed(session)) is None:
        raise UserError(f"There is no session {session!r}. `openclaw-rl sessions` lists them.")
    if file == "-":
        _copy(chat_lines(store, session), sys.stdout.buffer)
        return
    path = Path(file).expanduser().absolute()
    turns = _save(chat_lines(store, session), path, force)
    if as_json:
        print_json({"turns": turns, "path": path})
    else:
        console.print(f"Wrote {_count(turns, 'turn')} to {file}.", markup=False)


def _confirm(what: str, planned: "Forgotten") -> None:
    question = f"Erase {what} for good? With the turns that repeat it, that is {_amount(planned)}."
    if planned.turns and not typer.confirm(question, err=True):
        raise UserError("Nothing was forgotten.")


def _learners(store: "Store", forgotten: "Forgotten") -> str:
    if not (names := forgotten.versions):
        return "No version learned from them." if forgotten.turns else ""
    listed = ", ".join(names) if len(names) <= _VERSIONS_NAMED else f"{names[0]} … {names[-1]}"
    serving = "is" if store.versions.current() in names else "is not"
    learned = f"{_count(len(names), 'version')} learned from them: {listed}."
    return f"{learned} The one that serves {serving} among them."


def _rebuild(store: "Store", arguments: list[str]) -> str:
    """Another start, or shards from elsewhere, could bring back what was forgotten."""
    from openclaw.cli.replay import run_replay
    from openclaw.store.strays import stray_turns

    to_base = _command("promote", [BASE, *arguments])
    if not store.turns.any_teaches() and not stray_turns(store):
        console.print(
            f"Nothing is left to train on. To serve the model as it came, run: {to_base}", markup=False
        )
        return BASE
    try:
        name = str(run_replay([*arguments, f"replay.start={BASE}", "replay.shards=[]"])["version"])
    except UserError as error:
        raise UserError(
            f"The turns are forgotten, but no adapter was rebuilt. {error}\n"
            f"To try again: {_command('replay', arguments)}\nTo serve the model as it came: {to_base}"
        ) from error
    console.print(
        f"Rebuilt as {name}. To serve it, run: {_command('promote', [name, *arguments])}", markup=False
    )
    return name


def _command(name: str, arguments: list[str]) -> str:
    """With the settings that were given, but for keys, which are never printed."""
    from openclaw.config.loading import KEY_VARIABLES

    shown = [word for word in arguments if word.partition("=")[0] not in KEY_VARIABLES and "@" not in word]
    return shlex.join(["openclaw-rl", name, *shown])


def _is_setting(argument: str) -> bool:
    from openclaw.bundle import CONFIGS
    from openclaw.config.loading import is_override

    shipped = {path.stem for path in CONFIGS.rglob("*.yaml")}
    return is_override(argument) or argument in shipped or argument.endswith((".yaml", ".yml"))


def _save(lines: Iterable[bytes], path: Path, force: bool) -> int:
    """The file appears whole or not at all, and only its owner can read it."""
    if path.exists() and not (force and path.is_file()):
        raise UserError(f"{path} exists. Name another file{', or add --force' if path.is_file() else ''}.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
            draft = Path(folder, path.name)
            draft.touch(0o600)
            with draft.open("wb") as file:
                count = _copy(lines, file)
            draft.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    return count


def _copy(lines: Iterable[bytes], file: BinaryIO) -> int:
    count = sum(bool(file.write(line)) for line in lines)
    file.flush()
    return count


def _amount(forgotten: "Forgotten") -> str:
    return f"{_count(forgotten.turns, 'turn')} in {_count(forgotten.sessions, 'session')}"


def _count(n: int, noun: str) -> str:
    return f"{n} {noun}{'' if n == 1 else 's'}"
