import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import chaos
from benchmarks.chaos.run import Chaos

parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=chaos.__doc__.splitlines()[0])
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--short", action="store_true", help="the 11 kills that CI makes")
parser.add_argument("--folder", type=Path, help="a new folder in which to keep the data and the logs")
options = parser.parse_args()
if options.folder and options.folder.exists():
    parser.error(f"{options.folder} exists already")

started = time.monotonic()
with tempfile.TemporaryDirectory() as scratch:
    report = Chaos((options.folder or Path(scratch)).absolute(), options.seed, short=options.short).run()
print(json.dumps({"seed": options.seed, "seconds": round(time.monotonic() - started)} | report, indent=2))
sys.exit(1 if report["problems"] else 0)
