"""Today's models load and train, and an engine serves what was trained."""

import pytest
import torch
from peft import PeftModel

from openclaw.config import load_config
from openclaw.engine.client import EngineClient
from openclaw.engine.probe import Probe, ProbeScores, gap, max_gap
from openclaw.errors import UserError
from openclaw.model import support
from openclaw.model.codec import Codec
from openclaw.model.merging import Merge
from openclaw.records import Sample
from openclaw.store.locks import Address
from openclaw.training.step import open_backend, optimize
from tests.model.architectures import ARCHITECTURES, auto_class, folder
from tests.support.engines import builtin_engine, launched_engine, vllm_python
from tests.training.backends.verl.parity import example

PLAIN = "mistral-3", "llama-3", "always-thinks"


def trained(name, dtype, *overrides):
    """A backend that has learned the probe's reply, and its scores."""
    arguments = [f"model.name={folder(name)}", "model.device=cpu", f"model.dtype={dtype}", *overrides]
    config = load_config(["train.lr=1e-2", "train.lora.rank=8", *arguments])
    backend, probe = open_backend(config), Probe.build(Codec.load(config.model))
    ids = probe.prompt_ids, probe.reply_ids
    base = backend.score(*ids)
    turn = Sample("turn", *ids, base, 1.0, ())
    optimize(backend, [example(turn) if config.train.method == "distill" else turn], 2)
    assert backend.score(*ids, frozen=True) == pytest.approx(base, abs=1e-4)
    return backend, ProbeScores(backend.score(*ids), base, max_gap(config), *ids)


@torch.no_grad()
def scored_by(model, scores):
    logits = model(input_ids=torch.tensor([scores.prompt_ids + scores.reply_ids[:-1]])).logits[0]
    rows = logits[len(scores.prompt_ids) - 1 :].log_softmax(-1)
    return rows[range(len(rows)), scores.reply_ids].tolist()


async def assert_served_as_trained(address, backend, scores, path):
    backend.state().save(path)
    async with EngineClient(address) as client:
        await client.load_adapter("trained", path)
        served = await scores.probe.score(client, "trained")
        base = await scores.probe.score(client, (await client.info()).model)
    assert scores.effect > 5 * scores.max_gap
    assert max(gap(served, scores.trained), gap(base, scores.base)) <= scores.max_gap


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_its_adapter_gives_the_trainers_scores_in_peft_and_once_merged(name, tmp_path_factory):
    adapter, merged = tmp_path_factory.mktemp("adapter"), tmp_path_factory.mktemp("merged")
    backend, scores = trained(name, "float32", "rl")
    backend.state().save(adapter)
    Merge(folder(name), adapter).write(merged, torch.float32)
    base = auto_class(name).from_pretrained(folder(name), dtype=torch.float32)
    assert scores.effect > 0.3
    assert scored_by(base, scores) == pytest.approx(scores.base, abs=1e-3)
    for model in (PeftModel.from_pretrained(base, adapter), auto_class(name).from_pretrained(merged)):
        assert scored_by(model, scores) == pytest.approx(scores.trained, abs=1e-3)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_it_learns_a_lessons_example_in_bfloat16(name):
    _, scores = trained(name, "bfloat16")
    assert sum(scores.trained) > sum(scores.base) + 1


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_its_full_weights_are_saved_as_they_were_trained(name, tmp_path):
    backend, scores = trained(name, "float32", "rl", "train.weights=full", "train.lr=1e-3")
    backend.state().save(tmp_path)
    assert scores.effect > 0.3
    assert scored_by(auto_class(name).from_pretrained(tmp_path), scores) == pytest.approx(
        scores.trained, abs=1e-3
    )


@pytest.mark.anyio
@pytest.mark.parametrize("name", PLAIN)
async def test_the_built_in_engine_serves_its_adapter(name, tmp_path):
    support.require_plain_attention(str(folder(name)))
    backend, scores = trained(name, "float32", "rl")
    with builtin_engine(folder(name)) as url:
        await assert_served_as_trained(Address(url), backend, scores, tmp_path)


@pytest.mark.parametrize("name", sorted(ARCHITECTURES.keys() - PLAIN))
def test_the_built_in_engine_refuses_the_others_by_their_settings(name):
    with pytest.raises(UserError, match=f"cannot serve .*{name}, which has .*engine.kind=vllm"):
        support.require_plain_attention(str(folder(name)))


@pytest.mark.thorough
@pytest.mark.anyio
@pytest.mark.timeout(2400)
@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if name != "gpt-oss"])
async def test_vllm_serves_its_adapter(name, tmp_path):
    """With adapters on, vLLM runs gpt-oss's experts in Triton, which its CPU build lacks."""
    backend, scores = trained(name, "bfloat16", "rl")
    with launched_engine(folder(name), dtype="bfloat16", kind="vllm", python=str(vllm_python())) as address:
        await assert_served_as_trained(address, backend, scores, tmp_path)
