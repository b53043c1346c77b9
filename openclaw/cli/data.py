"""The commands for stored conversations: `forget`, `export turns` and `recover`."""

import re
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from openclaw.bundle import CONFIGS
from openclaw.cli.common import (
    Arguments,
    JsonFlag,
    PersonOption,
    console,
    open_store,
    print_json,
    print_text,
    store_in,
    suggested,
)
from openclaw.errors import UserError
from openclaw.records import BASE
from openclaw.text.counting import counted

if TYPE_CHECKING:
    from openclaw.store import Store
    from openclaw.store.forgetting import Forgotten
    from openclaw.store.recovery import Recovered

_VERSIONS_NAMED = 6


def forget(
    arguments: Arguments = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="The session to erase.")] = None,
    before: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Erase all before 2026-03-01, yesterday, 30d and the like."),
    ] = None,
    imported: Annotated[bool, typer.Option("--imported", help="Erase all that `import` has kept.")] = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Then train a new adapter on what is left.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Erase a session, or all before a date, and say which versions learned from it."""
    from openclaw.observe.conversations import full_session_id
    from openclaw.observe.summary import UnknownSession
    from openclaw.store import STORE_ERRORS, forgetting
    from openclaw.store.imports import EVERY_IMPORT

    if (session is not None) + (before is not None) + imported != 1:
        raise UserError("Say what to forget: either --session ID or --before DATE, or else --imported.")
    session = EVERY_IMPORT if imported else session
    moment = None if before is None else parse_date(before, datetime.now())
    cutoff = moment.timestamp() if moment else None
    store = open_store(arguments, person)
    shown = None
    if not yes and sys.stdin and sys.stdin.isatty():
        if session and not imported:  # the start of an id will do only here, where the whole is shown first
            with suppress(UnknownSession):
                session = full_session_id(store, session)
        what = f"all before {moment:%Y-%m-%d %H:%M %Z}" if moment else f"session {session}"
        what = "all that was imported" if imported else what
        shown = _confirm(what, forgetting.preview(store, session_id=session, before=cutoff))
    try:
        forgotten = forgetting.forget(store, session_id=session, before=cutoff, expect=shown)
        if imported:
            store.imports.start_over()
    except STORE_ERRORS as error:
        raise UserError(f"Forgetting is not complete ({error}). Run the same command again.") from error

    amount = "nothing, as no import is kept" if imported and not forgotten.turns else _amount(forgotten)
    console.print(f"Forgot {amount}. {_affected_versions(store, forgotten)}", markup=False)
    if shown is None:
        console.print(*_erased_lines(forgotten), sep="", end="", markup=False)
    rebuilt = _rebuild(store, arguments or []) if rebuild else None
    if not rebuild and _retrains_by_itself(store, forgotten, arguments or []):
        console.print("The trainer retrains it without them, while the loop runs and is not paused.")
    elif not rebuild and store.versions.current() in forgotten.versions:
        console.print(
            f"For an adapter without them, run: {suggested('replay', *(arguments or []))}", markup=False
        )
    if as_json:
        print_json(forgotten.amounts() | {"rebuilt": rebuilt})


def _retrains_by_itself(store: "Store", forgotten: "Forgotten", arguments: list[str]) -> bool:
    """Whether the serving version has a lesson from the turns, on a root that learned nothing from them."""
    from openclaw.config import load_config

    serving = store.versions.current()
    return (
        serving in forgotten.versions
        and bool(store.lessons.stale_in(serving) or store.lessons.saw_forgotten(serving))
        and store.lessons.root_of(serving) not in forgotten.versions
        and load_config(arguments).train.traits.learns_lessons
    )


def _confirm(what: str, planned: "Forgotten") -> str:
    """Show what would be erased and ask. Returns a token that limits the erasing to what was shown."""
    that = "With the turns that repeat it, that" if planned.turns > planned.excerpts else "That"
    question = f"Erase {what} for good? {that} is {_amount(planned)}:\n"
    if planned.turns and not typer.confirm(
        f"{question}{''.join(_erased_lines(planned))}Logs and unfinished replays go too. Go on?", err=True
    ):
        raise UserError("Nothing was forgotten.")
    return planned.token


def _erased_lines(forgotten: "Forgotten") -> list[str]:
    sessions = [
        f"  {each['session_id']!r}: {counted(each['turns'], 'excerpt' if 'imported' in each else 'turn')}\n"
        for each in forgotten.conversations
    ]
    lessons = [f"  {each['text']!r}: a lesson that came from them\n" for each in forgotten.lessons]
    files = [f"  {path!r}: a damaged file, which may hold any turn\n" for path in forgotten.damaged_files]
    return sessions + lessons + files


def _affected_versions(store: "Store", forgotten: "Forgotten") -> str:
    if not (names := forgotten.versions):
        return "No version learned from them." if forgotten.turns else ""
    listed = ", ".join(names) if len(names) <= _VERSIONS_NAMED else f"{names[0]} … {names[-1]}"
    serving = "is" if store.versions.current() in names else "is not"
    learned = f"{counted(len(names), 'version')} learned from them: {listed}."
    return f"{learned} The one that serves {serving} among them."


def _rebuild(store: "Store", arguments: list[str]) -> str:
    """Train a new adapter on the turns that are left, and return its name.

    It always starts from the base and reads only our own shards. Anything else could hold what was forgotten.
    """
    from openclaw.cli.versions import run_replay
    from openclaw.config import load_config
    from openclaw.config.loading import person_setting
    from openclaw.store.untracked_shards import untracked_turns

    to_base = suggested("promote", BASE, *arguments)
    traits = load_config(arguments).train.traits
    if traits.learns_lessons:
        teaches = bool(store.lessons.trainable())
    else:
        teaches = store.turns.any_teaches(by_reward=not traits.needs_hints)
    if not teaches and not untracked_turns(store):
        console.print(
            f"Nothing is left to train on. To serve the model as it came, run: {to_base}", markup=False
        )
        return BASE
    own = [*person_setting("replay", store.person), "replay.shards=[]", "replay.profile=null"]
    try:
        result = run_replay([*arguments, *own, f"replay.start={BASE}", "replay.include_withdrawn=false"])
        name = str(result["version"])
    except UserError as error:
        raise UserError(
            f"The turns are forgotten, but no adapter was rebuilt. {error}\n"
            f"To try again: {suggested('replay', *arguments)}\nTo serve the model as it came: {to_base}"
        ) from error
    console.print(
        f"Rebuilt as {name}. To serve it, run: {suggested('promote', name, *arguments)}", markup=False
    )
    return name


def _amount(forgotten: "Forgotten") -> str:
    turns, sessions = forgotten.turns - forgotten.excerpts, forgotten.sessions - forgotten.imported_chats
    own = f"{counted(turns, 'turn')} in {counted(sessions, 'session')}"
    if not forgotten.excerpts:
        return own
    kept = f"{counted(forgotten.excerpts, 'excerpt')} of {counted(forgotten.imported_chats, 'imported chat')}"
    return f"{own}, and {kept}" if turns else kept


_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(h|hours?|d|days?|w|weeks?|months?|y|years?)(?: ago)?")
_DAYS = {"h": 1 / 24, "d": 1, "w": 7, "m": 30, "y": 365}
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y"]
_MONTHS = ["%Y-%m", "%B %Y", "%b %Y"]
_FORMATS = [date + time for date in _DATES for time in ("", " %H:%M", " %H:%M:%S")] + _MONTHS


def parse_date(text: str, now: datetime) -> datetime:
    """Read a date, or a span such as `30d`, in local time unless it names a zone.

    A day means its start. A form that is ambiguous, such as 01/03/2026, is refused.
    """
    words = " ".join(re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|,", " ", text.lower()).split())
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if named := {"now": now, "today": today, "yesterday": today - timedelta(1)}.get(words):
        return named.astimezone()
    with suppress(OverflowError, ValueError):
        if span := _SPAN.fullmatch(words):
            return (now - timedelta(float(span[1]) * _DAYS[span[2][0]])).astimezone()
        return datetime.fromisoformat(words.upper()).astimezone()
    for form in _FORMATS:
        with suppress(OverflowError, ValueError):
            return datetime.strptime(words, form).astimezone()
    raise UserError(
        f"Cannot tell what date {text!r} is. Write it as 2026-03-01, '2026-03-01 14:30', '1 March 2026', "
        "yesterday or '30 days ago'."
    )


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
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the stored turns as chat JSON Lines, each with its tools and its verdict."""
    from openclaw.observe.conversations import full_session_id
    from openclaw.observe.summary import chat_lines

    file = arguments.pop(0) if arguments and not is_setting(arguments[0]) else "-"
    if file == "-" and as_json:
        raise UserError("--json needs a FILE, for otherwise the turns themselves go to standard output.")
    store = open_store(arguments, person)
    session = None if session is None else full_session_id(store, session)
    if file == "-":
        _copy(chat_lines(store, session), sys.stdout.buffer)
        return
    path = Path(file).expanduser().absolute()
    turns = save(chat_lines(store, session), path, force)
    if as_json:
        print_json({"turns": turns, "path": path})
    else:
        console.print(f"Wrote {counted(turns, 'turn')} to {file}.", markup=False)


