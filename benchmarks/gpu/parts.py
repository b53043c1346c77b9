"""The parts of the GPU's benchmark. The first two leave an adapter in the folder, for the last to serve."""

import asyncio
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks.figure import Figure
from benchmarks.processes import peak_bytes
from openclaw.config import Config
from openclaw.config.machine import GB
from openclaw.config.memory import Estimate, Shape
from openclaw.engine.client import EngineClient
from openclaw.engine.plan import visible_gpus
from openclaw.engine.probe import PLAIN_EFFECT, Probe, ProbeScores, gap, max_gap
from openclaw.model.hub import model_shape
from openclaw.records import Sample, Sampling
from tests.support.engines import announced, engine_stage

PROBE = Probe(list(range(100, 164)), list(range(200, 232)))
QUANTIZE = "none", "nf4"
MOST_UPDATES = 20
SWAPS = 5
REPLY = 256


def train_adapter(quantize: str, config: Config, folder: Path) -> list[Figure]:
    """Train until the probe's scores have plainly moved."""
    from openclaw.training.step import open_backend, optimize

    config = _training(config, "rl", quantize=quantize, lr=1e-4)
    backend, ids = open_backend(config), (PROBE.prompt_ids, PROBE.reply_ids)
    scores = base = backend.score(*ids)
    for _ in range(MOST_UPDATES):
        optimize(backend, [Sample("turn", *ids, scores, 1.0)], 1)
        if gap(scores := backend.score(*ids), base) >= PLAIN_EFFECT:
            break
    (adapter := folder / quantize).mkdir()
    backend.state().save(adapter)
    ProbeScores(scores, base, max_gap(config), *ids).save(adapter)
    return []


