"""The `openclaw-rl` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
import io
import os
import sys
from typing import Any

import typer

from openclaw.cli.common import report_error
from openclaw.cli.connect import connect
from openclaw.cli.data import export_turns, forget, recover
from openclaw.cli.demo import demo
from openclaw.cli.doctor import doctor
from openclaw.cli.evaluate import evaluate
from openclaw.cli.judge import judge
from openclaw.cli.replay import replay
from openclaw.cli.serve import capture, deploy, up
from openclaw.cli.sessions import sessions
from openclaw.cli.status import status
from openclaw.cli.versions import export_adapter, pause, promote, resume, rollback, versions
from openclaw.errors import UserError
from openclaw.runtime.signals import interruptible

app = typer.Typer(
    help="Point an agent at one URL, talk to it, and the model behind it learns from what you say.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show locals, and so keys
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS: dict[str, list[Any]] = {
    "Run": [demo, up, capture, deploy, connect, doctor],
    "Look": [status, sessions, versions],
    "Manage": [promote, rollback, pause, resume, forget, recover],
    "Offline": [replay, evaluate, judge],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command("eval" if command is evaluate else None, rich_help_panel=panel)(command)

export = typer.Typer(help="Write an adapter, or the stored turns, for other tools.", no_args_is_help=True)
export.command("adapter")(export_adapter)
export.command("turns")(export_turns)
app.add_typer(export, name="export", rich_help_panel="Manage")


def main() -> None:
    gc.freeze()  # collecting the imported modules, mostly at exit, would be a quarter of a short command
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):  # a conversation may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="replace")
    try:
        with interruptible():
            app(prog_name="openclaw-rl")
    except UserError as error:
        report_error(error)
        sys.exit(1)
    except Exception as error:  # any command may meet a full disk or a damaged ledger, at any step
        from openclaw.store import storage_problem

        if (problem := storage_problem(error)) is None:
            raise
        report_error(UserError(problem))
        sys.exit(1)
