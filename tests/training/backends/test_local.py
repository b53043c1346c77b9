import subprocess
import sys
from dataclasses import replace
from math import nan

import pytest
import torch
from peft import PeftModel
from transformers import AutoConfig, AutoModelForCausalLM

from openclaw.config import load_config
from openclaw.config.train import METHODS
from openclaw.errors import UserError
from openclaw.records import Sample, ServedTeacher
from openclaw.training.backends.base import Checkpoint
from openclaw.training.backends.workload import PackedWorkload
from openclaw.training.step import NoUpdateError, open_backend, optimize
from tests.training.backends.verl.parity import example

PROMPT, REPLY = [5, 6, 7, 8], [20, 21, 22, 23, 24]
HINTED = ([5, 6, 90, 7, 8], [5, 6, 91, 92, 7, 8], [93, 94, 95, 96, 97, 7, 8])


@pytest.fixture
def backend(tiny_model):
    return lambda *overrides: open_backend(
        load_config([f"model.name={tiny_model}", "model.device=cpu", *overrides])
    )


def sample(host, reward=0.0, hints=(), prompt=PROMPT, reply=REPLY):
    return Sample("turn", prompt, reply, host.score(prompt, reply), reward, tuple(hints))


def gradient(host, samples):
    """After one update from nothing, Adam's first moment is a tenth of the gradient."""
    metrics = optimize(host, samples, 1)
    moments = [value.flatten() for name, value in host.state().optimizer.items() if name.endswith("/exp_avg")]
    return metrics, torch.cat(moments)


def reference_logprobs(model, prompt):
    with torch.no_grad():
        return model(torch.tensor([prompt + REPLY])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)


@pytest.mark.parametrize("rewards", [[+1], [-1, -1, -1]])
def test_rewards_that_all_agree_still_move_the_policy(backend, rewards):
    host = backend("rl")
    samples = [sample(host, reward, prompt=[*PROMPT, n]) for n, reward in enumerate(rewards)]
    optimize(host, samples, 1)
    for each in samples:
        assert (sum(host.score(each.prompt_ids, REPLY)) - sum(each.sampler_logprobs)) * each.reward > 0


@pytest.mark.parametrize("method", ["opd", "combine", "topk_select"])
def test_a_one_token_reply_keeps_its_teacher_signal(backend, method):
    host = backend(method)
    metrics, _ = gradient(host, [sample(host, hints=HINTED[:1], reply=[20])])
    assert metrics["grad_norm"] > 1e-3


@pytest.mark.parametrize("method", METHODS)
def test_chunks_and_checkpointing_change_nothing(backend, method):
    results = []
    for memory in ([], ["train.logit_chunk=2", "train.checkpoint_above=0"]):
        host = backend(method, "train.loss.kl_weight=0.1", "train.loss.selection=token_optimal", *memory)
        turn = sample(host, -1.0, HINTED if method == "topk_select" else HINTED[:1])
        results.append(gradient(host, [example(turn) if method == "distill" else turn]))
    (whole, whole_gradient), (chunked, chunked_gradient) = results
    assert chunked == pytest.approx(whole, abs=1e-4)
    torch.testing.assert_close(chunked_gradient, whole_gradient, atol=1e-6, rtol=1e-3)


def test_losses_average_over_replies_and_metrics_over_reply_positions(backend):
    def metrics(*replies):
        host = backend("opd")
        return optimize(host, [sample(host, hints=HINTED[:1], reply=reply) for reply in replies], 1)

    short, long, both = metrics([30]), metrics(REPLY), metrics([30], REPLY)
    assert both["loss"] == pytest.approx((short["loss"] + long["loss"]) / 2)
    assert both["entropy"] == pytest.approx((short["entropy"] + 5 * long["entropy"]) / 6)


def test_the_teacher_stays_frozen_and_the_adapter_loads_in_peft(backend, tiny_model, tmp_path):
    host = backend("opd", "train.lr=1e-2")
    optimize(host, [sample(host, hints=HINTED[:1])], 2)
    host.state().save(tmp_path)
    base = AutoModelForCausalLM.from_pretrained(tiny_model)
    teacher = reference_logprobs(base, HINTED[1])
    policy = reference_logprobs(PeftModel.from_pretrained(base, tmp_path), PROMPT)
    assert host.score(PROMPT, REPLY) == pytest.approx(policy[range(5), REPLY].tolist(), abs=1e-4)
    expected = (teacher.exp() * (teacher - policy)).sum(-1).mean().item()
    assert optimize(host, [sample(host, hints=HINTED[1:2])], 1)["teacher_kl"] == pytest.approx(
        expected, abs=1e-4
    )


def test_topk_select_follows_the_hint_that_overlaps_most(backend):
    def overlap(selection):
        host = backend("topk_select", f"train.loss.selection={selection}")
        return optimize(host, [sample(host, hints=[HINTED[2], PROMPT])], 1)["overlap"]

    assert overlap("shortest") < overlap("sequence_optimal") == overlap("token_optimal") == 1


