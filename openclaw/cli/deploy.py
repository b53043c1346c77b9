"""`deploy`: a Prefect server if need be, the deployments, and a worker that runs them until stopped."""

import shlex
import shutil
import sysconfig
from contextlib import suppress
from pathlib import Path

from openclaw.cli.common import Arguments, JsonFlag, console, print_json
from openclaw.cli.serve import follow, say_goodbye
from openclaw.errors import UserError

DEPLOYMENTS = {
    "openclaw-rl/online": "the loop, until you cancel it",
    "openclaw-replay/offline": "a replay of the stored turns",
    "openclaw-eval/nightly": "an evaluation, which also runs on its schedule",
}


def deploy(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Register the Prefect deployments, with these arguments as their defaults, and be their worker."""
    with suppress(KeyboardInterrupt):
        from openclaw.cli.launch import worker
        from openclaw.config import load_config

        arguments = arguments or []
        if any("{{" in argument for argument in arguments):
            raise UserError("Prefect would read {{ in an argument as a template. Put that setting in a file.")
        config = load_config(arguments)
        with worker(arguments, config) as running:
            assert running.prefect
            command = _run_command(running.url, running.prefect.key_file)
            if as_json:
                about = {
                    "api_url": running.url,
                    "ui_url": running.prefect.ui_url,
                    "data_dir": config.data_dir,
                }
                print_json(about | {"deployments": list(DEPLOYMENTS)})
            console.print("Ready.")
            running.print_prefect_ui()
            console.print()
            for name, what in DEPLOYMENTS.items():
                console.print(f"# Start {what}:", style="dim")
                console.print(f"{command} {name}", markup=False)
            console.print("\nCtrl-C stops the worker, and whatever it runs.")
            follow(running)
    say_goodbye()


def _run_command(api_url: str, key_file: Path | None) -> str:
    """The shell reads the key into the environment, so it is in no terminal, history or process list."""
    key = f'PREFECT_API_AUTH_STRING="$(cat {shlex.quote(str(key_file))})" ' if key_file else ""
    return f"PREFECT_API_URL={shlex.quote(api_url)} {key}DO_NOT_TRACK=1 {_prefect()} deployment run"


def _prefect() -> str:
    """The command that was installed with us, which need not be on PATH."""
    ours = Path(sysconfig.get_path("scripts")) / "prefect"
    return shlex.quote(str(ours)) if ours.exists() and shutil.which("prefect") != str(ours) else "prefect"
