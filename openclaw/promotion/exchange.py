"""Versions that leave this `data_dir`, and those that come from another."""

import json
import re
import shutil
import time
from pathlib import Path

from openclaw.errors import UserError
from openclaw.promotion.probe import ProbeScores
from openclaw.records import BASE, Standing, Version
from openclaw.store import Store
from openclaw.store.versions import FORMAT_VERSION

_PEFT_FILES = ("adapter_config.json", "adapter_model.safetensors")


def export_adapter(store: Store, name: str, folder: Path) -> None:
    """Write the files that PEFT and vLLM load, without the optimizer's state."""
    if name == BASE:
        raise UserError("The base model has no adapter. Name a version that `openclaw-rl versions` lists.")
    source = store.versions.folder(store.versions.require(name).name)
    if taken := [file for file in _PEFT_FILES if (folder / file).exists()]:
        raise UserError(f"{folder / taken[0]} exists already. Name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in _PEFT_FILES:
            shutil.copyfile(source / file, folder / file)
    except OSError as error:
        raise UserError(f"Cannot write the adapter to {folder}: {error.strerror}.") from error


def adopt(store: Store, folder: Path) -> str:
    """Copy in a folder of another `data_dir`'s `versions/`, as a candidate. Returns its name."""
    try:
        manifest = json.loads((folder / "version.json").read_text())
        name, parent, found = manifest["name"], manifest["parent"], int(manifest["format_version"])
        (depth,) = re.findall(r"\Av(\d+)-[0-9a-f]+\Z", name)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(
            f"{folder} is not a version: copy a whole folder from <data_dir>/versions."
        ) from error
    if found > FORMAT_VERSION:
        raise UserError(f"{folder} has format {found}, from a newer release. Upgrade openclaw-rl.")
    if store.versions.get(name) is None:
        ProbeScores.load(folder)  # which also tells whether it is this model's, once the gate compares it
        if folder.resolve() != store.versions.folder(name).resolve():  # or the user has copied it in already
            store.versions.remove_files(name)
            with store.versions.write(name, parent) as draft:
                shutil.copytree(folder, draft, dirs_exist_ok=True)
        store.versions.add(
            Version(
                name, parent, int(depth), time.time(), "unknown", 0, {}, Standing.CANDIDATE, origin="replay"
            )
        )
    return str(name)
