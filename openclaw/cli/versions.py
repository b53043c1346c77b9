"""The commands for versions: list them, choose the one that serves, export one, and train one by `replay`.

They act on the store, so a running loop follows at once.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from openclaw.cli.common import (
    Arguments,
    JsonFlag,
    PersonOption,
    console,
    flow_settings,
    open_store,
    print_json,
    store_in,
    suggested,
)
from openclaw.cli.version_text import show_version, show_versions
from openclaw.errors import UserError
from openclaw.records import BASE, OWNER_NAME, Json
from openclaw.text.counting import counted

if TYPE_CHECKING:
    from openclaw.config import Config
    from openclaw.store import Store


_LINE_EVERY_S = 30.0
_NAME = re.compile(rf"{BASE}|v\d+(-[0-9a-f]*)?")


def versions(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME] [CONFIG]... [KEY=VALUE]...",
            help="The version to show in full (list them if left out), then the settings.",
            show_default=False,
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the newest to list.")] = 20,
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List the versions and what each learned. `versions v3` shows one, with the gate's findings."""
    from openclaw.observe.versions import version_document, versions_document

    named = arguments.pop(0) if arguments and arguments[0] != BASE and _NAME.fullmatch(arguments[0]) else None
    store = open_store(arguments, person)
    if named is None:
        document = versions_document(store, limit=limit)
    elif version := store.versions.get(store.versions.full_name(named)):
        document = version_document(store, version)
    else:
        raise UserError(f"There is no version {named!r}. `openclaw-rl versions` lists them.")
    if as_json:
        print_json(document)
    elif named:
        show_version(document)
    else:
        show_versions(document, store)


