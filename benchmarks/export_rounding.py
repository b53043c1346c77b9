"""How much of an adapter's effect is left when `export model` rounds the merged weights.

    python -m benchmarks.export_rounding [MODEL]

It trains a new opening into an adapter, and after some of the updates compares the merged model with it.
"""

import sys
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from openclaw.config import load_config
from openclaw.model.codec import Codec
from openclaw.model.hub import model_folder
from openclaw.model.merging import Merge
from openclaw.records import Sample
from openclaw.training.step import open_backend, optimize

TRAINED = ("Why is the sky blue?", "How do I boil an egg?")
HELD_BACK = ("What is a prime number?", "How do I fix a flat tyre?")
REPLY = "Ahoy, matey! Here be the answer."
RATES = (1e-5, 3e-5, 1e-4, 3e-4, 3e-4, 3e-4)
"""Of one update after another, so that the adapter grows from far below a step of bfloat16."""


def main(model: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    config = load_config(["rl", f"model.name={model}", "model.device=cpu", f"train.lr={max(RATES)}"])
    codec, backend = Codec.load(config.model), open_backend(config)
    reply = codec.encode_text(REPLY)
    trained, held_back = (
        [codec.encode_prompt([{"role": "user", "content": text}]) for text in each]
        for each in (TRAINED, HELD_BACK)
    )
    base = sum(sum(backend.score(prompt, reply, frozen=True)) for prompt in held_back)
    print("updates  nats gained  change kept  gain kept")
    for updates, rate in enumerate(RATES, 1):
        samples = [Sample("", prompt, reply, backend.score(prompt, reply), 1.0) for prompt in trained]
        optimize(backend, samples, 1, rate / max(RATES))
        gain = sum(sum(backend.score(prompt, reply)) for prompt in held_back) - base
        with tempfile.TemporaryDirectory() as adapter, tempfile.TemporaryDirectory() as folder:
            backend.state().save(Path(adapter))
            merge = Merge(model_folder(config.model.name, weights=True), Path(adapter))
            merge.write(Path(folder), merge.own_dtype)
            merged = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
            left = sum(_score(merged, prompt, reply) for prompt in held_back) - base
            kept = merge.kept_by(merge.own_dtype)
        print(f"{updates:7}  {gain / len(held_back):11.2f}  {kept:11.0%}  {left / gain:9.0%}", flush=True)


@torch.no_grad()
def _score(model: torch.nn.Module, prompt: list[int], reply: list[int]) -> float:
    logits = model(torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply)).logits[0]
    return float(logits.log_softmax(-1)[range(len(reply)), reply].sum())


if __name__ == "__main__":
    main(*sys.argv[1:])
