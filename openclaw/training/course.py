"""Train lessons into an adapter: have the teacher write their examples, and make minibatches of them.

The online loop and a replay both use a `Course`. It stores nothing but the teacher's examples.
"""

import math
import random
from collections.abc import Sequence
from itertools import chain, cycle, islice, zip_longest
from typing import Self, TypeVar

from openclaw.config.train import TrainConfig
from openclaw.lessons.curriculum import Curriculum, Split, split
from openclaw.lessons.rules import Reach
from openclaw.lessons.scope import Scopes
from openclaw.lessons.teacher import Example, Prompt, Teacher, reach
from openclaw.records import Lesson, Sample
from openclaw.runtime.concurrency import gather_all
from openclaw.store import Store

_T = TypeVar("_T")
_TRIED_FIRST = 8
"""The teacher writes this many examples of a new lesson before the trainer decides to go on."""
_SOUND_FIRST = 3
_REHEARSED = 2
"""Examples of each earlier lesson in a pass, as far as they do not outnumber the new ones."""


class Course:
    """The lessons that a version is to hold, of which `new` are not in the weights that it starts from."""

    def __init__(
        self,
        config: TrainConfig,
        teacher: Teacher,
        curriculum: Curriculum,
        new: list[Lesson],
        unfit: dict[str, str],
    ) -> None:
        self._config = config
        self.teacher = teacher
        self.curriculum = curriculum
        self.new = new
        self.unfit = unfit
        """For each lesson that was left out, why it cannot be trained."""

    @classmethod
    async def plan(
        cls,
        config: TrainConfig,
        store: Store,
        scopes: Scopes,
        teacher: Teacher,
        held: Sequence[Lesson],
        new: Sequence[Lesson],
    ) -> Self:
        """Find each lesson's prompts, and leave out the new ones that there is no way to train."""
        splits = {lesson.id: await split(lesson, store, scopes, teacher) for lesson in [*held, *new]}
        unfit = {}
        for lesson in new:
            if why := await _obstacle(lesson, splits[lesson.id], teacher):
                unfit[lesson.id] = why
        found = {id_: each for id_, each in splits.items() if each and id_ not in unfit}
        curriculum = Curriculum([lesson for lesson in [*held, *new] if lesson.id in found], scopes, found)
        return cls(config, teacher, curriculum, [lesson for lesson in new if lesson.id in found], unfit)

    async def minibatches(self, focus: Sequence[Lesson], attempt: int) -> list[list[Sample]]:
        """One round of training on `focus`. A later `attempt` takes other prompts.

        Each pass has the same examples inside the scopes, and as many that hold all else in place: anchors
        near and far, a tool call, and the other lessons' examples. Those differ from pass to pass.
        """
        config, curriculum, count = self._config, self.curriculum, self._config.fresh_samples
        draws = random.Random(repr((config.seed, attempt, len(curriculum.lessons))))
        others = [curriculum[lesson].inside[:count] for lesson in curriculum.lessons if lesson not in focus]
        rehearsal = _interleaved(*(draws.sample(prompts, len(prompts)) for prompts in others))
        rehearsed = min(_REHEARSED * len(others) + bool(others), count)

        async def one_pass(number: int) -> list[Sample]:
            taught, holding = [], []
            for lesson in focus:
                prompts, extent = curriculum[lesson], reach([lesson])
                taught += [(prompt, extent) for prompt in _window(prompts.inside, attempt, count)]
                anchors = _window(prompts.near, number, count // 3) + _window(prompts.far, number, count // 3)
                holding += [(prompt, extent) for prompt in anchors]
            holding += [(prompt, Reach.START) for prompt in _window(rehearsal, number, rehearsed)]
            holding += [(prompt, Reach.SOME) for prompt in _window(curriculum.tool_prompts(), number, 1)]
            return await self._samples(taught), await self._samples(holding)

        batches = []
        for number in range(attempt * config.passes, (attempt + 1) * config.passes):
            taught, holding = await one_pass(number)
            mixed = _evenly(draws.sample(taught, len(taught)), draws.sample(holding, len(holding)))
            parts = math.ceil(len(mixed) / config.full_batch)
            batches += [
                mixed[part * len(mixed) // parts : (part + 1) * len(mixed) // parts] for part in range(parts)
            ]
        return batches

    async def _samples(self, wanted: Sequence[tuple[Prompt, Reach]]) -> list[Sample]:
        examples = await gather_all(
            self.teacher.example(prompt, self.curriculum.fitting(prompt), extent) for prompt, extent in wanted
        )
        return [
            _sample(
                example, self._config.loss.teacher_temperature if self.curriculum.fitting(prompt) else None
            )
            for (prompt, _), example in zip(wanted, examples, strict=True)
            if example.sound and len(example.prompt_ids) + len(example.reply.ids) <= self._config.max_tokens
        ]


async def _obstacle(lesson: Lesson, prompts: Split | None, teacher: Teacher) -> str | None:
    """Why the lesson cannot be trained, if it cannot."""
    if prompts is None:
        return "too few example requests inside its scope could be found"
    extent = reach([lesson])
    tried = await gather_all(teacher.example(p, [lesson], extent) for p in prompts.inside[:_TRIED_FIRST])
    if (sound := sum(example.sound for example in tried)) < min(_SOUND_FIRST, len(tried)):
        return f"even with the note, only {sound} of the teacher's {len(tried)} replies obeyed and answered"
    for prompt in prompts.held_inside:
        plain = await teacher.example(prompt, [], extent)
        if not await teacher.obeys(prompt, plain.reply, lesson):
            return None
    return "the model already does it on every example, so none could show that training had an effect"


def _sample(example: Example, temperature: float | None) -> Sample:
    """With a `temperature`, the teacher's top tokens are sharpened and get all the probability."""
    targets = [
        {id_: math.exp(logprob / (temperature or 1)) for id_, logprob in top.items()} for top in example.top
    ]
    if temperature:
        targets = [{id_: p / sum(each.values()) for id_, p in each.items()} for each in targets]
    logprobs = [top[id_] for id_, top in zip(example.reply.ids, example.top, strict=True)]
    return Sample("", example.prompt_ids, example.reply.ids, logprobs, 0.0, targets=tuple(targets))


def _window(items: Sequence[_T], number: int, size: int) -> list[_T]:
    """The `number`th run of `size` items, going round when they run out."""
    size = min(size, len(items))
    return list(islice(cycle(items), number * size, (number + 1) * size))


def _interleaved(*lists: Sequence[Prompt]) -> list[Prompt]:
    return [item for item in chain(*zip_longest(*lists)) if item is not None]


def _evenly(these: Sequence[_T], those: Sequence[_T]) -> list[_T]:
    """Both lists as one, each spread over its whole length."""
    placed = [((at + 0.5) / len(items), item) for items in (these, those) for at, item in enumerate(items)]
    return [item for _, item in sorted(placed, key=lambda pair: pair[0])]
