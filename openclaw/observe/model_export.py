"""Export a version as a whole model, with a system prompt for the lessons that its weights lack."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from openclaw.errors import UserError
from openclaw.model.codec.codec import ModelFiles
from openclaw.model.hub import model_folder
from openclaw.records import BASE, Lesson, LessonKind, Standing
from openclaw.store import Store
from openclaw.store.files import commit_path

SYSTEM_PROMPT = "system_prompt.txt"
ENOUGH_KEPT = 0.9
"""The share of an adapter that must survive rounding.

That is cautious, since more of the effect survives than of the change. In `benchmarks.export_rounding`, on
SmolLM2-135M-Instruct with two held-back prompts and one seed, bfloat16 kept 1%, 9%, 26% and 51% of the change
after 1, 3, 4 and 6 updates, and 4%, 28%, 52% and 87% of the nats that it added to a taught reply.
"""


@dataclass(frozen=True)
class Exported:
    """What was written."""

    version: str
    model: str
    path: Path
    dtype: str
    checkpoint_dtype: str
    kept: float
    """The share of the version's change that the checkpoint's own type keeps."""
    notes: list[Lesson]
    """In force, and not obeyed by the weights alone."""
    warnings: list[str]


def export_model(store: Store, name: str, folder: Path, chat_template: Path | None, dtype: str) -> Exported:
    """Write the folder whole or not at all. `dtype` is the name of one, or `auto`."""
    _require_unused(folder := folder.expanduser().resolve())
    trained = None if name == BASE else store.versions.folder(store.versions.require(name).name)
    if (model := store.models.current()) is None:
        raise UserError("No model has run on this data_dir yet. `openclaw-rl export lessons` writes lessons.")
    ModelFiles.read(model, chat_template)  # a model without a chat template is of no use

    import torch  # after the checks, which are quick

    from openclaw.model.merging import Merge, dtype_name

    merge = Merge(model_folder(model, weights=True), trained)
    own, notes, warnings = merge.own_dtype, store.lessons.notes(name), _warnings(store, name)
    kept = merge.kept_by(own)
    safe = own if kept >= ENOUGH_KEPT else torch.float32
    chosen = safe if dtype == "auto" else getattr(torch, dtype)
    if chosen not in (safe, torch.float32) and (left := merge.kept_by(chosen)) < ENOUGH_KEPT:
        warnings.append(f"Rounding to {dtype} left only {left:.0%} of the version's change.")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        if (size := merge.size(chosen)) > (free := shutil.disk_usage(folder.parent).free):
            raise UserError(
                f"The model takes {size / 1e9:.1f} GB, and that disk has {free / 1e9:.1f} GB free."
            )
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as aside:
            (draft := Path(aside, "model")).mkdir(mode=0o700)
            merge.write(draft, chosen, chat_template)
            if notes:
                (draft / SYSTEM_PROMPT).write_text(system_prompt(notes), "utf-8")
            commit_path(draft, folder)  # a rename, which fails if the folder has got a file meanwhile
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror or error}.") from error
    return Exported(name, model, folder, dtype_name(chosen), dtype_name(own), kept, notes, warnings)


def system_prompt(notes: Sequence[Lesson]) -> str:
    """The lessons with their conditions, since no gateway will choose those that fit a request."""
    sections = {
        "Follow these instructions from the user:": LessonKind.WISH,
        "The user has told you the following. Use it where it is relevant:": LessonKind.FACT,
    }
    parts = [
        "".join([f"{heading}\n", *lines])
        for heading, kind in sections.items()
        if (lines := [_line(each) for each in notes if each.kind is kind])
    ]
    return "\n".join(parts)


def _line(lesson: Lesson) -> str:
    condition = f" (Applies only to this case: {lesson.when})" if lesson.when else ""
    return "- " + f"{lesson.text}{condition}".replace("\n", "\n  ") + "\n"


def _require_unused(folder: Path) -> None:
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UserError(f"{folder} exists, and is not an empty folder. Name another.")
    except OSError as error:
        raise UserError(f"Cannot use {folder}: {error.strerror}.") from error
    if folder == Path.cwd() or os.path.ismount(folder):  # neither can be replaced by a rename
        raise UserError(f"Name a new folder inside {folder}.")


def _warnings(store: Store, name: str) -> list[str]:
    """What the weights hold that the person may not want to give away."""
    held = _held_beneath(store, name)
    warnings = []
    for lesson_id in sorted(held - store.lessons.in_force_among(held)):
        lesson = store.lessons.get(lesson_id)
        what = f"which is {lesson.state}: {lesson.text!r}" if lesson else "which has been forgotten."
        warnings.append(f"{name} still holds lesson {lesson_id}, {what}")
    if noted := store.lessons.in_force_among(store.lessons.held_with_note(name)):
        warnings.append(f"{name} was trained on the words of these notes too: {', '.join(sorted(noted))}.")
    if store.versions.holds_forgotten(name):
        warnings.append(f"{name} learned from a conversation that has since been forgotten.")
    if (version := store.versions.get(name)) and version.standing != Standing.ACCEPTED:
        warnings.append(f"The gate has not accepted {name}: {version.objection or 'it is unchecked'}.")
    return warnings


def _held_beneath(store: Store, name: str) -> set[str]:
    """The lessons of a version, and of those that another method then trained into its root."""
    held: set[str] = set()
    while version := store.versions.get(name):
        held |= store.lessons.held_by(name)
        name = root if (root := store.lessons.root_of(name)) != name else version.parent
    return held
