"""Run the benchmarks of speed and size, and print the tables of docs/benchmarks.md.

    python -m benchmarks [NAME]...

Leave the machine idle meanwhile. The exit status is 1 if a target is missed.
"""

import argparse
import sys

from benchmarks.figure import report
from benchmarks.processes import apart

NAMES = ("training", "gateway", "limits", "engine", "people", "growth", "waiting", "turnaround")
"""Modules with a `measure()` that yields figures."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}; by default all")
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"{unknown[0]} is not one of {', '.join(NAMES)}")
    return 1 if [name for name in names if not apart(report, name)] else 0


if __name__ == "__main__":
    sys.exit(main())
