"""`openclaw-rl replay`: train a candidate version on stored turns."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from openclaw.cli.common import Arguments, JsonFlag, console, print_json
from openclaw.errors import UserError
from openclaw.records import Json

_LINE_EVERY_S = 30.0


def replay(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Train a candidate version on stored turns. If it is interrupted, run it again to go on."""
    result = run_replay(arguments or [])
    if as_json:
        print_json(result)
    else:
        _print(result, arguments or [])


def run_replay(arguments: list[str]) -> Json:
    """Run the flow `openclaw-replay`, with its progress in the terminal. The result has `version`."""
    from openclaw.cli.launch import finite_flow
    from openclaw.config import load_config

    config = load_config(arguments)
    for source in config.replay.shards or [config.data_dir / "shards"]:
        if not source.exists():  # said now, before Prefect starts and data_dir is created
            raise UserError(f"There are no shards at {source}. Set replay.shards or data_dir.")
    console.print(f"Replaying on {config.model.name}. Logs are in {config.data_dir / 'logs'}.", markup=False)
    try:
        with _progress() as show:
            return finite_flow("flows.replay:offline", arguments, config, show)
    except KeyboardInterrupt:
        raise UserError("The replay was stopped. Run the same command again to go on.") from None


@contextmanager
def _progress() -> Iterator[Callable[[Json], None]]:
    """Bars on a terminal, and a line now and then in a file."""
    from rich.progress import MofNCompleteColumn, Progress, TaskID, TextColumn

    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[loss]}"))
    bars = Progress(*columns, console=console, speed_estimate_period=600, disable=not console.is_terminal)
    stages: dict[str, TaskID] = {}
    line_at = 0.0

    def show(progress: Json) -> None:
        nonlocal line_at
        if progress["stage"] == "selected":
            opening = "Going on with an interrupted replay of" if progress["resumed"] else "Selected"
            console.print(f"{opening} {progress['turns']} turns.")
            return
        stage, done, total = progress["stage"].capitalize(), progress["done"], progress["total"]
        loss = "" if progress.get("loss") is None else f"loss {progress['loss']:.4f}"
        if stage not in stages:
            stages[stage], line_at = bars.add_task(stage, total=total, completed=done, loss=loss), 0.0
        bars.update(stages[stage], completed=done, loss=loss)
        if bars.disable and (time.monotonic() >= line_at or done == total):
            console.print(f"{stage}: {done} of {total} turns{loss and ', '}{loss}.")
            line_at = time.monotonic() + _LINE_EVERY_S

    with bars:
        yield show


def _print(result: Json, arguments: list[str]) -> None:
    name, turns = result["version"], result["turns"]
    lines = [f"{file} cannot be read: {why}" for file, why in result["corrupt_shards"].items()]
    lines.append(
        f"Trained {name} on {turns['trained']} of {turns['stored']} turns, "
        f"in {result['steps']} steps of {result['method']}."
    )
    if turns["left_out"]:
        lines.append(f"Left out: {', '.join(f'{reason} {n}' for reason, n in turns['left_out'].items())}.")
    if not result["agreement"]["turns"]:
        lines.append("The base model wrote none of these turns, so nothing showed that it is the same model.")
    # Only what leads to the same data_dir and model: files, and those two settings.
    same = [a for a in arguments if "=" not in a or a.startswith(("data_dir=", "model."))]
    lines.append("It is a candidate, and serves nobody yet.")
    lines.append(f"  Evaluate it: {shlex.join(['openclaw-rl', 'eval', *same, f'eval.version={name}'])}")
    lines.append(f"  Promote it:  {shlex.join(['openclaw-rl', 'promote', name, *same])}")
    console.print("\n".join(lines), markup=False)
