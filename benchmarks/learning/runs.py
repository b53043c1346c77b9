"""Carry out one run, through engine, gateway, label judge, trainer and gate, and return its figures."""

import asyncio
import json
from dataclasses import replace

from benchmarks.learning import plan, tool_use
from openclaw.config import load_config
from openclaw.evaluation.chat import connect
from openclaw.evaluation.comparison import Comparison
from openclaw.evaluation.lesson import Lesson, has_adapted
from openclaw.evaluation.personas import everyday_questions, load_persona
from openclaw.evaluation.problem_file import load_problems
from openclaw.evaluation.pupils import Trainee
from openclaw.evaluation.servers import scratch_gateway
from openclaw.supervisor.stages import LOOP
from tests.support.models import CACHE, GRANITE

FOLDER = CACHE / "learning"
COMMON = [f"data_dir={FOLDER}", f"model.name={GRANITE}", "model.device=cpu", "engine.kind=builtin"]
PRACTICE, OTHERS = 30, 70
"""The student's problems, and those that measure accuracy."""


def carry_out(run: plan.Run, gsm8k: str) -> dict:
    if run.kind == "lesson":
        return _lesson(run)
    config = load_config([*COMMON, *run.method.split(), f"train.seed={run.seed}"])

    async def in_session(gateway):
        async with connect(gateway) as chat:
            pupil, before = Trainee(chat), await tool_use.right_calls(chat)
            figures = await (_pair(run, pupil) if run.kind == "pair" else _student(run, pupil, gsm8k))
            turns = (await pupil.status())["turns"]
            return figures | {"tools": [before, await tool_use.right_calls(chat)], "turns": turns}

    with scratch_gateway(config, LOOP, FOLDER / "scratch") as gateway:
        return asyncio.run(in_session(gateway))


def _lesson(run):
    settings = {
        "methods": [run.method],
        "personas": run.files,
        "seeds": [run.seed],
        "conversations": plan.CAP,
        "turns": run.turns,
    }
    layers = [f"eval.{name}={json.dumps(value)}" for name, value in settings.items()]
    comparison = Comparison([*COMMON, *layers])
    record = comparison.run(next(iter(comparison.trials.values())), None, lambda news: _say(news["line"]))
    tallies = {
        when: {name: sum(marks) for name, marks in record[when].items() if name != "replies"}
        | {"of": len(record[when]["held_out"])}
        for when in ("before", "after")
    }
    return record["figures"] | tallies


async def _pair(run, pupil):
    first, second = (Lesson(load_persona(name), everyday_questions(), run.seed) for name in run.files)
    # In another order, so that most of the second lesson's questions are new.
    second = replace(second, questions=replace(second.questions, practice=second.questions.practice[::-1]))
    counts = [len(await _taught(first, pupil, plan.CAP))]
    learned, untaught = await _passes(first, pupil), await _passes(second, pupil)
    counts.append(len(await _taught(second, pupil, plan.CAP)))
    kept, also = await _passes(first, pupil), await _passes(second, pupil)
    return {"conversations": counts, "first": learned, "kept": kept, "second": [untaught, also]}


async def _student(run, pupil, gsm8k):
    problems = load_problems(gsm8k, OTHERS)
    persona = load_persona("student")
    lesson = Lesson(
        persona, persona.asks(replace(problems, practice=problems.practice[:PRACTICE])), turns=run.turns
    )

    async def marks():
        solved = await pupil.solves(problems.held_out, None, lesson.seed)
        return {"held_out": await _passes(lesson, pupil), "solved": "".join("01"[one] for one in solved)}

    before = await marks()
    held = await _taught(lesson, pupil, PRACTICE, until=lambda _: False)
    return {
        "adapted_after": next((end for end in range(len(held) + 1) if has_adapted(held[:end])), None),
        "first_replies_passed": [conversation.first.passed for conversation in held],
        "complaints": sum(len(conversation.complaints) for conversation in held),
        "before": before,
        "after": await marks(),
    }


async def _taught(lesson, pupil, limit, **options):
    held = []
    async for conversation in lesson.teach(pupil, limit, **options):
        held.append(conversation)
        _say(conversation.line)
    return held


async def _passes(lesson, pupil):
    return sum(exchange.passed for exchange in await lesson.examine(pupil))


def _say(line):
    print(line, flush=True)