def is_setting(argument: str) -> bool:
    from openclaw.config.loading import is_override

    shipped = {path.stem for path in CONFIGS.rglob("*.yaml")}
    return is_override(argument) or argument in shipped or argument.endswith((".yaml", ".yml"))


def save(lines: Iterable[bytes], path: Path, force: bool) -> int:
    """Write the file atomically, readable by its owner alone. Returns the number of lines."""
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


def recover(arguments: Arguments = None, person: PersonOption = None, as_json: JsonFlag = False) -> None:
    """Rebuild a lost or damaged ledger from the shards and the versions, or take back a restored shard.

    Without --person it does so for everybody.
    """
    from openclaw.config import load_config
    from openclaw.gateway.transcript import conversation_digests
    from openclaw.store import STORE_ERRORS, recovery
    from openclaw.store.people import People, is_owner
    from openclaw.text.client_rules import ClientRules

    config = load_config(arguments or [])
    digests = partial(conversation_digests, rules=ClientRules.load(config.session.client_profiles))
    if person is not None and not is_owner(person):  # the owner's ledger may be what is lost
        people = People(store_in(config.data_dir))
        found = recovery.recover_person(people, people.get(person), digests)
        _report_recovery(found, people.store(person), {}, as_json)
        return
    found, others = recovery.recover(config.data_dir, digests), {}
    people = People(store_in(config.data_dir))
    for each in people.all()[1:] if person is None else []:
        try:
            theirs = recovery.recover_person(people, each, digests)
        except (UserError, *STORE_ERRORS) as error:
            found.unreadable[str(people.folder / each.id)] = str(error).removesuffix(".")
            continue
        if theirs != recovery.Recovered(rebuilt=False):
            others[people.store(each)] = theirs
    _report_recovery(found, people.owner, others, as_json)


