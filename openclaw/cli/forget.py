"""`forget`: erase conversations, and rebuild the adapter without them."""

import shlex
import sys
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from openclaw.cli.common import Arguments, JsonFlag, console, counted, open_store, print_json
from openclaw.errors import UserError
from openclaw.records import BASE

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
    shown = None
    if not yes and sys.stdin and sys.stdin.isatty():
        what = f"all before {moment:%Y-%m-%d %H:%M %Z}" if moment else f"session {session}"
        shown = _confirm(what, forgetting.preview(store, session_id=session, before=cutoff))
    try:
        forgotten = forgetting.forget(store, session_id=session, before=cutoff, expect=shown)
    except STORE_ERRORS as error:
        raise UserError(f"Forgetting is not complete ({error}). Run the same command again.") from error

    console.print(f"Forgot {_amount(forgotten)}. {_learners(store, forgotten)}", markup=False)
    if shown is None:
        console.print(*_inventory(forgotten), sep="", end="", markup=False)
    rebuilt = _rebuild(store, arguments or []) if rebuild else None
    if not rebuild and store.versions.current() in forgotten.versions:
        console.print(
            f"For an adapter without them, run: {_command('replay', arguments or [])}", markup=False
        )
    if as_json:
        print_json(forgotten.amounts() | {"rebuilt": rebuilt})


def _confirm(what: str, planned: "Forgotten") -> str:
    """Returns the token of what the person has agreed to."""
    question = f"Erase {what} for good? With the turns that repeat it, that is {_amount(planned)}:\n"
    if planned.turns and not typer.confirm(
        f"{question}{''.join(_inventory(planned))}Logs and unfinished replays go too. Go on?", err=True
    ):
        raise UserError("Nothing was forgotten.")
    return planned.token


def _inventory(forgotten: "Forgotten") -> list[str]:
    sessions = [
        f"  {each['session_id']!r}: {counted(each['turns'], 'turn')}\n" for each in forgotten.conversations
    ]
    return sessions + [
        f"  {path!r}: a damaged file, which may hold any turn\n" for path in forgotten.damaged_files
    ]


def _learners(store: "Store", forgotten: "Forgotten") -> str:
    if not (names := forgotten.versions):
        return "No version learned from them." if forgotten.turns else ""
    listed = ", ".join(names) if len(names) <= _VERSIONS_NAMED else f"{names[0]} … {names[-1]}"
    serving = "is" if store.versions.current() in names else "is not"
    learned = f"{counted(len(names), 'version')} learned from them: {listed}."
    return f"{learned} The one that serves {serving} among them."


def _rebuild(store: "Store", arguments: list[str]) -> str:
    """Another start, or shards from elsewhere, could bring back what was forgotten."""
    from openclaw.cli.replay import run_replay
    from openclaw.config import load_config
    from openclaw.store.untracked_shards import untracked_turns

    to_base = _command("promote", [BASE, *arguments])
    by_reward = not load_config(arguments).train.traits.needs_hints
    if not store.turns.any_teaches(by_reward=by_reward) and not untracked_turns(store):
        console.print(
            f"Nothing is left to train on. To serve the model as it came, run: {to_base}", markup=False
        )
        return BASE
    try:
        name = str(
            run_replay(
                [*arguments, f"replay.start={BASE}", "replay.shards=[]", "replay.include_withdrawn=false"]
            )["version"]
        )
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
    from openclaw.supervisor.environment import is_private

    return shlex.join(["openclaw-rl", name, *(word for word in arguments if not is_private(word))])


def _amount(forgotten: "Forgotten") -> str:
    return f"{counted(forgotten.turns, 'turn')} in {counted(forgotten.sessions, 'session')}"
