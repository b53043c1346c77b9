"""Shards as another machine would have written them, and a replay of them without its processes."""

import asyncio
from dataclasses import replace
from functools import cache

from safetensors.torch import load_file

from openclaw.config import load_config
from openclaw.config.serving import ModelConfig
from openclaw.model.codec import Codec
from openclaw.records import JudgedTurn, NextState, Verdict
from openclaw.store.shard_format import encode, to_batch
from openclaw.training.replay import hosting
from openclaw.training.replay.run import train
from openclaw.training.replay.syllabus import choose_lessons
from tests.support.models import tiny_model
from tests.support.turns import make_turn

COMPLAINT = Verdict(-1.0, hints=("Use plain prose.",))
NEW_YEAR = 1_798_761_600.0
"""2027-01-01T00:00Z."""


@cache
def codec():
    return Codec.load(ModelConfig(name=str(tiny_model())))


def judged(number, verdict=COMPLAINT, *, revision=0, **changes):
    """Turn `number`, of that day of 2027, sampled by an adapter that is gone."""
    turn = make_turn(
        turn_id=f"turn-{number}",
        created_at=NEW_YEAR + number * 86400,
        tokenizer=codec().fingerprint,
        policy_version="v90-gone",
        prompt_ids=[100 + number, 12, 13],
        response_ids=[200 + number, 22],
        response_logprobs=[-11.0, -12.0],
    )
    return JudgedTurn(replace(turn, **changes), NextState("user", f"Answer {number}."), verdict, revision)


def write(folder, *files):
    """One shard for each list of turns."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, turns in enumerate(files):
        (folder / f"{number}.arrow").write_bytes(encode([to_batch(turns)]))
    return folder


def arguments(data_dir, *more):
    """The method is `combine`, which takes every kind of verdict, unless `more` names another."""
    return [
        "combine",
        f"data_dir={data_dir}",
        f"model.name={tiny_model()}",
        "model.device=cpu",
        "train.batch_size=2",
        *more,
    ]


def settings(data_dir, *more):
    return load_config(arguments(data_dir, *more))


def replay(config, progress=lambda _: None):
    with hosting.replaying(config):
        hosting.select(config)
        if hosting.needs_lessons(config):
            choose_lessons(config, progress)
        with hosting.teacher_engine(config) as engines:
            return asyncio.run(train(config, progress, engines=engines))


def tensors(config, result):
    """The bytes of a version's adapter and optimizer state."""
    folder = config.data_dir / "versions" / result["version"]
    files = [load_file(folder / name) for name in ("adapter_model.safetensors", "optimizer.safetensors")]
    return {name: tensor.numpy().tobytes() for file in files for name, tensor in file.items()}
