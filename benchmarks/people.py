"""100 people, each with an adapter, beside one person at the same load: gateway and engine, on a tiny model.

The requests go round the people, so under the default bound every one has its adapter loaded for it.
"""

import asyncio
import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

from benchmarks.figure import Figure
from openclaw.config import Config
from openclaw.config.serving import EngineConfig, GatewayConfig
from openclaw.engine.client import EngineClient
from openclaw.engine.protocol import read_adapters
from openclaw.records import BASE, Version
from openclaw.runtime.stage_process import encode_config
from openclaw.store import Store
from openclaw.store.people import People
from tests.engine.reference import save_adapter
from tests.support.engines import announced, engine_config, engine_stage
from tests.support.loop import free_port
from tests.support.models import tiny_model

PEOPLE = 100
STREAMS = 16
REQUESTS = 100
"""In a round."""
REPLY = 32
ROUNDS = 9
OWNERS_KEY = "benchmark"


@dataclass
class Site:
    """An engine and a gateway, and the key and the version of each of their people."""

    owner: Store
    versions: dict[str, str]
    engine: psutil.Process
    gateway: psutil.Process
    most_loaded: int = 0

    def cpu_s(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in (self.engine, self.gateway))


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        adapter = save_adapter(tiny_model(), Path(folder) / "adapter", seed=1)
        with (
            _site(Path(folder) / "many", PEOPLE, adapter) as many,
            _site(Path(folder) / "one", 1, adapter) as one,
        ):
            for site in (many, one):
                asyncio.run(_round(site, 0, reply_tokens=2))  # it opens every store
            rounds = [
                [asyncio.run(_round(site, n + 1, REPLY)) for site in (many, one)] for n in range(ROUNDS)
            ]
            rates, cpu_rates = (
                [statistics.median(each[site][figure] for each in rounds) for site in (0, 1)]
                for figure in (0, 1)
            )
            yield Figure(
                f"{PEOPLE} people at {STREAMS} streams, against one", *rates, "tokens/s", at_least=0.8
            )
            yield Figure("The same, for each second of CPU time", *cpu_rates, "tokens/s")
            bound = EngineConfig().max_adapters
            yield Figure(
                "Most adapters loaded, against the bound", many.most_loaded, bound, "adapters", at_most=1
            )
            for stage in ("engine", "gateway"):
                sizes = (getattr(site, stage).memory_info().rss / 2**20 for site in (many, one))
                yield Figure(f"Memory of the {stage}", *sizes, "MiB")


@contextmanager
def _site(data_dir: Path, count: int, adapter: Path) -> Iterator[Site]:
    people = People(Store(data_dir, durable=False))
    versions = {OWNERS_KEY: _publish(people.owner, adapter)}
    for number in range(1, count):
        person, key = people.add(f"person-{number}")
        versions[key] = _publish(people.store(person), adapter)
    gateway_settings = GatewayConfig.model_validate({"port": free_port(), "api_key": OWNERS_KEY})
    config = engine_config(data_dir, tiny_model(), kind="builtin").model_copy(
        update={"gateway": gateway_settings}
    )
    with engine_stage(config) as engine, _gateway_stage(config) as gateway:
        announced(config, engine)
        announced(config, gateway, "gateway")
        yield Site(people.owner, versions, psutil.Process(engine.pid), psutil.Process(gateway.pid))
    captured = sum(people.store(person).turns.counts().captured for person in people.all())
    assert captured == (ROUNDS + 1) * REQUESTS, "turns were lost"


@contextmanager
def _gateway_stage(config: Config) -> Iterator[subprocess.Popen]:
    with subprocess.Popen([sys.executable, "-P", "-m", "openclaw.gateway"], stdin=subprocess.PIPE) as process:
        process.stdin.write(encode_config(config))
        process.stdin.flush()
        yield process


def _publish(store: Store, adapter: Path) -> str:
    with store.versions.write_candidate(BASE) as (name, folder):
        shutil.copytree(adapter, folder, dirs_exist_ok=True)
    store.versions.publish(Version(name, BASE, 1, time.time(), "rl", 0, {}), [])
    return name


async def _round(site: Site, number: int, reply_tokens: int) -> tuple[float, float]:
    """Tokens a second, and for each second of CPU time."""
    url = f"{site.owner.processes.find('gateway').url}/v1/chat/completions"
    requests = zip(range(number * REQUESTS, (number + 1) * REQUESTS), itertools.cycle(site.versions))

    async def stream(http: aiohttp.ClientSession) -> int:
        tokens = 0
        for seed, key in requests:
            message = {"role": "user", "content": f"{seed}: tell me what this number is known for."}
            body = {"messages": [message], "max_tokens": reply_tokens, "seed": seed}
            async with http.post(url, json=body, headers={"x-api-key": key}, raise_for_status=True) as answer:
                assert answer.headers["x-openclaw-version"] == site.versions[key]
                tokens += (await answer.json())["usage"]["completion_tokens"]
        return tokens

    async with aiohttp.ClientSession() as http:
        watching = asyncio.create_task(_watch_adapters(site))
        cpu_s, started = site.cpu_s(), time.perf_counter()
        tokens = sum(await asyncio.gather(*(stream(http) for _ in range(STREAMS))))
        rates = tokens / (time.perf_counter() - started), tokens / (site.cpu_s() - cpu_s)
        watching.cancel()
        await asyncio.wait([watching])
    return rates


async def _watch_adapters(site: Site) -> None:
    async with EngineClient(site.owner.processes.find("engine")) as engine:
        while True:
            site.most_loaded = max(site.most_loaded, len(read_adapters(await engine.get("/v1/models"))))
            await asyncio.sleep(0.1)
