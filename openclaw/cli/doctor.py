"""`doctor`: check the set-up, and say what to fix."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer
from rich.text import Text

from openclaw.cli.checks import Check, Finding
from openclaw.cli.common import Arguments, JsonFlag, console, print_json
from openclaw.errors import UserError

if TYPE_CHECKING:
    from openclaw.config import Config

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def doctor(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Check hardware, packages, port, disk, model and servers, and say what to fix."""
    from openclaw.cli.checks import machine, model, servers
    from openclaw.config import load_config

    config = load_config(arguments or [])
    checks: list[Check] = [
        machine.hardware,
        machine.packages,
        machine.vllm,
        machine.port,
        machine.data_dir,
        machine.storage,
        model.model,
        servers.engine,
        servers.judge,
        servers.teacher,
        servers.ray,
        model.prompts,
        model.memory,
        model.alerts,
    ]
    findings = []
    for check in checks:
        for level, message in _run(check, config):
            findings.append({"name": check.__name__, "level": level, "message": message})
            if not as_json:
                console.print(
                    Text.assemble((f"{level:<5}", _COLOURS[level]), f"{check.__name__:<9} {message}")
                )
    ok = all(finding["level"] != "fail" for finding in findings)
    if as_json:
        print_json({"ok": ok, "checks": findings})
    raise typer.Exit(0 if ok else 1)


def _run(check: Check, config: "Config") -> Iterator[Finding]:
    from openclaw.store import STORE_ERRORS

    try:
        yield from check(config)
    except (UserError, *STORE_ERRORS) as error:
        yield Finding("fail", str(error))
