"""Training throughput on agent traffic, beside a plain Transformers and PEFT loop.

16 turns share 4,000 tokens and have 200 of their own, half of them the reply. The model is granite-4.0-350m
cut to four layers. Each contender runs one update of the same loss in a process of its own, which gives its
peak memory. Neither recomputes activations.
"""

import random
import resource
import time

from benchmarks.figure import Figure
from benchmarks.processes import apart
from tests.support.models import CACHE, GRANITE

MODEL = CACHE / "granite-4-layers"
REPLY = 100
SHARED, UNSHARED = (16, 4000, 200), (8, 0, 600)
"""Turns, shared tokens, own tokens."""


def measure():
    apart(build_model)
    for name, workload, speed, memory in (
        ("16 turns that share 4,000 tokens", SHARED, 7, 1),
        ("8 turns that share nothing", UNSHARED, 1, None),
    ):
        (plain_rate, plain_gb), (rate, gb) = (
            apart(one_update, each, workload) for each in (plain_loop, ours)
        )
        yield Figure(f"{name}: throughput", rate, plain_rate, "tokens/s", at_least=speed)
        yield Figure(f"{name}: peak memory", gb, plain_gb, "GB", at_most=memory)


def build_model():
    from transformers import AutoConfig, AutoModelForCausalLM

    if not (MODEL / "model.safetensors").exists():
        config = AutoConfig.from_pretrained(GRANITE)
        config.num_hidden_layers, config.layer_types = 4, config.layer_types[:4]
        AutoModelForCausalLM.from_pretrained(GRANITE, config=config).save_pretrained(MODEL)


def make_turns(workload):
    turns, shared, own = workload
    rng = random.Random(0)

    def ids(count):
        return [rng.randrange(100_000) for _ in range(count)]

    prefix = ids(shared)
    return [(prefix + ids(own - REPLY), ids(REPLY)) for _ in range(turns)]


def plain_loop(turns):
    """One turn at a time. It is given one advantage that such loops often lack: logits for the reply only."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, attn_implementation="sdpa")
    model = get_peft_model(base, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-4)

    def update():
        for prompt, reply in turns:
            logits = model(
                torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply), use_cache=False
            ).logits
            (torch.nn.functional.cross_entropy(logits[0], torch.tensor(reply)) / len(turns)).backward()
        optimizer.step()

    return update


def ours(turns):
    """`rl` with a reward of 1, whose first pass has the gradient of the loss above."""
    from openclaw.config import load_config
    from openclaw.records import Sample
    from openclaw.training.backend import open_backend, train_step

    backend = open_backend(load_config(["rl", f"model.name={MODEL}", "train.checkpoint_above=100000"]))
    samples = [Sample("turn", prompt, reply, [-20.0] * len(reply), 1.0) for prompt, reply in turns]
    return lambda: train_step(backend, samples, 1)


def one_update(contender, workload):
    """Tokens a second, and the peak memory in GB."""
    import verl.trainer.ppo.core_algos  # noqa: F401  (in both, so that imports do not count as memory)

    turns = make_turns(workload)
    update = contender(turns)
    started = time.perf_counter()
    update()
    rate = sum(len(prompt + reply) for prompt, reply in turns) / (time.perf_counter() - started)
    return rate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
