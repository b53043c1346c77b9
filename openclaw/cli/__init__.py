"""The `openclaw-rl` command. Each command imports what it needs when it runs, so that `--help` is quick.

common     the arguments and the output that all commands share
serve      up, capture, stop, deploy, install-vllm; `launch` starts their processes
connect    connect
status     status, doctor; `checks` has the doctor's checks
sessions   sessions
versions   versions, promote, rollback, pause, resume, replay, export adapter
lessons    teach, lessons, export lessons
history    import
people     people, and its add, key and remove
data       forget, recover, export turns
model      change-model, export model
evaluate   demo, eval, judge
"""

import gc
import io
import os
import sys
from typing import Annotated, Any

import typer

from openclaw.cli import (
    connect,
    data,
    evaluate,
    history,
    lessons,
    model,
    people,
    serve,
    sessions,
    status,
    versions,
)
from openclaw.cli.common import report_error
from openclaw.errors import UserError
from openclaw.runtime.signals import interruptible

app = typer.Typer(
    help="Point an agent at one URL, talk to it, and the model behind it learns from what you say.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show locals, and so keys
    context_settings={"help_option_names": ["-h", "--help"]},
)
_GROUPS: dict[str, list[Any]] = {
    "Run": [
        evaluate.demo,
        serve.up,
        serve.capture,
        serve.stop,
        serve.deploy,
        connect.connect,
        status.doctor,
        serve.install_vllm,
    ],
    "Teach": [lessons.teach, lessons.lessons, history.import_history],
    "Look": [status.status, sessions.sessions, versions.versions],
    "Manage": [
        people.people,
        versions.promote,
        versions.rollback,
        versions.pause,
        versions.resume,
        model.change_model,
        data.forget,
        data.recover,
    ],
    "Offline": [versions.replay, evaluate.evaluate, evaluate.judge],
}
_NAMES: dict[Any, str] = {evaluate.evaluate: "eval", history.import_history: "import"}
for group, commands in _GROUPS.items():
    for command in commands:
        app.command(_NAMES.get(command), rich_help_panel=group)(command)

export = typer.Typer(
    help="Write out the whole model, an adapter, the lessons or the stored turns.", no_args_is_help=True
)
export.command("adapter")(versions.export_adapter)
export.command("model")(model.export_model)
export.command("lessons")(lessons.export_lessons)
export.command("turns")(data.export_turns)
app.add_typer(export, name="export", rich_help_panel="Manage")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"openclaw-rl {version('openclaw-rl')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the release.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """The options that come before a command."""


def main() -> None:
    """The entry point. A `UserError` or a storage problem becomes one message and the exit status 1."""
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
