"""Carry out one run, through engine, gateway, label judge, trainer and gate, and return its figures."""

import asyncio
import json
from dataclasses import replace

from benchmarks.learning import plan, tool_use
from openclaw.config import load_config
from openclaw.evaluation.compare_methods import MethodComparison
from openclaw.evaluation.personas import everyday_questions, load_persona
from openclaw.evaluation.problems import load_problems
from openclaw.evaluation.scenario import Scenario, has_adapted
from openclaw.evaluation.servers import connect, scratch_gateway
from openclaw.evaluation.subjects import LearningLoop
from openclaw.runtime.stages import LOOP
from tests.support.models import CACHE, GRANITE

FOLDER = CACHE / "learning"
COMMON = [f"data_dir={FOLDER}", f"model.name={GRANITE}", "model.device=cpu", "engine.kind=builtin"]
PRACTICE, OTHERS = 30, 70
"""The student's problems, and those that measure accuracy."""


def carry_out(run: plan.Run, gsm8k: str) -> dict:
    if run.kind == "lesson":
        return _scenario(run)
    config = load_config([*COMMON, *run.method.split(), f"train.seed={run.seed}"])

    async def in_session(gateway):
        async with connect(gateway) as chat:
            subject, before = LearningLoop(chat), await tool_use.right_calls(chat)
            figures = await (_pair(run, subject) if run.kind == "pair" else _student(run, subject, gsm8k))
            turns = (await subject.status())["turns"]
            return figures | {"tools": [before, await tool_use.right_calls(chat)], "turns": turns}

    with scratch_gateway(config, LOOP, FOLDER / "scratch") as gateway:
        return asyncio.run(in_session(gateway))


def _scenario(run):
    settings = {
        "methods": [run.method],
        "personas": run.files,
        "seeds": [run.seed],
        "conversations": plan.CAP,
        "turns": run.turns,
    }
    layers = [f"eval.{name}={json.dumps(value)}" for name, value in settings.items()]
    comparison = MethodComparison([*COMMON, *layers])
    record = comparison.run(
        next(iter(comparison.trials.values())), None, lambda progress: _say(progress["line"])
    )
    tallies = {
        when: {name: sum(marks) for name, marks in record[when].items() if name != "replies"}
        | {"of": len(record[when]["held_out"])}
        for when in ("before", "after")
    }
    return record["figures"] | tallies


async def _pair(run, subject):
    first, second = (Scenario(load_persona(name), everyday_questions(), run.seed) for name in run.files)
    # In another order, so that most of the second scenario's questions are new.
    second = replace(second, questions=replace(second.questions, practice=second.questions.practice[::-1]))
    counts = [len(await _taught(first, subject, plan.CAP))]
    learned, untaught = await _passes(first, subject), await _passes(second, subject)
    counts.append(len(await _taught(second, subject, plan.CAP)))
    kept, also = await _passes(first, subject), await _passes(second, subject)
    return {"conversations": counts, "first": learned, "kept": kept, "second": [untaught, also]}


async def _student(run, subject, gsm8k):
    problems = load_problems(gsm8k, OTHERS)
    persona = load_persona("student")
    scenario = Scenario(
        persona, persona.asks(replace(problems, practice=problems.practice[:PRACTICE])), turns=run.turns
    )

    async def marks():
        solved = await subject.solves(problems.held_out, None, scenario.seed)
        return {"held_out": await _passes(scenario, subject), "solved": "".join("01"[one] for one in solved)}

    before = await marks()
    held = await _taught(scenario, subject, PRACTICE, until=lambda _: False)
    return {
        "adapted_after": next((end for end in range(len(held) + 1) if has_adapted(held[:end])), None),
        "first_replies_passed": [conversation.first.passed for conversation in held],
        "complaints": sum(len(conversation.complaints) for conversation in held),
        "before": before,
        "after": await marks(),
    }


async def _taught(scenario, subject, limit, **options):
    held = []
    async for conversation in scenario.teach(subject, limit, **options):
        held.append(conversation)
        _say(conversation.line)
    return held


async def _passes(scenario, subject):
    return sum(exchange.passed for exchange in await scenario.examine(subject))


def _say(line):
    print(line, flush=True)
