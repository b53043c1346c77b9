"""Compare the `verl` backend with `local`, method by method. `benchmarks/two_nodes.py` runs this too."""

import random
from dataclasses import dataclass, replace
from unittest.mock import patch

import torch

from openclaw.config import Config
from openclaw.config.train import LossConfig
from openclaw.records import Sample, ServedTeacher
from openclaw.training.backends.local import LocalBackend

TOLERANCE = 1e-4


def make_config(model, *, train=None, **ray):
    """Replies take several chunks, and only the longer turns recompute their activations."""
    return Config.model_validate(
        {
            "model": {"name": str(model), "device": "cpu", "dtype": "float32"},
            "train": {
                "method": "combine",
                "backend": "verl",
                "logit_chunk": 3,
                "checkpoint_above": 20,
                "lr": 3e-3,
                "seed": 7,
                "lora": {"rank": 5},  # two ranks get shards of unequal size
            }
            | (train or {}),
            "ray": ray,
        }
    )


def make_sample(prompt, reply, reward=0.0, hints=0, staleness=0):
    rng = random.Random(f"{prompt} {reply}")

    def ids(count):
        return [rng.randrange(100, 50_000) for _ in range(count)]

    prompt_ids = ids(prompt)
    teachers = tuple(prompt_ids + ids(2 + hint) for hint in range(hints))
    sampler = [rng.uniform(-12.5, -11) for _ in range(reply)]
    return Sample("turn", prompt_ids, ids(reply), sampler, reward, teachers, staleness=staleness)


def _served(sample):
    top = [{token + 1: -1.0, token + 2: -2.0} for token in sample.response_ids]
    return replace(sample, served_teachers=(ServedTeacher([-4.0] * len(top), top),))


REWARDED = [make_sample(6, 7, 1.0), make_sample(30, 4, -1.0, staleness=2), make_sample(9, 1, -1.0)]
HINTED = [make_sample(6, 7, hints=1), make_sample(30, 4, hints=1), _served(make_sample(9, 2, hints=1))]
MIXED = [make_sample(6, 7, -1.0, hints=1), make_sample(30, 4, 1.0), make_sample(9, 1, hints=1)]
MANY_HINTS = [make_sample(6, 7, -1.0, hints=3), make_sample(30, 4, 1.0), make_sample(25, 5, hints=2)]


def _after(prefix, sample):
    teachers = tuple(prefix + prompt for prompt in sample.teacher_prompts)
    return replace(sample, prompt_ids=prefix + sample.prompt_ids, teacher_prompts=teachers)


SHARED = [*(_after(list(range(200, 290)), sample) for sample in MANY_HINTS), *MIXED[:2]]


def example(sample):
    """The sample as a lesson's example. Every other position was steered, and so has one target."""
    targets = [
        {token: 1.0} if at % 2 else {token: 0.6, token + 1: 0.3}
        for at, token in enumerate(sample.response_ids)
    ]
    weights = (1.0,) * len(targets)
    return replace(sample, reward=0.0, teacher_prompts=(), targets=tuple(targets), weights=weights)


EXAMPLES = [*map(example, SHARED)]

CASES = {
    "rl": ("rl", {}, REWARDED),
    "rl with KL": ("rl", {"kl_weight": 0.3}, REWARDED),
    "opd": ("opd", {}, HINTED),
    "opd top-K": ("opd", {"opd_top_k": 2}, HINTED),
    "combine": ("combine", {}, MIXED),
    "topk_select": ("topk_select", {}, MANY_HINTS),
    "topk_select by token with KL": (
        "topk_select",
        {"selection": "token_optimal", "support": "teacher", "kl_weight": 0.1},
        MANY_HINTS,
    ),
    "shared prefix": ("topk_select", {"kl_weight": 0.1}, SHARED),
    "even batch": ("combine", {}, MIXED[:2]),
    "one turn": ("combine", {}, MIXED[:1]),
    "distill": ("distill", {}, EXAMPLES),
    "distill with KL": ("distill", {"kl_weight": 0.1}, EXAMPLES[2:]),
}


@dataclass(frozen=True)
class Gaps:
    """How far `verl` is from `local`, relative to `local`."""

    loss: float
    gradient: float
    metrics: float
    """The worst of all the metrics of two passes."""


def moved(state):
    """With an adapter that is not zero, so that every parameter has a gradient and the base differs."""
    generator = torch.Generator().manual_seed(0)
    adapter = {name: 0.02 * torch.randn(t.shape, generator=generator) for name, t in state.weights.items()}
    return replace(state, weights=adapter, optimizer={})


def begin_with(verl, train, samples):
    """Begin a batch under other `train` settings than the backend's, which saves starting new workers."""
    with patch.object(verl, "_config", verl._config.model_copy(update={"train": train})):
        verl.begin(samples)


def compare(verl, config, case):
    method, loss, samples = CASES[case]
    train = config.train.model_copy(update={"method": method, "loss": LossConfig(**loss)})
    local = LocalBackend(config.model_copy(update={"train": train}))
    start = moved(local.state())
    local.restore(start)
    local.begin(samples)
    verl.restore(start)
    begin_with(verl, train, samples)
    expected, expected_gradient = _two_passes(local, train)
    found, gradient = _two_passes(verl, train)
    if method != "distill":  # `local` packs examples, and so has no prefixes to report
        assert found.keys() == expected.keys()
    gaps = {key: abs(found[key] - value) / max(abs(value), 1e-2) for key, value in expected.items()}
    return Gaps(gaps[0, "loss"], distance(gradient, expected_gradient), max(gaps.values()))


def distance(found, expected):
    assert found.keys() == expected.keys()
    found, expected = (torch.cat([each[name].flatten() for name in expected]) for each in (found, expected))
    return ((found - expected).norm() / expected.norm()).item()


def _two_passes(backend, train):
    """After one update, AdamW's first moment is the clipped gradient times 1 − β₁."""
    first = backend.train_pass()
    scale = max(1, first["grad_norm"] / train.grad_clip) / (1 - train.traits.betas[0])
    moments = backend.state().optimizer
    gradient = {name: moment * scale for name, moment in moments.items() if name.endswith("/exp_avg")}
    passes = enumerate([first, backend.train_pass()])
    return {(number, name): value for number, metrics in passes for name, value in metrics.items()}, gradient
