"""Checks of this machine: hardware, software, the port and the disk."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata

import psutil
from packaging.requirements import Requirement

from openclaw.cli.checks import Finding
from openclaw.cli.endpoint import existing_store
from openclaw.config import Config
from openclaw.config.hardware import find_gpus
from openclaw.errors import UserError
from openclaw.runtime.environment import quiet_environment
from openclaw.runtime.stage_process import expand_home
from openclaw.runtime.stages import check_port
from openclaw.store.files import full_disk
from openclaw.store.shards import CORRUPT_ALERT

GB = 2**30
_SHOWN_PACKAGES = ("torch", "transformers", "peft", "verl", "prefect")


def hardware(config: Config) -> Iterator[Finding]:
    gpus = find_gpus()
    cards = ", ".join(f"{gpu.name} ({gpu.memory_gb:.0f} GB)" for gpu in gpus) or "no NVIDIA card"
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    yield Finding(
        "ok",
        f"{cores} cores, {psutil.virtual_memory().total / GB:.0f} GB of memory, {cards}. "
        f"The model runs on {config.model.device} in {config.model.dtype}.",
    )
    if config.model.device == "cuda" and config.ray.address is None:
        if not gpus:
            raise UserError("model.device is cuda, but nvidia-smi lists no card. Set model.device=cpu.")
        if _ask(sys.executable, "import torch; print(torch.cuda.is_available())") != "True":
            raise UserError("PyTorch cannot use the card. Install a CUDA build of it that suits the driver.")
    for name in ("engine", "judge", "teacher") + (() if config.ray.address else ("train",)):
        if (highest := max(getattr(config, name).gpus, default=-1)) >= len(gpus):
            yield Finding(
                "fail",
                f"{name}.gpus names card {highest}, but there are {len(gpus)}, counted from 0. Change it.",
            )


def packages(config: Config) -> Iterator[Finding]:
    try:
        declared = [Requirement(line) for line in metadata.requires("openclaw-rl") or ()]
    except metadata.PackageNotFoundError:
        raise UserError("openclaw-rl is not installed in this environment. Run `make install`.") from None
    extra = "qlora" if config.train.quantize == "nf4" else ""
    shown = [f"Python {platform.python_version()}"]
    for needed in declared:
        if needed.marker and not needed.marker.evaluate({"extra": extra}):
            continue
        version = _version(needed.name)
        if version is None or not needed.specifier.contains(version, prereleases=True):
            found = f"is at {version}" if version else "is missing"
            yield Finding(
                "fail", f"{needed.name} {found}. Run: pip install '{needed.name}{needed.specifier}'"
            )
        elif needed.name in _SHOWN_PACKAGES:
            shown.append(f"{needed.name} {version}")
    yield Finding("ok", ", ".join(shown) + ".")


def vllm(config: Config) -> Iterator[Finding]:
    python = expand_home(config.engine.python or sys.executable)
    install = "Run `pip install 'openclaw-rl[vllm]'`, or set engine.python to an interpreter that has vLLM."
    if config.engine.kind == "vllm":
        script = (
            "from importlib import metadata as m; print(m.version(m.packages_distributions()['vllm'][0]))"
        )
        if not (version := _ask(python, script)):
            raise UserError(f"{python} cannot be run, or has no vLLM. {install}")
        yield Finding("ok", f"vLLM {version}, in {python}.")
    elif config.engine.kind == "builtin" and config.model.device == "cuda":
        yield Finding("warn", f"The built-in engine will serve, which is slow on a card. {install}")
    else:
        yield Finding("ok", f"Not needed here: the engine is {config.engine.kind}.")


def port(config: Config) -> Iterator[Finding]:
    store = existing_store(config)
    if store and (gateway := store.runtime.find("gateway")):
        yield Finding("ok", f"This data_dir's gateway is running at {gateway.url}.")
    else:
        check_port(config.gateway)
        yield Finding("ok", f"{config.gateway.host}:{config.gateway.port} is free.")


def data_dir(config: Config) -> Iterator[Finding]:
    folder = config.data_dir
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UserError(f"{nearest} is not a folder that you can write in. Set another data_dir.")
    free_gb = shutil.disk_usage(nearest).free / GB
    space = f"{folder}{'' if nearest == folder else ' (to be created)'} has {free_gb:.1f} GB free."
    if full := full_disk(folder):
        yield Finding("fail", full)
    elif free_gb < 5:
        yield Finding("fail" if free_gb < 0.5 else "warn", f"{space} Make room: each version takes space.")
    else:
        yield Finding("ok", space)
    if store := existing_store(config):
        if folder.stat().st_mode & 0o077:
            yield Finding(
                "warn", f"Other users can enter it, and it holds conversations. Run: chmod 700 {folder}"
            )
        store.check_model(config.model.name)


def storage(config: Config) -> Iterator[Finding]:
    """Reads every byte of the ledger, the shards and the versions."""
    if (store := existing_store(config)) is None:
        return
    if not store.ledger.is_whole():
        raise UserError("The ledger is damaged. Put it back from a backup, or run `openclaw-rl recover`.")
    shards = store.shards.verify()
    store.shards.review_alert()
    versions = [version.name for version in store.versions.all() if version.kept]
    problems = [*map(store.versions.damage, versions), store.health.alerts().get(CORRUPT_ALERT)]
    yield from (Finding("fail", problem) for problem in problems if problem)
    if not any(problems):
        yield Finding(
            "ok", f"The ledger is whole, and so are {len(shards)} shards and {len(versions)} versions."
        )


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _ask(python: str, script: str) -> str:
    """What a script prints, or nothing if it fails."""
    script = f"import sys; sys.path[:] = filter(None, sys.path); {script}"  # -P, before 3.11 too
    try:
        return subprocess.run(
            [python, "-c", script], capture_output=True, text=True, timeout=120, env=quiet_environment()
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""
