"""The three ways to the engine, each a process: direct, through our gateway, and through rLLM's."""

import json
import os
import sqlite3
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

from benchmarks.gateway.traffic import PROMPT_TOKENS, REPLY_TOKENS
from openclaw.config import Config
from openclaw.engine.http_server import LOOPBACK
from openclaw.records import Draft
from openclaw.runtime.stage_process import encode_config
from openclaw.store import Store
from tests.support.engines import cached_python
from tests.support.loop import free_port
from tests.support.models import GRANITE
from tests.support.waiting import eventually

RIVAL = "rllm-model-gateway==0.1.0"


@dataclass(eq=False)
class Contender:
    url: str
    process: psutil.Process
    route: str = "/v1/chat/completions"
    """It may have a place for the session's id, which is in a header too."""
    served: list[str] = field(default_factory=list)
    """The session of each request that it has answered."""

    def cpu_s(self) -> float:
        return sum(self.process.cpu_times()[:2])


@contextmanager
def engine() -> Iterator[Contender]:
    port = free_port()
    with _server([sys.executable, "-m", "benchmarks.gateway.engine", str(port)], port, "/health") as server:
        yield server


@contextmanager
def ours(engine_url: str, data_dir: Path, lessons: Sequence[Draft] = ()) -> Iterator[Contender]:
    """The stage as the supervisor starts it. On the way out, every turn must be stored whole and linked.

    If there are `lessons`, some with a scope must have been shown.
    """
    port, store = free_port(), Store(data_dir)
    taught = [store.lessons.add(lesson) for lesson in lessons]
    settings = {
        "data_dir": data_dir,
        "model": {"name": GRANITE},
        "engine": {"url": engine_url},
        "gateway": {"port": port},
        "train": {"max_tokens": 2 * PROMPT_TOKENS},
    }
    config = encode_config(Config.model_validate(settings))
    with _server([sys.executable, "-P", "-m", "openclaw.gateway"], port, "/healthz", config) as gateway:
        yield gateway
    sessions = set(gateway.served)
    turns = (
        stored.turn
        for session in sessions
        for stored in store.reader.turns(store.reader.outline(session).turn_ids)
    )
    _check([(len(t.prompt_ids), len(t.response_ids), len(t.response_logprobs)) for t in turns], gateway)
    assert store.turns.counts().waiting_for_verdict == len(gateway.served) - len(sessions), (
        "feedback was lost"
    )
    assert "notes" not in store.health.alerts(), "lessons could not be matched"
    assert not taught or store.shown.turns_of([each.id for each in taught if each.when]), "no scope was met"


@contextmanager
def rival(engine_url: str, database: Path) -> Iterator[Contender]:
    """With its defaults, less the log line for each request. On the way out, every turn must be stored."""
    port = free_port()
    command = [str(_rival_python()), "-m", "rllm_model_gateway", "--host", LOOPBACK, "--port", str(port)]
    command += ["--worker", engine_url, "--store", "sqlite", "--db-path", str(database)]
    with _server([*command, "--log-level", "warning"], port, "/health") as gateway:
        gateway.route = "/sessions/{}/v1/chat/completions"
        yield gateway
    with closing(sqlite3.connect(database)) as connection:
        traces = (json.loads(data) for (data,) in connection.execute("SELECT data FROM traces"))
        columns = "prompt_token_ids", "completion_token_ids", "logprobs"
        _check([tuple(len(trace[column]) for column in columns) for trace in traces], gateway)


def _check(stored: list[tuple[int, ...]], gateway: Contender) -> None:
    """`stored` has each turn's number of prompt ids, reply ids and log-probabilities."""
    assert len(stored) == len(gateway.served), f"{len(stored)} of {len(gateway.served)} turns were stored"
    assert {lengths[1:] for lengths in stored} == {(REPLY_TOKENS, REPLY_TOKENS)}
    prompt = statistics.mean(lengths[0] for lengths in stored)
    assert abs(prompt / PROMPT_TOKENS - 1) < 0.03, f"the average prompt had {prompt:.0f} tokens"


def _rival_python() -> Path:
    """With uvicorn's fastest loop and parser."""
    return cached_python(RIVAL, ["install", RIVAL, "uvicorn[standard]"])


@contextmanager
def _server(command: list[str], port: int, health: str, stdin: bytes = b"") -> Iterator[Contender]:
    url = f"http://{LOOPBACK}:{port}"

    def is_ready() -> bool:
        assert process.poll() is None, f"{' '.join(command)} has ended"
        try:
            return http.get(url + health).is_success
        except httpx.TransportError:
            return False

    environment = os.environ | {"no_proxy": LOOPBACK}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        try:
            process.stdin.write(stdin)
            process.stdin.flush()
            with httpx.Client(trust_env=False) as http:
                eventually(is_ready, timeout_s=300)
            yield Contender(url, psutil.Process(process.pid))
        finally:
            process.terminate()
            process.wait()
