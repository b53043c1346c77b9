"""`up` and `capture`: serve in the foreground until stopped."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from openclaw.cli.common import Arguments, JsonFlag, console, print_json

if TYPE_CHECKING:
    from openclaw.cli.launch import Running
    from openclaw.config import Config


def up(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Serve the model and learn from its conversations, under Prefect."""
    with suppress(KeyboardInterrupt):
        from openclaw.cli.launch import online_flow
        from openclaw.config import load_config

        config = load_config(arguments or [])
        with online_flow(arguments or [], config) as running:
            _serve(config, running, as_json)
    say_goodbye()


def capture(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Serve the model and keep judged turns, without training or Prefect. `up` trains on them later."""
    with suppress(KeyboardInterrupt):
        from openclaw.cli.launch import stages
        from openclaw.config import load_config

        config = load_config(arguments or [])
        with stages(config, ["engine", "gateway", "scorer"]) as running:
            _serve(config, running, as_json)
    say_goodbye()


def _serve(config: "Config", running: "Running", as_json: bool) -> None:
    if as_json:
        ui_url = running.prefect.ui_url if running.prefect else None
        print_json({"url": f"{running.url}/v1", "ui_url": ui_url, "data_dir": config.data_dir})
    console.print(f"Ready. Point your client at [bold]{running.url}/v1[/], model [bold]openclaw-rl[/].")
    console.print(f"Dashboard:  {running.url}/ui", markup=False)
    running.print_prefect_ui()
    console.print("`openclaw-rl connect` prints the settings for your client. Ctrl-C stops.")
    follow(running)


def follow(running: "Running") -> None:
    """Print new versions and alerts until the run ends."""
    from openclaw.cli.launch import StoppedFromOutside

    with suppress(StoppedFromOutside):  # no failure, so systemd does not undo a Cancel
        while True:
            running.check()
            running.print_events()
            time.sleep(0.5)


def say_goodbye() -> None:
    if console.owes_json:
        print_json({"error": "Stopped before it was ready."})
    with suppress(OSError):  # after SIGHUP there is no terminal
        console.print("Stopped.")
