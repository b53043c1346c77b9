"""Carry out one run, through engine, gateway, label judge, trainer and gate, and return its figures."""

import json

from benchmarks.learning import plan
from openclaw.evaluation.compare_methods import MethodComparison
from tests.support.models import CACHE, GRANITE

FOLDER = CACHE / "learning"
COMMON = [f"data_dir={FOLDER}", f"model.name={GRANITE}", "model.device=cpu", "engine.kind=builtin"]


def carry_out(run: plan.Run) -> dict:
    settings = {
        "methods": [run.method],
        "personas": [plan.FILES.get(run.persona, run.persona)],
        "seeds": [run.seed],
        "conversations": plan.CAP,
        "turns": 1,
    }
    layers = [f"eval.{name}={json.dumps(value)}" for name, value in settings.items()]
    comparison = MethodComparison([*COMMON, *layers])
    trial = next(iter(comparison.trials.values()))
    record = comparison.run(trial, None, lambda progress: print(progress["line"], flush=True))
    tallies = {
        when: {name: sum(marks) for name, marks in record[when].items() if name != "replies"}
        | {"of": len(record[when]["held_out"])}
        for when in ("before", "after")
    }
    return record["figures"] | tallies
