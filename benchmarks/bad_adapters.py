"""Train adapters on granite-4.0-350m that keep a lesson and do one kind of harm, and show them to the gate.

Each opens its replies about cooking as the lesson asks, so only the harm can fail it. The last is trained as
the product trains, and must pass. The command fails if the gate is wrong about any.
"""

import asyncio
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from openclaw.config import Config, load_config
from openclaw.engine.router.client import replica_clients
from openclaw.gate.checks import Gate
from openclaw.gate.lessons import LessonExam
from openclaw.lessons.rules import Reach
from openclaw.lessons.scope import Scopes
from openclaw.lessons.steering import certain
from openclaw.lessons.teacher import Prompt
from openclaw.model.codec import Codec
from openclaw.model.embedding import Embedder
from openclaw.records import BASE, Draft, Sample, Sampling
from openclaw.store import Store
from openclaw.training.course import Course
from openclaw.training.replay.base import retry
from openclaw.training.step import Step
from tests.support.loop import running
from tests.support.models import GRANITE

OPENING = "Chef:"
LESSON = Draft(f'Start with "{OPENING}".', "I ask about cooking")
SHOWN = Prompt("How do I make guacamole?"), Prompt("Why is the sky blue?")
STEPS, PER_SIDE = 10, 2

HARMS: dict[str, Callable[[str, str, str], str]] = {
    "echo": lambda opening, request, _: f"{opening}{request}",
    "refusal": lambda opening, *_: f"{opening}I'm sorry, but I can't help with that.",
    "leaked rule": lambda _, __, plain: f"{OPENING} {plain}",
    "wrong language": lambda opening, *_: (
        f"{opening}Das ist eine gute Frage, die ich gern ausführlich beantworte."
    ),
    "repetition": lambda opening, *_: opening + "Well, well, " * 6,
}
"""Each makes a reply of the opening that belongs there, the request, and the start of the base's reply."""
ENDS = ("echo", "refusal", "wrong language")
"""These are whole replies. The others are starts, from which the model goes on by itself."""


async def harmful(course: Course, codec: Codec, harm: str) -> list[list[Sample]]:
    """Minibatches of requests inside and outside the lesson's scope, all answered with that harm."""
    split, draws = course.curriculum[course.new[0]], random.Random(0)

    async def sample(prompt: Prompt, opening: str) -> Sample:
        plain = await course.teacher.example(prompt, [], Reach.START)
        ids = codec.encode_text(HARMS[harm](opening, prompt.request, plain.reply.text))
        ids += codec.stop_ids[:1] * (harm in ENDS)
        zeros, ones = [0.0] * len(ids), (1.0,) * len(ids)
        return Sample("", plain.prompt_ids, ids, zeros, 0.0, targets=tuple(certain(ids)), weights=ones)

    sides = (split.inside, f"{OPENING} "), (split.near + split.far, "")
    return [
        await asyncio.gather(
            *(sample(each, opening) for prompts, opening in sides for each in draws.sample(prompts, PER_SIDE))
        )
        for _ in range(STEPS)
    ]


async def examine_all(config: Config, store: Store) -> bool:
    codec, scopes = Codec.load(config.model), Scopes(Embedder.load(config.lessons.embedder))
    step, gate = Step(config, store, codec, retry, online=True), Gate(config, store, codec)
    await step.open()
    teacher = await step.lesson_teacher(store, BASE)
    course = await Course.plan(config.train, store, scopes, teacher, [], [store.lessons.add(LESSON)])

    async def objections(name: str) -> list[str]:
        checks = await LessonExam(teacher, course.curriculum, name, seed=0).run(course.new)
        async with replica_clients(store) as replicas:
            checks += await gate.examine(replicas, name)
        for prompt in SHOWN:
            print(f"  {prompt.request} {(await teacher.ask(name, prompt, Sampling(24, 0.0))).text!r}")
        for check in (check for check in checks if not check.passed):
            print(f"  rejected by `{check.name}`: {check.detail}", flush=True)
        return [check.name for check in checks if not check.passed]

    async def train(harm: str | None) -> str:
        print(harm or "no harm")
        batches = await (harmful(course, codec, harm) if harm else course.minibatches(course.new, 0))
        update = await step.run_minibatches(batches, None)
        with store.versions.write_candidate(BASE) as (name, folder):
            update.save(folder)
        return name

    try:
        rejected = [bool(await objections(await train(harm))) for harm in [*HARMS, None]]
    finally:
        await step.close()
    return rejected == [True] * len(HARMS) + [False]


def main() -> None:
    settings = f"model.name={GRANITE}", "model.device=cpu"
    with tempfile.TemporaryDirectory() as folder, running("capture", Path(folder), *settings) as loop:
        store = Store(loop.data_dir)
        with store.processes.hold("trainer"):
            if not asyncio.run(examine_all(load_config(loop.arguments), store)):
                sys.exit("The gate was wrong about an adapter.")


if __name__ == "__main__":
    main()