def memory(config: Config, _: Path) -> list[Figure]:
    """Two turns of the longest length, with a teacher, which share all but the end of their prompts."""
    from openclaw.training.step import open_backend, optimize

    config, used_before = _training(config, "combine"), _used_gb(config)
    reply = [7] * min(REPLY, config.train.max_tokens // 4)
    prefix = [at % 100 for at in range(config.train.max_tokens - len(reply) - 2)]
    turns = [
        Sample("turn", [*prefix, n], reply, [-5.0] * len(reply), 1.0, ([*prefix, n, 9],)) for n in (1, 2)
    ]
    optimize(backend := open_backend(config), turns, 2)
    estimate = Estimate(config, Shape.read(model_shape(config.model.name))).trainer_on_gpu
    peak = (
        _used_gb(config) if config.model.device == "cuda" else peak_bytes() / GB
    )  # PyTorch keeps its blocks
    figures = [
        Figure("The trainer's peak memory, against `doctor`", peak - used_before, estimate, "GB", at_most=1)
    ]
    if config.model.device == "cuda":
        backend.release_gpu()
        left = _used_gb(config) - used_before
        figures.append(Figure("What it keeps between steps", left, peak - used_before, "GB", limit=1))
    return figures


def throughput(config: Config, _: Path) -> list[Figure]:
    import gc

    import torch

    from benchmarks import training

    model, length = config.model, min(2200, config.train.max_tokens)
    work, rates = training.Work(8, length - 200, 200, recompute=True), []
    turns = training.make_turns(work, model_shape(model.name)["vocab_size"])
    for contender in (training.ours, training.plain_loop):
        update = contender(turns, work.recompute, model.name, model.device, model.dtype)
        rates.append(max(training.rate_of(update, work) for _ in range(2)))  # the first warms up
        del update
        gc.collect()
        torch.cuda.empty_cache()
    name = f"Training on 8 turns that share {work.shared:,} tokens, against plain PEFT"
    return [Figure(name, *rates, "tokens/s", at_least=1)]


def engine(config: Config, folder: Path) -> list[Figure]:
    """The engine that `up` would launch."""
    can_sleep = config.model.device == "cuda" or config.engine.kind == "builtin"
    config = config.model_copy(update={"engine": config.engine.model_copy(update={"sleep": can_sleep})})
    adapters = [folder / name for name in QUANTIZE if (folder / name / "probe.json").exists()]
    used_before, started = _used_gb(config), time.perf_counter()

    async def measure(address, start_s):
        async with EngineClient(address) as client:
            figures = [each for adapter in adapters for each in await _agreement(client, config, adapter)]
            if adapters:
                figures.append(await _swap(client, adapters[0]))
            if can_sleep:
                figures += await _sleep_cycle(client, config, start_s, used_before, adapters)
            return figures

    with engine_stage(config) as stage:
        return asyncio.run(measure(announced(config, stage), time.perf_counter() - started))


async def _agreement(client: EngineClient, config: Config, adapter: Path) -> list[Figure]:
    scores, trainer = ProbeScores.load(adapter), "NF4" if adapter.name == "nf4" else config.model.dtype
    await client.load_adapter(adapter.name, adapter)
    served, base = await PROBE.score(client, adapter.name), await PROBE.score(client, config.model.name)
    distance, shown = gap(served, scores.trained), gap(served, base)
    return [
        Figure(
            f"Engine from trainer in {trainer}, against the limit",
            distance,
            scores.max_gap,
            "nats",
            at_most=1,
        ),
        Figure(
            "The adapter's effect in the engine, against the trainer", shown, scores.effect, "nats", 0.7, 1.3
        ),
    ]


async def _swap(client: EngineClient, adapter: Path) -> Figure:
    async def first_token_s(name, *, load):
        started = time.perf_counter()
        if load:
            await client.load_adapter(name, adapter)
        await client.generate(name, PROBE.prompt_ids, Sampling(max_tokens=1))
        return time.perf_counter() - started

    times = []
    for name in (f"swap-{n}" for n in range(SWAPS)):
        times.append([await first_token_s(name, load=load) for load in (True, False)])
        await client.unload_adapter(name)
    medians = (1000 * statistics.median(each) for each in zip(*times, strict=True))
    return Figure("A swap and a first token, against that token alone", *medians, "ms")


async def _sleep_cycle(
    client: EngineClient, config: Config, start_s: float, used_before: float, adapters: list[Path]
) -> list[Figure]:
    version = adapters[0].name if adapters else config.model.name
    before, awake_gb = await PROBE.score(client, version), _used_gb(config) - used_before
    started = time.perf_counter()
    await client.sleep()
    asleep_gb = _used_gb(config) - used_before
    await client.wake()
    drift = gap(await PROBE.score(client, version), before)
    figures = [
        Figure(
            "Sleeping and waking, against starting", time.perf_counter() - started, start_s, "s", at_most=1
        ),
        Figure(
            "Scores after it from those before, against the limit",
            drift,
            max_gap(config),
            "nats",
            at_most=0.1,
        ),
    ]
    if config.model.device == "cuda":
        figures.append(
            Figure("The engine's memory asleep, against awake", asleep_gb, awake_gb, "GB", limit=1)
        )
    return figures


def _training(config: Config, method: str, **settings: object) -> Config:
    train = config.train.model_copy(update={"method": method, "backend": "local", **settings})
    return config.model_copy(update={"train": train})


def _used_gb(config: Config) -> float:
    """Of the first card, by every process. On a CPU, this process's own."""
    if config.model.device != "cuda":
        return psutil.Process().memory_info().rss / GB
    card = visible_gpus([0])["CUDA_VISIBLE_DEVICES"]
    query = ["nvidia-smi", f"--id={card}", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return float(subprocess.run(query, capture_output=True, text=True, check=True).stdout) / 1024


PARTS = [
    ("Training", partial(train_adapter, "none"), None),
    ("Training in NF4", partial(train_adapter, "nf4"), "bitsandbytes"),
    ("Memory", memory, None),
    ("Throughput", throughput, None),
    ("The engine", engine, None),
]
"""Each one's name, its function, and a library that it alone needs."""
