"""Train lessons into an adapter: have the teacher write their examples, and make minibatches of them.

The online loop and a replay both use a `Course`. It stores nothing but the teacher's examples.
"""

import math
import random
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice, zip_longest
from typing import NamedTuple, Self, TypeVar

from openclaw.config.train import TrainConfig
from openclaw.lessons.curriculum import TOOL_PROMPTS, Curriculum, Split, split
from openclaw.lessons.rules import Reach, rules_of, shows_late
from openclaw.lessons.scope import Scopes
from openclaw.lessons.teacher import Example, Prompt, Teacher, reach
from openclaw.records import Lesson, LessonKind, Sample
from openclaw.runtime.concurrency import gather_all
from openclaw.store import Store

_T = TypeVar("_T")
_EVEN: Mapping[str, float] = {}
_TRIED_FIRST = 8
"""The teacher writes this many examples of a new lesson before the trainer decides to go on."""
_SOUND_FIRST = 3
_INSIDE = 3
"""A new lesson's examples in a minibatch."""
_LONG_ANCHORS, _SHORT_ANCHORS = 3, 6
"""In a minibatch. A topic that no anchor is about may take the lesson too, so a round visits most of them."""
_INSIDE_WEIGHT = 2.0
"""Every other example pushes against a lesson, so its own count for more."""
_REHEARSED_WEIGHT, _HEAVIEST = 3.5, 8.0
"""What an earlier lesson counts for in each minibatch, and the most that one of its examples does."""
_SHORT_WEIGHT = 0.7
_TO_BEGIN, _ONCE_BEGUN = 2.0, 0.2
"""In another language or letter case, what the first token counts, and the least to which that halves. All
surprise the model, and together they would drown the first few, which decide whether the lesson applies."""
_BEFORE_CLOSING = 0.2
"""Where a closing is taught or anchored, what a token counts unless it was steered or ends the reply."""
_TOOLS_EVERY = 4
"""Calling a tool is what a small model loses first, but the tools' prompt is long to train on."""
_REPLY_START, _CALL_START, _LONGEST_CUT = 2, 12, 56
"""Tokens that are trained on: of most anchors, of a tool's call, and of a reply that did not end."""


