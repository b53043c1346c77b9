"""Run the benchmarks of speed and size, and print the tables of docs/benchmarks.md.

    python -m benchmarks [NAME]...

Leave the machine idle meanwhile. The exit status is 1 if a target is missed.
"""

import argparse
import importlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.figure import HEADER

NAMES = ("training", "gateway", "engine", "growth", "waiting", "lesson")
"""Modules with a `measure()` that yields figures."""


def report(name: str) -> bool:
    print(f"\n## {name}\n\n{HEADER}", flush=True)
    met = True
    for figure in importlib.import_module(f"benchmarks.{name}").measure():
        print(figure.row, flush=True)
        met &= figure.met
    return met


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}; by default all")
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"{unknown[0]} is not one of {', '.join(NAMES)}")
    # Each has a process of its own, so that none inherits another's memory, threads or warm caches.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as apart:
        return 0 if all(list(apart.map(report, names))) else 1


if __name__ == "__main__":
    sys.exit(main())
