"""The command `import`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from openclaw.cli.common import (
    Arguments,
    JsonFlag,
    PersonOption,
    console,
    print_json,
    print_text,
    report_error,
    store_for,
)
from openclaw.cli.lessons import show_lessons
from openclaw.errors import UserError
from openclaw.records import Json
from openclaw.text.counting import counted

if TYPE_CHECKING:
    from openclaw.history.run import OnProgress
    from openclaw.store import Store

_LINE_EVERY_S = 5.0


def import_history(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="An export of ChatGPT or Claude, session logs of Claude Code, Codex or OpenClaw, "
            "or JSON Lines of messages. It may be a zip or a folder.",
            show_default=False,
            readable=False,
        ),
    ],
    arguments: Arguments = None,
    account: Annotated[
        str | None, typer.Option(metavar="ID", help="Whose chats to read, in the export of a Claude team.")
    ] = None,
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Suggest the lessons that you kept repeating in chats elsewhere. None acts until you accept it."""
    from openclaw.config.loading import read_config
    from openclaw.history.run import open_history
    from openclaw.model.embedding import Embedder
    from openclaw.observe.lessons import described
    from openclaw.text.client_rules import ClientRules

    _refuse_further_logs(arguments or [])
    config = read_config(arguments or [])
    rules = ClientRules.load(config.session.client_profiles)
    try:
        with _progress() as progress, open_history(file.expanduser(), account) as history:
            embedder = Embedder.load(config.lessons.embedder)
            store = store_for(config, person, create=True)
            report = history.import_into(store, embedder, rules, progress)
    except KeyboardInterrupt:
        report_error(UserError("The import was interrupted. Run it again, and it goes on from there."))
        raise typer.Exit(130) from None
    report["lessons"] = described(store, list(filter(None, map(store.lessons.get, report["lessons"]))))
    if as_json:
        print_json(report)
    else:
        _show(report, store)


def _refuse_further_logs(arguments: list[str]) -> None:
    """A shell's `*.json` would otherwise be taken for settings."""
    for each in arguments:
        if "=" not in each and each.lower().endswith((".json", ".jsonl", ".zip")):
            raise UserError(
                f"`import` takes one FILE, and {each} is a second. Give the folder that holds them."
            )


@contextmanager
def _progress() -> Iterator["OnProgress"]:
    """A bar on a terminal, and elsewhere a line every few seconds."""
    from rich.progress import Progress

    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        task, printed_at = bars.add_task("looking", total=None), time.monotonic()

        def show(stage: str, done: int, total: int) -> None:
            nonlocal printed_at
            bars.update(task, description=stage, completed=done, total=total)
            if bars.disable and time.monotonic() - printed_at > _LINE_EVERY_S:
                printed_at = time.monotonic()
                typer.echo(f"{stage}: {done / max(total, 1):.0%}", err=True)

        yield show


def _show(report: Json, store: "Store") -> None:
    show_lessons(report["lessons"])
    if report["skipped"]:
        print_text("Skipped:")
    for each in report["skipped"]:
        print_text(f"{each['count']:>9,}  {each['what']}", "yellow" if "broken" in each["reason"] else None)
        for place in each["where"]:
            print_text(f"{'':>13}{place}", "dim")
    again = report["messages"] - report["new_messages"]
    print_text(
        f"Read {counted(report['messages'], 'message')} of yours in "
        f"{counted(report['conversations'], 'conversation')} ({', '.join(report['formats'])})"
        f"{f', of which {again} had been read before' * bool(again)}. "
        f"Suggested {counted(report['suggested'], 'new lesson')}."
    )
    if any(each["state"] == "suggested" for each in report["lessons"]):
        print_text(f"None acts until you run `{store.command('lessons accept ID')}`.")