def _report_recovery(
    found: "Recovered", store: "Store", others: "dict[Store, Recovered]", as_json: bool
) -> None:
    """`others` has each further person in whose store anything was found."""
    from openclaw.store.recovery import NOT_RECOVERABLE

    if as_json:
        lost = NOT_RECOVERABLE if any(each.rebuilt for each in (found, *others.values())) else ()
        by_name = {each.person: asdict(theirs) for each, theirs in others.items()}
        print_json(asdict(found) | {"not_recovered": lost, "others": by_name})
        return
    for each, theirs in ({store: found} | others).items():
        if others:
            print_text(each.person, "bold")
        console.print("\n".join(_recovery_lines(theirs, each)), markup=False)


def _recovery_lines(found: "Recovered", store: "Store") -> list[str]:
    from openclaw.store.recovery import NOT_RECOVERABLE

    lost = NOT_RECOVERABLE if found.rebuilt else ()
    lessons = f", {counted(found.lessons, 'lesson')}" if found.lessons else ""
    amount = f"{counted(found.turns, 'turn')}{lessons} and {counted(len(found.versions), 'version')}"
    lines = [f"Recovered {amount}. " + ("These are lost:" if lost else "The ledger was whole.")]
    lines += [f"  {what}" for what in lost]
    if found.turns or found.versions or found.lessons:
        choices = {
            store.command("lessons accept ID"): "puts a suggested lesson in force again",
            store.command("promote NAME"): "serves one that `versions` lists",
            store.command("replay replay.include_withdrawn=true"): "trains on the turns again",
        }
        lines.append("What the ledger did not know may have been taken back, so it waits until you choose:")
        lines += [f"  {command:<{max(map(len, choices))}}  {effect}" for command, effect in choices.items()]
    if found.people:
        lines.append(
            f"These people are back, without their keys: {', '.join(found.people)}. "
            "`openclaw-rl people key NAME` gives a new one. The users of a front end need none."
        )
    return lines + [f"{path} cannot be read: {why}." for path, why in found.unreadable.items()]
