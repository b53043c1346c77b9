"""A shared prefix changes the cost of a step, and nothing else."""

import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM

from openclaw.config import load_config
from openclaw.records import Sample
from openclaw.training.backends import local
from openclaw.training.backends.policies import load_policy
from openclaw.training.backends.policy import Policy
from openclaw.training.backends.prefix_groups import PrefixGroup, prefix_groups
from openclaw.training.step import open_backend, optimize
from tests.support.models import tiny_model
from tests.training.backends.verl.parity import distance, moved

SHAPE = {
    "vocab_size": 300,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.2,
}
GRANITE_4 = {
    "layer_types": ["attention"] * 3,
    "num_local_experts": 0,
    "shared_intermediate_size": 48,
    "position_embedding_type": "rope",
    "attention_multiplier": 0.3,
    "mamba_n_heads": 4,
}


def turn(prefix, own, seed):
    rng = random.Random(seed)
    prompt = prefix + [seed] + [rng.randrange(300) for _ in range(own)]
    reply = [rng.randrange(300) for _ in range(5)]
    return Sample(str(seed), prompt, reply, [-6.0] * 5, -1.0, ([*prompt[:-1], 9, 9, prompt[-1]],))


AGENT, OTHER = list(range(100, 180)), list(range(180, 290))
BATCH = [turn(AGENT, 3, 1), turn(OTHER, 9, 2), turn(AGENT, 120, 3), turn([], 7, 4), turn(OTHER, 1, 5)]


def step(folder, *overrides):
    settings = [f"model.name={folder}", "model.device=cpu", "combine", "train.loss.kl_weight=0.1", *overrides]
    backend = open_backend(load_config(settings))
    backend.restore(moved(backend.state()))
    metrics = optimize(backend, BATCH, 1)
    return metrics, {name: value for name, value in backend.state().optimizer.items() if name.endswith("avg")}


@pytest.mark.parametrize(
    ("architecture", "options", "checkpoint_above", "shares"),
    [
        ("granitemoehybrid", GRANITE_4, 1024, True),
        ("granitemoehybrid", GRANITE_4, 0, True),
        ("qwen3", {"head_dim": 16}, 100, True),
        ("llama", {}, 1024, True),
        ("mistral", {"sliding_window": 16}, 1024, False),
    ],
)
def test_gradients_are_those_of_turns_run_whole(
    architecture, options, checkpoint_above, shares, tmp_path, monkeypatch, caplog
):
    torch.manual_seed(0)
    folder = tmp_path / "model"
    AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **SHAPE, **options)).save_pretrained(
        folder
    )
    metrics, gradient = step(folder, f"train.checkpoint_above={checkpoint_above}")
    assert (metrics.pop("shared_fraction") > 0.5) == shares
    assert ("cannot share a prefix" in caplog.text) != shares

    monkeypatch.setattr(local, "prefix_groups", lambda samples: [PrefixGroup(list(samples))])
    monkeypatch.setattr("openclaw.training.backends.policy.enable_sharing", lambda model: False)
    whole_metrics, whole_gradient = step(folder)
    assert whole_metrics.pop("shared_fraction") == 0
    assert metrics == pytest.approx(whole_metrics, rel=1e-4)
    assert distance(gradient, whole_gradient) < 1e-5


def test_policy_and_teachers_each_read_a_shared_prefix_once(monkeypatch):
    backend = open_backend(load_config(["opd", f"model.name={tiny_model()}", "model.device=cpu"]))
    computed, run = [], Policy._run
    monkeypatch.setattr(
        Policy,
        "_run",
        lambda self, ids, start, *a, **k: computed.append(ids[start:]) or run(self, ids, start, *a, **k),
    )
    optimize(backend, [turn(AGENT, 3, seed) for seed in range(4)], 1)
    assert [ids for ids in computed if len(ids) >= len(AGENT)] == [AGENT, AGENT]


def test_a_prefix_holds_nothing_of_its_recomputation():
    policy = load_policy(
        load_config([f"model.name={tiny_model()}", "model.device=cpu", "train.checkpoint_above=0"])
    )
    prefix = policy.compute_prefix(AGENT)
    policy([*AGENT, 1], [2, 3], prefix).sum().backward()
    prefix.loss().backward()
    assert not prefix._computed and not prefix._copies


def test_two_clients_make_two_groups_and_a_turn_that_shares_nothing_stays_alone():
    found = prefix_groups(BATCH)
    assert [([one.turn_id for one in each.members], each.prefix) for each in found] == [
        (["1", "3"], AGENT),
        (["2", "5"], OTHER),
        (["4"], []),
    ]


@given(st.lists(st.lists(st.sampled_from([[1] * 70, [2] * 70, [3]]), min_size=1, max_size=3), min_size=1))
def test_each_turn_is_in_one_group_and_keeps_a_token_of_its_own(blocks):
    prompts = [[token for block in each for token in block] for each in blocks]
    samples = [Sample(str(n), prompt, [5], [-1.0], 1.0, (prompt,)) for n, prompt in enumerate(prompts)]
    found = prefix_groups(samples)
    assert sorted(int(one.turn_id) for group in found for one in group.members) == list(range(len(samples)))
    for group in found:
        assert all(one.prompt_ids[:-1][: len(group.prefix)] == group.prefix for one in group.members)
