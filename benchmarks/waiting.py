"""How long a person waits for the `openclaw-rl` command, against a Python that only imports its libraries."""

import os
import statistics
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.figure import Figure
from benchmarks.growth.stores import fill
from openclaw.model.hub import model_folder
from tests.support.loop import free_port
from tests.support.models import GRANITE
from tests.support.scripted_engine import ScriptedEngine

COMMAND = Path(sysconfig.get_path("scripts"), "openclaw-rl")
TURNS = 10_000
LOOK_S, LOOK_ROUNDS = 0.5, 15
READY_S, READY_ROUNDS = 5, 5
PATIENCE_S = 120


def measure() -> Iterator[Figure]:
    with (
        TemporaryDirectory() as folder,
        ScriptedEngine(model_folder(GRANITE, weights=False)).serving() as url,
    ):
        home = Path(folder)
        fill(home / "openclaw-data", TURNS)
        typer = "Typer", "typer.rich_utils"
        pydantic = "Typer and Pydantic", "typer, pydantic.main"  # Typer checks arguments with it
        omegaconf = "Typer, Pydantic and OmegaConf", "typer, pydantic.main, omegaconf"
        for line, libraries in {
            "--help": typer,
            "status": pydantic,
            "status --json": pydantic,
            "status combine": omegaconf,
        }.items():
            run = partial(_seconds_to_run, [COMMAND, *line.split()], home)
            yield _figure(f"`openclaw-rl {line}`", run, *libraries, LOOK_ROUNDS, LOOK_S)
        yield _figure(
            "`openclaw-rl capture` until ready",
            partial(_seconds_until_ready, home, url),
            "the gateway's libraries",
            "aiohttp, fastapi, jinja2, tokenizers, uvicorn",
            READY_ROUNDS,
            READY_S,
        )


def _figure(
    name: str, ours: Callable[[], float], libraries: str, modules: str, rounds: int, limit: float
) -> Figure:
    """The two take turns. A first round, which is not counted, warms the caches."""
    bare = [sys.executable, "-c", f"import {modules}"]
    _, *timings = [(ours(), _seconds_to_run(bare)) for _ in range(1 + rounds)]
    seconds, baseline = map(statistics.median, zip(*timings, strict=True))
    return Figure(f"{name}, against importing only {libraries}", seconds, baseline, "s", limit=limit)


def _seconds_to_run(command: list[str | Path], cwd: Path | None = None) -> float:
    started = time.perf_counter()
    subprocess.run(command, cwd=cwd, env=_environment(), stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def _seconds_until_ready(cwd: Path, engine_url: str) -> float:
    port = free_port()
    command = [
        COMMAND,
        "capture",
        f"model.name={GRANITE}",
        f"engine.url={engine_url}",
        f"gateway.port={port}",
    ]
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=cwd, env=_environment(), stdout=subprocess.DEVNULL) as capture:
            try:
                while capture.poll() is None and time.perf_counter() < started + PATIENCE_S:
                    with suppress(httpx.TransportError):
                        if http.get("/healthz").is_success:
                            return time.perf_counter() - started
                    time.sleep(0.02)
            finally:
                capture.terminate()
    raise RuntimeError("`openclaw-rl capture` did not get ready.")


def _environment() -> dict[str, str]:
    """Bytecode is cached, as it is in an installation."""
    return os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
