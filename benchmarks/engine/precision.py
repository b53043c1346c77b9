"""What bounds the engine's speed, and what the speed costs: memory bandwidth, and distances in nats."""

import time
from statistics import fmean

import numpy as np
import torch
from numba import njit, prange
from peft import PeftModel
from transformers import AutoModelForCausalLM, logging

from benchmarks.figure import Figure
from benchmarks.processes import apart
from openclaw.config import load_config
from openclaw.engine.probe import gap, max_gap
from openclaw.gate.checks import QUESTIONS
from openclaw.model.codec import Codec
from openclaw.model.hub import model_folder
from openclaw.training.backends.base import Checkpoint
from tests.support.models import GRANITE

_STREAMS = 4


def config_for(quantize):
    return load_config([f"model.name={GRANITE}", "model.device=cpu", f"model.quantize={quantize}"])


def save_adapter(folder):
    """One of the trainer's shape that changes every projection, where `distill` changes half."""
    from openclaw.training.step import open_backend

    state = open_backend(config_for("none")).state()
    for name, weight in state.weights.items():
        if "lora_B" in name:
            weight.normal_(std=0.01)
    state.save(folder)


def distances(quantize, adapter, sample):
    """On the engine's own replies to the gate's questions, with the adapter."""
    config = config_for(quantize)
    codec = Codec.load(config.model)
    prompts = [codec.encode_prompt([{"role": "user", "content": each}]) for each in QUESTIONS]
    replies = [*map(sample, prompts)]
    turns = [(ids, reply.ids) for ids, reply in zip(prompts, replies, strict=True)]
    kind = "8 bits" if quantize == "int8" else "16 bits"
    for other, scores in ("the trainer", trainer_scores), ("plain Transformers in float32", plain_scores):
        found = fmean(map(gap, apart(scores, config, adapter, turns), [each.logprobs for each in replies]))
        name = f"In {kind}: distance from {other}, against the gate's limit"
        yield Figure(name, found, max_gap(config), "nats", at_most=1 if scores is trainer_scores else None)


def trainer_scores(config, adapter, turns):
    from openclaw.training.step import open_backend

    backend = open_backend(config)
    backend.restore(Checkpoint.load(adapter, config))
    return [backend.score(*turn) for turn in turns]


@torch.no_grad()
def plain_scores(_, adapter, turns):
    logging.disable_progress_bar()
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(GRANITE, dtype="float32"), adapter)

    def score(prompt, reply):
        logits = model(torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply)).logits[0]
        return logits.log_softmax(-1)[range(len(reply)), reply].tolist()

    return [score(*turn) for turn in turns]


def weights_gb():
    return (model_folder(GRANITE, weights=True) / "model.safetensors").stat().st_size / 1e9


def bandwidth_gb_s():
    """The best of 20 sums over a gigabyte, which each core reads as several streams."""
    cores = torch.get_num_threads()
    data = np.ones((cores, _STREAMS, 250_000_000 // _STREAMS // cores), np.float32)
    best = float("inf")
    for _ in range(20):
        started = time.perf_counter()
        _total(data)
        best = min(best, time.perf_counter() - started)
    return data.nbytes / best / 1e9


@njit(parallel=True)
def _total(data):
    total = 0.0
    for core in prange(len(data)):
        total += _total_of_streams(data[core])
    return total


@njit(fastmath=True)
def _total_of_streams(streams):
    total = np.float32(0)
    for i in range(streams.shape[1]):
        for stream in range(_STREAMS):
            total += streams[stream, i]
    return total
