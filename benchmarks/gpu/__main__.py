"""What only a GPU can show, in a few minutes and with no download. It prints a table to paste into a report.

The model has random weights, in the shape that `auto` chooses for the card. A part whose library is missing
is skipped, and one that fails does not stop the others. Leave the card idle meanwhile.
"""

import argparse
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from benchmarks.figure import HEADING
from benchmarks.gpu import parts
from benchmarks.gpu.model import write_random_model
from benchmarks.processes import apart
from openclaw.config import Config, load_config
from openclaw.config.hardware import MODELS, shortfall
from openclaw.config.machine import Machine
from openclaw.config.memory import Shape
from openclaw.engine.vllm_install import find_build
from openclaw.errors import UserError
from openclaw.runtime.environment import quiet_environment
from tests.support.models import CACHE


def describe(config: Config, machine: Machine) -> str:
    cards = ", ".join(f"{each.name} ({each.memory_gb:.0f} GB, driver {each.driver})" for each in machine.gpus)
    engine = f"vLLM {find_build(config).version}" if config.engine.kind == "vllm" else "the built-in engine"
    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "transformers", "peft"))
    return (
        f"{cards or 'No GPU'}; {libraries}, {engine}. The shape of {config.model.name} in "
        f"{config.model.dtype}, train.quantize={config.train.quantize}, "
        f"train.max_tokens={config.train.max_tokens}, model.max_context={config.model.max_context}."
    )


def rows(config: Config, shape: Shape, folder: Path, run=apart) -> Iterator[tuple[str, bool]]:
    """Each row of the table, and whether all is well with it. `run` gives each part the card to itself."""
    run(write_random_model, shape, folder / "model", config.model.device)
    model = config.model.model_copy(update={"name": str(folder / "model")})
    config = config.model_copy(update={"model": model, "data_dir": folder / "data"})
    for name, part, library in parts.PARTS:
        if library and not importlib.util.find_spec(library):
            yield f"| {name} | | | | skipped: no {library} |", True
            continue
        try:
            yield from ((figure.row, figure.met) for figure in run(part, config, folder))
        except Exception as error:  # noqa: BLE001  (it is what the report is for)
            why = " ".join(f"{type(error).__name__}: {error}".replace("|", "/").split())
            yield f"| {name} | | | | **failed**: {why[-300:]} |", False


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="as for `openclaw-rl up`")
    config, machine = load_config(settings := parser.parse_args().settings), Machine.find()
    if config.model.device != "cuda" and "model.device=cpu" not in settings:
        why = shortfall(config, machine) or machine.why_no_cuda()
        raise UserError(f"{why} To try this command on the CPU, add model.device=cpu.")
    if config.model.name not in MODELS:
        raise UserError(
            f"It knows the shapes of {', '.join(MODELS)}. Set model.name to one, or leave it out."
        )
    os.environ.update(quiet_environment() | {"TORCH_DISABLE_NATIVE_JIT": "1"})  # as a stage has it
    print(f"{describe(config, machine)}\n\n{HEADING}", flush=True)
    is_well = True
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:  # /tmp may be in memory
        for row, is_good in rows(config, MODELS[config.model.name].shape, Path(folder)):
            print(row, flush=True)
            is_well &= is_good
    return int(not is_well)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(str(error))
