"""Do the runs that `results.jsonl` lacks, then print the tables and draw the plot.

    python -m benchmarks.learning [--only TEXT]

A run takes one core, so start the command once for each. To start afresh, delete that file and
`.cache/learning`.
"""

import argparse
import hashlib
import os
import sys
from contextlib import suppress

from filelock import FileLock, Timeout

from benchmarks.learning import plan, report, results
from benchmarks.learning.runs import FOLDER, carry_out
from openclaw.errors import UserError


def do_next(options: argparse.Namespace, failed: set[str]) -> bool:
    """False if every run that can be named is finished, has failed, or is in another worker's hands."""
    for run in plan.runs(results.load()):
        lock = FileLock(FOLDER / "locks" / hashlib.sha256(run.name.encode()).hexdigest(), blocking=False)
        with suppress(Timeout), lock:
            if options.only in run.name and run.name not in {*results.load(), *failed}:
                print(f"\n{run.name}", flush=True)
                try:
                    results.add(run.name, carry_out(run))
                except UserError as error:
                    print(f"It failed: {error}", flush=True)
                    failed.add(run.name)
                return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.learning", description=__doc__.splitlines()[0]
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="only the runs with this in their name")
    options = parser.parse_args()
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    failed: set[str] = set()
    while do_next(options, failed):
        pass
    print(f"\n{report.tables(results.load())}")
    report.draw(results.load())
    if failed:
        sys.exit("These runs failed:\n" + "\n".join(sorted(failed)))


if __name__ == "__main__":
    main()