class _Wanted(NamedTuple):
    """An example, how many tokens of its reply to train on, and how much it counts."""

    prompt: Prompt
    extent: Reach
    tokens: int | None = None
    weight: float = 1.0
    is_for_closing: bool = False
    """Whether it is there to show how a reply ends."""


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
        noted: Collection[str] = (),
    ) -> Self:
        """Find each lesson's prompts, and leave out the new ones that there is no way to train."""
        splits = {lesson.id: await split(lesson, store, scopes, teacher) for lesson in [*held, *new]}
        unfit = {}
        for lesson in new:
            if why := await _obstacle(lesson, splits[lesson.id], teacher):
                unfit[lesson.id] = why
        fit = [lesson for lesson in new if lesson.id not in unfit]
        noted = {*noted, *(each.id for each in fit if (found := splits[each.id]) and found.needs_note)}
        curriculum = Curriculum([*held, *fit], scopes, splits, noted, store.lessons.given_up())
        return cls(config, teacher, curriculum, fit, unfit)

    async def minibatches(
        self, focus: Sequence[Lesson], attempt: int, emphasis: Mapping[str, float] = _EVEN
    ) -> list[list[Sample]]:
        """One round of training on `focus`. A later `attempt` takes other prompts.

        Each minibatch has examples inside the scopes, and others that hold all else in place: anchors near
        and far, the other lessons' examples, and now and then calls of a tool. `emphasis` scales, by
        lesson id, how much those inside count.
        """
        if not focus:
            return []
        draws = random.Random(repr((self._config.seed, attempt, len(self.curriculum.lessons))))
        inside = await self._taught(focus, emphasis, attempt, draws)
        steps = math.ceil(len(inside) / (_INSIDE * math.sqrt(len(focus))))
        rehearsed = self._rehearsed(focus, steps, draws)
        each_step = _LONG_ANCHORS if any(map(_shows_late, focus)) else _SHORT_ANCHORS
        anchors = _interleaved(self._anchors(lesson) for lesson in focus)
        anchors = _window(anchors, attempt, each_step * steps - len(rehearsed) // 2)
        tools = [_Wanted(p, Reach.SOME, _CALL_START) for p in TOOL_PROMPTS if self.teacher.supports_tools]
        holding, rehearsal, calls = await gather_all(map(self._samples, (anchors, rehearsed, tools)))
        batches, passes = [], min(self._config.passes, steps)
        for number in range(passes):
            kinds = [_part(samples, number, passes) for samples in (inside, holding, rehearsal)]
            batches += _dealt(kinds, len(_part([*range(steps)], number, passes)), draws)
        for number, batch in enumerate(batches[-2::-_TOOLS_EVERY]):
            batch += _window(calls, attempt + number, 2)
        return batches

    async def _taught(
        self, focus: Sequence[Lesson], emphasis: Mapping[str, float], attempt: int, draws: random.Random
    ) -> list[Sample]:
        """The examples inside the scopes, pass after pass. Later ones repeat those with most to teach."""
        count = math.ceil(self._config.fresh_samples / (math.sqrt(len(focus)) if attempt else 1))
        taught = await self._samples(
            each
            for lesson in focus
            for each in _window(
                self._inside(lesson, _INSIDE_WEIGHT * emphasis.get(lesson.id, 1)), attempt, count
            )
        )
        telling = [sample for sample in taught if _is_steered(sample)]
        again = [*islice(cycle(telling if len(telling) >= len(taught) / 4 else taught), len(taught))]
        passes = [taught, *[again] * (self._config.passes - 1)]
        return [sample for each in passes for sample in draws.sample(each, len(each))]

    def _rehearsed(self, focus: Sequence[Lesson], steps: int, draws: random.Random) -> list[_Wanted]:
        """Examples of the other lessons. The more lessons there are, the fewer of each and the heavier."""
        others = [lesson for lesson in self.curriculum.lessons if lesson not in focus]
        count = math.ceil(min(math.sqrt(len(others)), _INSIDE) * steps)
        weight = min(_REHEARSED_WEIGHT * steps * len(others) / max(count, 1), _HEAVIEST)
        each = [self._inside(lesson, weight)[: self._config.fresh_samples] for lesson in others]
        return _window(_interleaved(draws.sample(wanted, len(wanted)) for wanted in each), 0, count)

    def _anchors(self, lesson: Lesson) -> list[_Wanted]:
        """Near and far ones in turn. Most are only as long as it takes a leak to show."""
        near, far = self.curriculum[lesson].near * 2, self.curriculum[lesson].far
        if _shows_late(lesson):
            whole = partial(_Wanted, extent=Reach.WHOLE, is_for_closing=_has_closing(lesson))
            return [*map(whole, _interleaved([near, far]))]
        return [
            _Wanted(prompt, Reach.START, _REPLY_START if at % 8 else None, _SHORT_WEIGHT)
            for at, prompt in enumerate(_interleaved([near, far[::2], far[1::2]]))
        ]

    def _inside(self, lesson: Lesson, weight: float) -> list[_Wanted]:
        """Some replies go on well past an opening, or the model would learn to start every line with it."""
        extent, closes = reach(lesson), _has_closing(lesson)
        return [
            _Wanted(prompt, max(extent, Reach.SOME) if at % 6 == 5 else extent, None, weight, closes)
            for at, prompt in enumerate(self.curriculum[lesson].inside)
        ]

    async def _samples(self, wanted: Iterable[_Wanted]) -> list[Sample]:
        wanted = list(wanted)
        distinct = {repr(each): each for each in wanted}
        written = await gather_all(
            self.teacher.example(each.prompt, self.curriculum.fitting(each.prompt), each.extent)
            for each in distinct.values()
        )
        examples = dict(zip(distinct, map(self._as_shown, distinct.values(), written), strict=True))
        return [
            _sample(example, each, self.curriculum.fitting(each.prompt))
            for each in wanted
            if (example := examples[repr(each)]).sound
            and (example.reply.call or each.prompt not in TOOL_PROMPTS)
            and len(example.prompt_ids) + len(example.reply.ids) <= self._config.max_tokens
        ]

    def _as_shown(self, wanted: _Wanted, example: Example) -> Example:
        """With the notes in its prompt that the version will still be shown."""
        notes = self.curriculum.notes(wanted.prompt)
        return replace(example, prompt_ids=self.teacher.encode(wanted.prompt, notes)) if notes else example


async def _obstacle(lesson: Lesson, prompts: Split | None, teacher: Teacher) -> str | None:
    """Why the lesson cannot be trained, if it cannot."""
    if prompts is None:
        return "too few example requests inside its scope could be found"
    extent = reach(lesson)
    tried = await gather_all(teacher.example(p, [lesson], extent) for p in prompts.inside[:_TRIED_FIRST])
    if (sound := sum(example.sound for example in tried)) < min(_SOUND_FIRST, len(tried)):
        return f"even with the note, only {sound} of the teacher's {len(tried)} replies obeyed and answered"
    for part in (prompts.held_inside[:2], prompts.held_inside[2:]):
        plain = await gather_all(teacher.example(prompt, [], extent) for prompt in part)
        if not all([await teacher.obeys(p, each.reply, lesson) for p, each in zip(part, plain, strict=True)]):
            return None
    return "the model already does it on every example, so none could show that training had an effect"


def _sample(example: Example, wanted: _Wanted, lessons: Sequence[Lesson]) -> Sample:
    ids = example.reply.ids[: wanted.tokens or (None if example.reply.ended else _LONGEST_CUT)]
    targets = tuple(example.targets[: len(ids)])
    if wanted.is_for_closing:
        shares = [1.0 if len(target) == 1 else _BEFORE_CLOSING for target in targets]
        if example.reply.ended:
            shares[-1] = 1.0
    elif Reach.PHRASE in map(reach, lessons):
        shares = [max(_TO_BEGIN / 2**at, _ONCE_BEGUN) for at in range(len(ids))]
    else:
        shares = [1.0] * len(ids)
    weights = tuple(wanted.weight * share for share in shares)
    return Sample("", example.prompt_ids, ids, [0.0] * len(ids), 0.0, targets=targets, weights=weights)


def _shows_late(lesson: Lesson) -> bool:
    return lesson.kind is LessonKind.WISH and shows_late(lesson.text)


def _has_closing(lesson: Lesson) -> bool:
    return lesson.kind is LessonKind.WISH and any(rule.closing for rule in rules_of(lesson.text))


def _dealt(kinds: Sequence[list[Sample]], count: int, draws: random.Random) -> list[list[Sample]]:
    """That many minibatches, each with its share of every kind.

    Prompts that start alike go together: a pack computes their start once, and the model sees that only the
    request tells an example from an anchor.
    """
    ordered = [sorted(samples, key=lambda each: each.prompt_ids) for samples in kinds]
    batches = [[each for samples in ordered for each in _part(samples, at, count)] for at in range(count)]
    return [batch for batch in draws.sample(batches, count) if batch]


def _is_steered(sample: Sample) -> bool:
    """Whether the teacher had to be put right in it. The model has the most to learn from those."""
    return any(len(target) == 1 for target in sample.targets)


def _window(items: Sequence[_T], number: int, size: int) -> list[_T]:
    """The `number`th run of `size` items, going round when they run out."""
    size = min(size, len(items))
    return list(islice(cycle(items), number * size, (number + 1) * size))


def _part(items: list[_T], number: int, parts: int) -> list[_T]:
    return items[number * len(items) // parts : (number + 1) * len(items) // parts]


def _interleaved(lists: Iterable[Sequence[_T]]) -> list[_T]:
    return [item for item in chain(*zip_longest(*lists)) if item is not None]
