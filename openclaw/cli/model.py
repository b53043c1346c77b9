"""The commands for the model as a whole: `change-model`, which `up` also offers, and `export model`."""

import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from openclaw.cli.common import (
    Arguments,
    JsonFlag,
    PersonOption,
    existing_store,
    print_json,
    print_text,
    store_for,
    store_in,
)
from openclaw.cli.versions import warn_of_what_was_taken_back
from openclaw.errors import UserError
from openclaw.records import BASE
from openclaw.text.counting import counted

if TYPE_CHECKING:
    from openclaw.config import Config
    from openclaw.store import Store


class Dtype(StrEnum):
    AUTO = "auto"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"


def change_model(
    arguments: Arguments = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Move everybody's lessons to the model that model.name names, which learns them again."""
    from openclaw.config import load_config
    from openclaw.config.loading import read_config

    if read_config(arguments or []).model.name == "auto":
        raise UserError("Name the model: openclaw-rl change-model model.name=NAME")
    config = load_config(arguments or [])
    store, name = store_in(config.data_dir), config.model.name
    previous = store.models.current()
    if all(each.models.current() == name for each in store.all_stores()):
        print_text(f"{config.data_dir} is for {name} already.")
    elif not _change(store, name, ask=not yes and _has_terminal()):
        raise UserError("Nothing was changed.")
    else:
        print_text(f"Start `openclaw-rl up` with model.name={name} in its settings.")
    if as_json:
        print_json({"model": name, "previous": previous, "lessons": _lessons_in_force(store)})


def offer_change(config: "Config") -> None:
    """On a terminal, ask whether to move to the model of these settings. Elsewhere the start refuses it."""
    from openclaw.store.models import OtherModel

    if _has_terminal() and (store := existing_store(config)):
        try:
            store.check_model(config.model.name)
        except OtherModel:
            if not _change(store, config.model.name, ask=True):
                raise


def _change(store: "Store", name: str, *, ask: bool) -> bool:
    """False if the answer was no."""
    from openclaw.model.hub import model_folder
    from openclaw.runtime.stages import MODULES, wait_until_gone

    processes, previous = store.processes, store.models.current()
    with processes.hold("openclaw-rl"), processes.hold("supervisor"), processes.hold("replay"):
        wait_until_gone(store, MODULES)
        if not (model_folder(name, weights=False) / "config.json").is_file():
            raise UserError(f"{name} has no config.json, so it is no model. Nothing was changed.")
        if ask and not typer.confirm(_question(store, name), err=True):
            return False
        store.change_model(name)
    serving = store.versions.current()
    print_text(
        f"Moved {counted(_lessons_in_force(store), 'lesson')} to {name}. "
        + ("They are notes until it has learned them." if serving == BASE else f"{serving} serves again.")
    )
    warn_of_what_was_taken_back(store, serving, BASE)
    if previous not in (None, name):
        print_text(f"To go back, run `openclaw-rl change-model` with model.name={previous}.")
    return True


def _question(store: "Store", name: str) -> str:
    people = len(store.all_stores())
    whose = f" of {people} people" * (people > 1)
    return (
        f"{store.data_dir} is for {store.models.current() or 'no model yet'}. Its conversations and versions "
        "stay whole if you change that, and you can go back.\n"
        f"Move {counted(_lessons_in_force(store), 'lesson')}{whose} to {name}, to be learned again?"
    )


def _lessons_in_force(store: "Store") -> int:
    return sum(len(each.lessons.in_force()) for each in store.all_stores())


def _has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def export_model(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    arguments: Arguments = None,
    version: Annotated[str | None, typer.Option(help="Unset, the one that serves.")] = None,
    dtype: Annotated[
        Dtype, typer.Option(help="auto: the checkpoint's own, or float32 if that would lose the adapter.")
    ] = Dtype.AUTO,
    person: PersonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a version merged into the base: a whole model, for Transformers, vLLM, llama.cpp or Ollama."""
    from openclaw.config.loading import is_override, read_config
    from openclaw.observe import model_export

    if is_override(str(folder)) or folder.suffix in (".yaml", ".yml"):
        raise UserError("Name the folder first: `openclaw-rl export model FOLDER [CONFIG]... [KEY=VALUE]...`")
    config = read_config(arguments or [])
    store = store_for(config, person)
    name = store.versions.full_name(version) if version else store.versions.current()
    template = config.model.chat_template
    done = model_export.export_model(store, name, folder, template and template.expanduser(), dtype)

    what = f"{done.model}, with no adapter," if name == BASE else f"{name}, merged into {done.model},"
    print_text(f"Wrote {what} to {done.path} in {done.dtype}.")
    if name != BASE and done.checkpoint_dtype != "float32":
        verb = "keeps" if done.dtype == done.checkpoint_dtype else "would keep"
        print_text(
            f"The checkpoint's {done.checkpoint_dtype} {verb} {done.kept:.0%} of the version's change."
        )
    if done.dtype == "float32":
        print_text("Give vLLM `--dtype float32`, or it rounds the weights as it loads them.")
    prompt = done.path / model_export.SYSTEM_PROMPT if done.notes else None
    if prompt:
        print_text(
            f"Still in need of a note: {counted(len(done.notes), 'lesson')}. Use {prompt} as a system prompt."
        )
    for lesson in done.notes:
        print_text(f"  {lesson.id} {lesson.text!r}" + (f", when: {lesson.when!r}" if lesson.when else ""))
    for warning in done.warnings:
        print_text(f"Warning: {warning}", "yellow")
    if as_json:
        notes = [{"id": each.id, "text": each.text, "when": each.when} for each in done.notes]
        print_json(asdict(done) | {"notes": notes, "system_prompt": prompt})
