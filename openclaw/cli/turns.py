"""`export turns`: the stored conversations, for other tools."""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from openclaw.cli.common import JsonFlag, console, counted, open_store, print_json
from openclaw.errors import UserError
from openclaw.surrogates import well_formed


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
    from openclaw.observe.summary import UnknownSession, chat_lines

    file = arguments.pop(0) if arguments and not _is_setting(arguments[0]) else "-"
    if file == "-" and as_json:
        raise UserError("--json needs a FILE, for otherwise the turns themselves go to standard output.")
    store = open_store(arguments)
    if session is not None and store.sessions.get(well_formed(session)) is None:
        raise UnknownSession(session)
    if file == "-":
        _copy(chat_lines(store, session), sys.stdout.buffer)
        return
    path = Path(file).expanduser().absolute()
    turns = _save(chat_lines(store, session), path, force)
    if as_json:
        print_json({"turns": turns, "path": path})
    else:
        console.print(f"Wrote {counted(turns, 'turn')} to {file}.", markup=False)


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