@pytest.mark.parametrize("method", [["opd"], ["topk_select", "train.loss.support=teacher"]])
def test_a_served_teacher_gives_the_same_step_as_the_same_model_in_process(backend, tiny_model, method):
    logprobs = reference_logprobs(AutoModelForCausalLM.from_pretrained(tiny_model), HINTED[0])
    top = [
        dict(zip(row.topk(20).indices.tolist(), row.topk(20).values.tolist(), strict=True))
        for row in logprobs
    ]
    served = ServedTeacher(logprobs[range(5), REPLY].tolist(), top)
    host = backend(*method)
    local = sample(host, hints=HINTED[:1])
    _, expected = gradient(host, [local])
    _, found = gradient(backend(*method), [replace(local, teacher_prompts=([1],), served_teachers=(served,))])
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-2)


@pytest.mark.parametrize("quantize", ["none", "nf4"])
def test_resuming_gives_the_same_adapter_as_going_on(backend, tmp_path, quantize):
    host = backend(f"train.quantize={quantize}")
    samples = [example(sample(host))]
    optimize(host, samples, 2)
    host.state().save(tmp_path)
    optimize(host, samples, 2)

    resumed = backend(f"train.quantize={quantize}", "train.seed=1")
    resumed.restore(Checkpoint.load(tmp_path, load_config()))
    optimize(resumed, samples, 2)
    torch.testing.assert_close(resumed.state().weights, host.state().weights)
    with pytest.raises(UserError, match=r"train\.lora\.rank=16"):
        Checkpoint.load(tmp_path, load_config(["train.lora.rank=4"]))


def test_scoring_leaves_nf4_weights_in_the_layout_that_can_be_trained_through(backend, monkeypatch):
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)
    monkeypatch.setattr(
        "bitsandbytes.nn.modules._convert_weight_packed_for_cpu", lambda *_: pytest.fail("repacked")
    )
    assert len(backend("train.quantize=nf4").score([1, 2, 3], [4, 5])) == 2


def test_a_loss_that_is_not_finite_is_caught(backend):
    host = backend("rl")
    with pytest.raises(NoUpdateError, match="not finite"):
        optimize(host, [sample(host, reward=nan)], 1)


LONG_TURN = """
import os, psutil, resource, sys
if os.fork():  # a peak survives exec, and pytest's may be gigabytes; a fork starts afresh
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
from openclaw.config import load_config
from openclaw.records import Sample
from openclaw.training.step import open_backend, optimize

host = open_backend(load_config(["opd", f"model.name={sys.argv[1]}", "model.device=cpu"]))
before = psutil.Process().memory_info().rss
prompt = list(range(17_000))
metrics = optimize(host, [Sample("turn", prompt, [7] * 40, [-1.0] * 40, 0, ([*prompt, 9],))], 1)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(metrics["grad_norm"], peak - before)
"""


@pytest.mark.slow
def test_a_17000_token_prompt_trains_without_its_logits(tiny_model):
    output = subprocess.run(
        [sys.executable, "-c", LONG_TURN, tiny_model], stdout=subprocess.PIPE, check=True
    ).stdout
    grad_norm, added_bytes = map(float, output.split()[-2:])
    assert grad_norm > 0
    assert added_bytes < 17_000 * 100_352 * 4 / 8


def test_a_model_that_caps_its_logits_is_scored_as_it_is_served(tmp_path):
    shape = {"vocab_size": 99, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = AutoConfig.for_model("gemma2", **shape, final_logit_softcapping=0.5, initializer_range=0.5)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    expected = reference_logprobs(AutoModelForCausalLM.from_pretrained(tmp_path), PROMPT)[range(5), REPLY]
    host = open_backend(load_config([f"model.name={tmp_path}", "model.device=cpu"]))
    assert host.score(PROMPT, REPLY) == pytest.approx(expected.tolist(), abs=1e-5)


def test_packed_examples_give_the_gradient_of_each_run_alone_and_only_in_the_upper_layers(
    backend, monkeypatch
):
    def train():
        host = backend("distill", "train.logit_chunk=4")
        turns = [sample(host, prompt=prompt) for prompt in (PROMPT, *HINTED, PROMPT)]
        samples = [
            replace(each, weights=tuple(n + 1 / (1 + at) for at in range(len(each.targets))))
            for n, each in enumerate(map(example, turns))
        ]
        return *gradient(host, samples), host.state()

    packed, packed_gradient, state = train()
    monkeypatch.setattr(PackedWorkload, "suits", lambda *_: False)
    alone, alone_gradient, _ = train()
    assert packed["loss"] == pytest.approx(alone["loss"], rel=1e-4)
    torch.testing.assert_close(packed_gradient, alone_gradient, atol=1e-6, rtol=1e-3)
    moved = {name.split(".")[4] for name, value in state.weights.items() if "lora_B" in name and value.any()}
    assert moved == {"1"}


@pytest.mark.parametrize(
    "settings",
    [
        ["model.dtype=bfloat16"],
        ["model.dtype=float16"],
        ["model.dtype=bfloat16", "train.weights=full"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("method", ["distill", "combine"])
def test_the_gradient_in_half_precision_is_close_to_that_in_float32(backend, method, settings):
    def gradient_with(*overrides):
        host = backend(method, *overrides)
        turn = sample(host, 1.0, HINTED[:1])
        return gradient(host, [example(turn) if method == "distill" else turn])

    (exact, expected), (rounded, found) = gradient_with(*settings[1:]), gradient_with(*settings)
    assert rounded["grad_norm"] == pytest.approx(exact["grad_norm"], rel=0.05)
    assert torch.cosine_similarity(found.float(), expected.float(), 0) > 0.99
