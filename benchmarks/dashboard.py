"""Time the status and the dashboard on a small store and a large one: python -m benchmarks.dashboard

Each store is behind a real gateway. Its engine is the tests' scripted one, which these routes never call.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx

from benchmarks.stored_turns import fill
from openclaw.gateway.dashboard import PATHS
from tests.gateway.harness import gateway_config, running
from tests.support.models import tiny_model
from tests.support.scripted_engine import ScriptedEngine

TARGET_MS = 200
REQUESTS = {
    "status": ["/api/status"],
    "first page": [*(path for path in PATHS if path != "/ui/"), "/api/status", "/api/versions"],
    "conversations": ["/api/status", "/api/sessions"],
    "search, no match": ["/api/sessions?q=nowhere"],
}
HELD_TO_TARGET = ("status", "first page", "conversations")
COMMANDS = ("status", "sessions")


def fetch(http: httpx.Client, paths: list[str]) -> None:
    for path in paths:
        http.get(path).raise_for_status()


def command(name: str, data_dir: Path) -> None:
    subprocess.run(
        [sys.executable, "-m", "openclaw", name, f"data_dir={data_dir}"], capture_output=True, check=True
    )


def timed(work: Callable[[], None]) -> tuple[float, float]:
    """Milliseconds by the clock, and of CPU in client and server together, which other load changes less."""

    def now() -> tuple[float, float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime

    before = now()
    work()
    after = now()
    return 1000 * (after[0] - before[0]), 1000 * (after[1] - before[1])


def compare(name: str, small: Callable[[], None], large: Callable[[], None], repeats: int) -> float:
    """The two take turns, so that the machine's load falls on both. Returns the large one's median."""
    runs = [(*timed(small), *timed(large)) for _ in range(repeats)]
    few, few_cpu, many, many_cpu = map(statistics.median, zip(*runs, strict=True))
    figures = (few, many, many / few, few_cpu, many_cpu, many_cpu / few_cpu)
    print(f"{name:<22}", *(f"{figure:>11.1f}" for figure in figures), flush=True)
    return many


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--small", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    model = tiny_model()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        engine_url = stack.enter_context(ScriptedEngine(model).serving())
        folders = [Path(folder, "small"), Path(folder, "large")]
        for data_dir, turns in zip(folders, (options.small, options.turns), strict=True):
            fill(data_dir, turns)
        clients = [
            stack.enter_context(running(gateway_config(each, model, engine_url))).http for each in folders
        ]
        sizes = f"{options.small:,}", f"{options.turns:,}"
        heads = (*sizes, "ratio", *(f"CPU {size}" for size in sizes), "ratio")
        print(f"{'median ms, by turns':<22}", *(f"{head:>11}" for head in heads))
        medians = {
            name: compare(name, *(partial(fetch, http, paths) for http in clients), options.repeats)
            for name, paths in REQUESTS.items()
        }
        for name in COMMANDS:
            compare(f"openclaw-rl {name}", *(partial(command, name, each) for each in folders), repeats=3)
    if slow := [name for name in HELD_TO_TARGET if medians[name] >= TARGET_MS]:
        sys.exit(f"Over {TARGET_MS} ms: {', '.join(slow)}.")


if __name__ == "__main__":
    main()