def promote(
    version: Annotated[str, typer.Argument(help="A name, or a version's folder from another machine.")],
    arguments: Arguments = None,
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve a version, and train on from it. A replay's candidate must first pass the gate."""
    from openclaw.gate.promote import adopt

    store = open_store(arguments, person)
    is_folder = not _NAME.fullmatch(version) and Path(version).is_dir()
    if is_folder:
        _refuse_anothers_folder(store, Path(version))
    name = adopt(store, Path(version)) if is_folder else store.versions.full_name(version)
    _serve(arguments, store, name, as_json)


def _refuse_anothers_folder(store: "Store", folder: Path) -> None:
    """One slip of `--person` would serve somebody's weights to another, out of reach of their removal."""
    home, root = folder.resolve().parent.parent, store.owner.data_dir.resolve()
    if home != store.data_dir.resolve() and (home == root or home.parent == root / "people"):
        raise UserError(f"{folder} is not a version of {store.person}. Say whose it is with --person.")


def rollback(arguments: Arguments = None, person: PersonOption = None, as_json: JsonFlag = False) -> None:
    """Undo the last change of version, or go back to one named first: `rollback v3`, `rollback base`."""
    named = arguments.pop(0) if arguments and _NAME.fullmatch(arguments[0]) else None
    store = open_store(arguments, person)
    name, before = named and store.versions.full_name(named), store.versions.current()
    if name and store.versions.needs_gate(name):
        _serve(arguments, store, name, as_json)
    else:
        _report_serving(store, store.versions.rollback(name), before, as_json)


def pause(arguments: Arguments = None, person: PersonOption = None, as_json: JsonFlag = False) -> None:
    """Stop learning. Chat goes on, and judged turns wait."""
    store = open_store(arguments, person)
    store.versions.set_paused(True)
    sentence = f"Learning is paused, restarts included. Judged turns wait for `{store.command('resume')}`."
    _report({"paused": True}, sentence, as_json)


def resume(arguments: Arguments = None, person: PersonOption = None, as_json: JsonFlag = False) -> None:
    """Go on learning after a pause."""
    open_store(arguments, person).versions.set_paused(False)
    _report({"paused": False}, "Learning is on.", as_json)


def export_adapter(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")],
    arguments: Arguments = None,
    version: Annotated[str | None, typer.Option(help="Unset, the one that serves.")] = None,
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a version as a PEFT adapter, which Transformers and vLLM load."""
    from openclaw.config.loading import is_override
    from openclaw.gate.promote import export_adapter as write_adapter

    if is_override(str(folder)):
        raise UserError("Name the folder first: `openclaw-rl export adapter FOLDER [KEY=VALUE]...`")
    store = open_store(arguments, person)
    name = store.versions.full_name(version) if version else store.versions.current()
    write_adapter(store, name, folder)
    _report({"version": name, "path": folder.absolute()}, f"Wrote {name} to {folder}.", as_json)


def _serve(arguments: list[str] | None, store: "Store", name: str, as_json: bool) -> None:
    from openclaw.config import load_config

    before = store.versions.current()
    if store.versions.needs_gate(name):
        _promote_through_gate(load_config(arguments or []), store, name)
    else:
        store.versions.promote(name)
    _report_serving(store, name, before, as_json)


def _report_serving(store: "Store", name: str, before: str, as_json: bool) -> None:
    warn_of_what_was_taken_back(store, name, before)
    _report({"version": name, "previous": before}, f"Now serving {name}. Training goes on from it.", as_json)


def warn_of_what_was_taken_back(store: "Store", name: str, before: str) -> None:
    """For a version that serves in place of `before`: say what it holds that was forgotten or dropped."""
    if store.versions.holds_forgotten(name) and not store.versions.holds_forgotten(before):
        console.print(f"{name} learned from a conversation that you have since forgotten.", style="yellow")
    if stale := store.lessons.stale_in(name):
        console.print(
            f"{name} holds {counted(len(stale), 'dropped lesson')}, until it is trained again.",
            style="yellow",
        )


def _promote_through_gate(config: "Config", store: "Store", name: str) -> None:
    """The gate needs an engine: the running loop's, or else one that is started for it."""
    import asyncio
    from contextlib import nullcontext

    from openclaw.cli.launch import stages
    from openclaw.gate.promote import promote
    from openclaw.model.codec import Codec
    from openclaw.runtime.stages import CHAT

    if store.processes.find("gateway") and (served := store.health.note("model")) != config.model.name:
        raise UserError(f"The loop serves {served}. Give this command the same settings as the loop.")
    with nullcontext() if store.processes.find("gateway") else stages(config, CHAT):
        console.print(f"The gate is examining {name}.")
        asyncio.run(promote(store, Codec.load(config.model), config, name))


def _report(document: Json, sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        console.print(sentence, markup=False)


def replay(arguments: Arguments = None, person: PersonOption = None, as_json: JsonFlag = False) -> None:
    """Train a candidate version on the lessons, or on stored turns. Run it again to go on after a stop."""
    arguments = flow_settings("replay", arguments, person)
    result = run_replay(arguments)
    if as_json:
        print_json(result)
    else:
        _show_replay(result, arguments)


def run_replay(arguments: list[str]) -> Json:
    """Run the flow `openclaw-replay`, with its progress in the terminal. The result has `version`."""
    from openclaw.cli.launch import finite_flow
    from openclaw.config import load_config

    config = load_config(arguments)
    if config.replay.person != OWNER_NAME:  # an unknown name, too, is refused before Prefect starts
        store_in(config.data_dir, config.replay.person)
    if (start := config.replay.start) != BASE:
        person = None if config.replay.person == OWNER_NAME else config.replay.person
        if (full := store_in(config.data_dir, person).versions.full_name(start)) != start:
            config = load_config(arguments := [*arguments, f"replay.start={full}"])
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
    """Yields a function that shows a replay's progress: as bars on a terminal, and otherwise as lines."""
    from rich.progress import MofNCompleteColumn, Progress, TaskID, TextColumn

    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[loss]}"))
    bars = Progress(*columns, console=console, speed_estimate_period=600, disable=not console.is_terminal)
    stages: dict[str, TaskID] = {}
    line_at = 0.0

    def show(progress: Json) -> None:
        nonlocal line_at
        if progress["stage"] == "selected":
            opening = "Going on with an interrupted replay of" if progress["resumed"] else "Selected"
            console.print(f"{opening} {counted(progress['turns'], 'turn')}.")
            return
        stage, done, total = progress["stage"].capitalize(), progress["done"], progress["total"]
        loss = "" if progress.get("loss") is None else f"loss {progress['loss']:.4f}"
        if stage not in stages:
            stages[stage], line_at = bars.add_task(stage, total=total, completed=done, loss=loss), 0.0
        bars.update(stages[stage], total=total, completed=done, loss=loss)
        if bars.disable and (time.monotonic() >= line_at or done == total):
            console.print(f"{stage}: {done} of {total} {progress['unit']}{loss and ', '}{loss}.")
            line_at = time.monotonic() + _LINE_EVERY_S

    with bars:
        yield show


def _show_replay(result: Json, arguments: list[str]) -> None:
    name, turns = result["version"], result["turns"]
    lines = [f"{file} cannot be read: {why}" for file, why in result["corrupt_shards"].items()]
    lessons = result.get("lessons")
    source = f"{turns['trained']} of {turns['stored']} turns"
    source = f"{counted(len(lessons['trained']), 'lesson')}, from {source}" if lessons else source
    lines.append(f"Trained {name} on {source}, in {counted(result['steps'], 'step')} of {result['method']}.")
    if lessons:
        short = " It fell short of what the gate asks. Raise replay.epochs, or drop it."
        lines += [
            f"  {each['id']} {each['text']!r}{short * each['fell_short']}" for each in lessons["trained"]
        ]
        lines += [
            f"  {each['id']} {each['text']!r} is left out: {each['why']}." for each in lessons["left_out"]
        ]
    if turns["left_out"]:
        lines.append(f"Left out: {', '.join(f'{reason} {n}' for reason, n in turns['left_out'].items())}.")
    if turns["trained"] and not result["agreement"]["turns"]:
        lines.append("The base model wrote none of these turns, so nothing showed that it is the same model.")
    # Only what leads to the same data_dir and model: files, and these settings.
    same = [a for a in arguments if "=" not in a or a.startswith(("data_dir=", "model.", "train.weights="))]
    lines.append("It is a candidate, and serves nobody yet.")
    lines.append(f"  Evaluate it: {suggested('eval', *same, f'eval.version={name}')}")
    lines.append(f"  Promote it:  {suggested('promote', name, *same)}")
    console.print("\n".join(lines), markup=False)
