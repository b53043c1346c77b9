"""Training throughput on agent traffic, beside a plain Transformers and PEFT loop.

The model is granite-4.0-350m cut to four layers. Both run updates of the same loss, and either both recompute
activations or neither does.
"""

import random
import statistics
import time
from dataclasses import dataclass

import torch

from benchmarks.figure import Figure
from benchmarks.processes import apart, peak_bytes
from tests.support.models import CACHE, GRANITE

MODEL = CACHE / "granite-4-layers"
REPLY = 100
ROUNDS = 25


@dataclass(frozen=True)
class Work:
    turns: int
    shared: int
    own: int
    recompute: bool = False


def measure():
    apart(build_model)
    for name, work in (
        ("16 turns that share 4,000 tokens", Work(16, 4000, 200)),
        ("The same, recomputing activations", Work(16, 4000, 200, recompute=True)),
    ):
        (plain_rate, plain_gb), (rate, gb) = (apart(alone, each, work) for each in (plain_loop, ours))
        yield Figure(f"{name}: throughput", rate, plain_rate, "tokens/s", at_least=7)
        yield Figure(f"{name}: peak memory", gb, plain_gb, "GB", at_most=1)
    yield Figure(
        "2 turns that share nothing: throughput", *apart(by_turns, Work(2, 0, 600)), "tokens/s", at_least=1
    )


def build_model():
    from transformers import AutoConfig, AutoModelForCausalLM

    if not (MODEL / "model.safetensors").exists():
        config = AutoConfig.from_pretrained(GRANITE)
        config.num_hidden_layers, config.layer_types = 4, config.layer_types[:4]
        AutoModelForCausalLM.from_pretrained(GRANITE, config=config).save_pretrained(MODEL)


def make_turns(work, vocabulary=100_000):
    rng = random.Random(0)

    def ids(count):
        return [rng.randrange(vocabulary) for _ in range(count)]

    prefix = ids(work.shared)
    return [(prefix + ids(work.own - REPLY), ids(REPLY)) for _ in range(work.turns)]


def plain_loop(turns, recompute, model=MODEL, device="cpu", dtype="float32"):
    """One turn at a time, with two advantages that such loops lack: reply-only logits, and no denormals."""
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(model, dtype=dtype, device_map=device)
    if recompute:
        base.gradient_checkpointing_enable({"use_reentrant": False})
        base.train()
    policy = get_peft_model(base, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    optimizer = torch.optim.AdamW([p for p in policy.parameters() if p.requires_grad], 1e-4)

    def update():
        for prompt, reply in turns:
            ids = torch.tensor([prompt + reply], device=device)
            logits = policy(ids[:, :-1], logits_to_keep=len(reply), use_cache=False).logits[0].float()
            (torch.nn.functional.cross_entropy(logits, ids[0, -len(reply) :]) / len(turns)).backward()
        optimizer.step()

    return update


def ours(turns, recompute, model=MODEL, device="cpu", dtype="float32"):
    """`rl` with a reward of 1, whose first pass has the gradient of the loss above."""
    from openclaw.config import load_config
    from openclaw.records import Sample
    from openclaw.training.step import open_backend, optimize

    above = f"train.checkpoint_above={0 if recompute else 100_000}"
    where = f"model.name={model}", f"model.device={device}", f"model.dtype={dtype}"
    backend = open_backend(load_config(["rl", *where, above]))
    samples = [Sample("turn", prompt, reply, [-20.0] * len(reply), 1.0) for prompt, reply in turns]
    return lambda: optimize(backend, samples, 1)


def alone(contender, work):
    """Tokens a second, and the peak memory in GB."""
    torch.set_flush_denormal(contender is plain_loop)  # before there are threads, which inherit it
    import verl.trainer.ppo.core_algos  # noqa: F401  (in both, so that imports do not count as memory)

    return rate_of(contender(make_turns(work), work.recompute), work), peak_bytes() / 1e9


def by_turns(work):
    """A near tie needs the two to alternate, since a machine's speed drifts by more than they differ."""
    torch.set_flush_denormal(True)
    updates = [each(make_turns(work), work.recompute) for each in (ours, plain_loop)]
    rounds = [[rate_of(update, work) for update in updates] for _ in range(ROUNDS)]
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def rate_of(update, work):
    started = time.perf_counter()
    update()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return work.turns * (work.shared + work.own) / (time.perf_counter() - started)
