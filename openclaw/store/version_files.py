"""A version's folder: its manifest, and whether its files are still what was written."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from safetensors import SafetensorError, safe_open

from openclaw.errors import UserError
from openclaw.records import Standing, Version, WeightsKind
from openclaw.store import serial

FORMAT_VERSION = 1
VERSION_NAME = re.compile(r"v\d+-[0-9a-f]+")
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
"""What PEFT and vLLM load."""

OPTIMIZER_FILES = {"lora": "optimizer.safetensors", "full": "optimizer.moments"}
"""Both are safetensors. An engine would take a further file of that name in a checkpoint for weights."""

_MANIFEST = "version.json"


@dataclass(frozen=True)
class Manifest:
    name: str
    parent: str
    model: str | None
    checksums: dict[str, str] | None
    """The SHA-256 of each other file. The first release wrote none."""
    depth: int | None = None
    """Nor did it write this, but its numbers were depths. No number is lower than its version's depth."""

    def as_candidate(self, created_at: float) -> Version:
        """The record of a version that this ledger did not see being trained."""
        depth = self.depth or int(self.name.removeprefix("v").partition("-")[0])
        return Version(
            self.name, self.parent, depth, created_at, "unknown", 0, {}, Standing.CANDIDATE, origin="replay"
        )


def kind_of(folder: Path) -> WeightsKind:
    return "full" if (folder / "config.json").exists() else "lora"


def write_manifest(folder: Path, name: str, parent: str, model: str | None, depth: int | None = None) -> None:
    """A folder that was copied from another store keeps its depth."""
    if copied := read_manifest(folder):
        depth = depth or copied.depth
    checksums = {
        path.name: _checksum(path)
        for path in sorted(folder.iterdir())
        if path.is_file() and path.name != _MANIFEST
    }
    fields = {"format_version": FORMAT_VERSION, "name": name, "parent": parent, "model": model}
    (folder / _MANIFEST).write_bytes(serial.dumps(fields | {"depth": depth, "checksums": checksums}))


def read_manifest(folder: Path) -> Manifest | None:
    """None if it is missing or is no manifest."""
    try:
        fields = json.loads((folder / _MANIFEST).read_bytes())
        if (found := int(fields["format_version"])) > FORMAT_VERSION:
            raise UserError(f"{folder} has format {found}, from a newer release. Upgrade openclaw-rl.")
        checksums = dict(fields["checksums"]) if "checksums" in fields else None
        depth = int(fields.get("depth") or 0) or None
        return Manifest(str(fields["name"]), str(fields["parent"]), fields.get("model"), checksums, depth)
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        return None


def damage(folder: Path) -> str | None:
    """What is wrong with the folder, if anything. A file is read again only once it has changed."""
    if not folder.is_dir():
        return "its folder is missing"
    if (manifest := read_manifest(folder)) is None:
        return f"{_MANIFEST} cannot be read"
    expected: dict[str, str | None] = {**(manifest.checksums or {})}
    if manifest.checksums is None:
        expected = dict.fromkeys([*ADAPTER_FILES, "optimizer.safetensors", "probe.json"])
    for name, checksum in expected.items():
        if not (path := folder / name).is_file():
            return f"{name} is missing"
        state = path.stat()
        if not _is_whole(path, checksum, (state.st_ino, state.st_size, state.st_ctime_ns)):
            return f"{name} is cut short or has changed"
    return None


@lru_cache(maxsize=256)
def _is_whole(path: Path, checksum: str | None, _identity: tuple[int, ...]) -> bool:
    if checksum:
        return _checksum(path) == checksum
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        else:
            safe_open(path, "numpy")  # it compares the header with the file's length
    except (ValueError, SafetensorError):
        return False
    return True


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
