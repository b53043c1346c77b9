"""The `openclaw-rl` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys

import typer

from openclaw.cli.common import report_error
from openclaw.cli.connect import connect
from openclaw.cli.demo import demo
from openclaw.cli.doctor import doctor
from openclaw.cli.judge import judge
from openclaw.cli.serve import capture, up
from openclaw.cli.status import status
from openclaw.errors import UserError
from openclaw.supervisor.signals import interruptible

app = typer.Typer(
    help="Point an agent at one URL, talk to it, and the model behind it learns from what you say.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show locals, and so keys
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, up, capture, connect, status, doctor, judge):
    app.command()(command)


def main() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        with interruptible():
            app(prog_name="openclaw-rl")
    except UserError as error:
        report_error(error)
        sys.exit(1)
