"""`up`, `capture` and `deploy`, which stay in the foreground until `stop`, and `install-vllm`."""

import shlex
import shutil
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from openclaw.cli.common import Arguments, JsonFlag, console, find_data_dir, print_json
from openclaw.cli.model import offer_change
from openclaw.errors import UserError

if TYPE_CHECKING:
    from openclaw.cli.launch import Running
    from openclaw.config import Config


DEPLOYMENTS = {
    "openclaw-rl/online": "the loop, until you cancel it",
    "openclaw-replay/offline": "a replay of the stored turns",
    "openclaw-eval/nightly": "an evaluation, which also runs on its schedule",
}
_NOT_THE_LOOP = {"deploy": "The worker of `deploy`", "replay": "A replay", "comparison": "An evaluation"}
"""What `stop` leaves running, by the name of its lock."""


@contextmanager
def _until_interrupted() -> Iterator[None]:
    """For these commands, Ctrl-C or a signal is the normal end."""
    with suppress(KeyboardInterrupt):
        yield
    if console.json_pending:
        print_json({"error": "Stopped before it was ready."})
    with suppress(OSError):  # after SIGHUP there is no terminal
        console.print("Stopped.")


def up(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Serve the model and learn from its conversations, under Prefect."""
    with _until_interrupted():
        from openclaw.cli.launch import online_flow
        from openclaw.config import load_config

        config = load_config(arguments or [])
        offer_change(config)
        with online_flow(arguments or [], config) as running:
            _serve(config, running, as_json)


def capture(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Serve the model and keep judged turns, without training or Prefect. `up` trains on them later."""
    with _until_interrupted():
        from openclaw.cli.launch import stages
        from openclaw.config import load_config

        config = load_config(arguments or [])
        offer_change(config)
        with stages(config, ["engine", "gateway", "scorer"]) as running:
            _serve(config, running, as_json)


def _serve(config: "Config", running: "Running", as_json: bool) -> None:
    console.print(f"Ready. Point your client at [bold]{running.url}/v1[/], model [bold]openclaw-rl[/].")
    console.print(f"Dashboard:  {running.url}/ui", markup=False)
    running.print_prefect_ui()
    console.print("`openclaw-rl connect` prints the settings for your client. Ctrl-C stops.")
    if as_json:  # last, so that a program that waits for it finds the rest printed
        ui_url = running.prefect.ui_url if running.prefect else None
        print_json({"url": f"{running.url}/v1", "ui_url": ui_url, "data_dir": config.data_dir})
    _follow(running)


def _follow(running: "Running") -> None:
    """Print new versions and alerts until the run ends."""
    from openclaw.cli.launch import StoppedFromOutside

    with suppress(StoppedFromOutside):  # exit with 0, or systemd would undo a Cancel by restarting us
        while True:
            running.check()
            running.print_events()
            time.sleep(0.5)


def install_vllm(as_json: JsonFlag = False) -> None:
    """Install vLLM in an environment of its own, if a GPU can run it. `make install` does this."""
    from openclaw.config.machine import VLLM_ENVIRONMENT, Machine
    from openclaw.engine import vllm_install

    machine = Machine.find().using(())
    if why := machine.why_no_cuda() or machine.why_no_vllm():
        console.print(f"The built-in engine will serve. {why}", markup=False)
    elif not vllm_install.is_installed():
        console.print(f"Installing vLLM {vllm_install.VERSION} in {VLLM_ENVIRONMENT}.", markup=False)
        vllm_install.install()
    if as_json:
        print_json({"installed": vllm_install.is_installed(), "path": VLLM_ENVIRONMENT, "why_not": why})


def stop(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """End the loop that runs on this data_dir, as Ctrl-C would, and wait until it has gone."""
    from openclaw.runtime.stopping import stop_loop
    from openclaw.store.locks import Processes

    data_dir = find_data_dir(arguments or [])
    processes = Processes(data_dir / "run")
    stopped = stop_loop(processes, lambda pid: console.print(f"Stopping the loop, which is process {pid}."))
    console.print(f"{'Stopped the loop' if stopped else 'No loop is running'} on {data_dir}.", markup=False)
    others = [name for name in _NOT_THE_LOOP if processes.is_held(name)]
    for name in others:
        console.print(f"{_NOT_THE_LOOP[name]} goes on. Ctrl-C in its terminal ends it.")
    if as_json:
        print_json({"stopped": stopped, "still_running": others, "data_dir": data_dir})


def deploy(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Register the Prefect deployments, with these arguments as their defaults, and be their worker."""
    with _until_interrupted():
        from openclaw.cli.launch import worker
        from openclaw.config import load_config

        arguments = arguments or []
        if any("{{" in argument for argument in arguments):
            raise UserError("Prefect would read {{ in an argument as a template. Put that setting in a file.")
        config = load_config(arguments)
        with worker(arguments, config) as running:
            assert running.prefect
            command = _run_command(running.url, running.prefect.key_file)
            console.print("Ready.")
            running.print_prefect_ui()
            console.print()
            for name, what in DEPLOYMENTS.items():
                console.print(f"# Start {what}:", style="dim")
                console.print(f"{command} {name}", markup=False)
            console.print("\nCtrl-C stops the worker, and whatever it runs.")
            if as_json:
                about = {
                    "api_url": running.url,
                    "ui_url": running.prefect.ui_url,
                    "data_dir": config.data_dir,
                }
                print_json(about | {"deployments": list(DEPLOYMENTS)})
            _follow(running)


def _run_command(api_url: str, key_file: Path | None) -> str:
    """The line that starts a deployment. It reads the key from its file, so the key is never shown."""
    key = f'PREFECT_API_AUTH_STRING="$(cat {shlex.quote(str(key_file))})" ' if key_file else ""
    return f"PREFECT_API_URL={shlex.quote(api_url)} {key}DO_NOT_TRACK=1 {_prefect()} deployment run"


def _prefect() -> str:
    """The `prefect` command of our own environment, which need not be on PATH."""
    ours = Path(sysconfig.get_path("scripts")) / "prefect"
    return shlex.quote(str(ours)) if ours.exists() and shutil.which("prefect") != str(ours) else "prefect"
