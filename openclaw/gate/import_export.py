"""Export an adapter for use elsewhere, and import a version from another `data_dir`."""

import shutil
import time
from pathlib import Path

from openclaw.errors import UserError
from openclaw.gate.probe import ProbeScores
from openclaw.records import BASE
from openclaw.store import Store
from openclaw.store.version_files import ADAPTER_FILES, VERSION_NAME, damage, read_manifest


def export_adapter(store: Store, name: str, folder: Path) -> None:
    """Write the files that PEFT and vLLM load, without the optimizer's state."""
    if name == BASE:
        raise UserError("The base model has no adapter. Name a version that `openclaw-rl versions` lists.")
    source = store.versions.folder(store.versions.require(name).name)
    if taken := [file for file in ADAPTER_FILES if (folder / file).exists()]:
        raise UserError(f"{folder / taken[0]} exists already. Name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in ADAPTER_FILES:
            shutil.copyfile(source / file, folder / file)
    except OSError as error:
        raise UserError(f"Cannot write the adapter to {folder}: {error.strerror}.") from error


def adopt(store: Store, folder: Path) -> str:
    """Copy in a folder of another `data_dir`'s `versions/`, as a candidate. Returns its name."""
    if (manifest := read_manifest(folder)) is None or not VERSION_NAME.fullmatch(manifest.name):
        raise UserError(f"{folder} is not a version: copy a whole folder from <data_dir>/versions.")
    if problem := damage(folder):
        raise UserError(f"{folder} is damaged: {problem}. Copy it again.")

    name = manifest.name
    if store.versions.get(name) is None:
        ProbeScores.load(folder)  # must be readable: the gate compares it with the engine's scores
        if folder.resolve() != store.versions.folder(name).resolve():  # or the user has copied it in already
            store.versions.remove_files(name)
            with store.versions.write(name, manifest.parent) as draft:
                shutil.copytree(folder, draft, dirs_exist_ok=True)
        store.versions.add(manifest.as_candidate(time.time()))
    return name
