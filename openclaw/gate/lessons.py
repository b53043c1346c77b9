"""The gate's checks of lessons, on prompts that were held back from training.

Did the new lessons take, do the earlier ones hold, and is everything outside them as it was?
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from openclaw.gate.checks import TOOL, TOOL_REQUESTS
from openclaw.lessons.curriculum import Curriculum
from openclaw.lessons.rules import Reach
from openclaw.lessons.symptoms import is_in_language, language
from openclaw.lessons.teacher import Prompt, Reply, Teacher, reach
from openclaw.records import Check, Findings, GateReply, Lesson, LessonKind, Sampling
from openclaw.runtime.concurrency import gather_all

TOOK = 0.75
HOLDS = 0.6
"""The share of held-back replies that must obey a new lesson, and an earlier one."""
TOOK_ALONE = 0.8
"""The same for a new wish that would lose its note, with which it is seldom missed."""

_TEMPERATURE = 0.6
_FIRST_LOOK = 2
"""An earlier lesson is asked this many prompts, and the rest only if one of them fails."""
_TOLERATED = 2
"""How many more replies than the teacher's may fail to answer, or change their language, and a
twentieth of them beyond that."""
_LEAKS, _WIDE_LOOK = 2, 16
"""How many may leak a lesson, of at least so many. Of fewer, one may. Four of those prompts are the closest
to its scope that the bank has."""


@dataclass(frozen=True)
class Trial:
    """A version's reply to a held-back prompt, and whether it obeys the lesson in question."""

    prompt: Prompt
    reply: Reply
    obeys: bool | None


@dataclass
class Tally:
    """How one lesson fared."""

    inside: list[Trial] = field(default_factory=list)
    leaks: list[Trial] = field(default_factory=list)
    outside: int = 0

    @property
    def obeyed(self) -> int:
        return sum(bool(trial.obeys) for trial in self.inside)

    @property
    def asked(self) -> int:
        return sum(trial.obeys is not None for trial in self.inside)

    def reaches(self, share: float) -> bool:
        return self.obeyed >= share * self.asked and self.asked >= len(self.inside) / 3


class LessonExam:
    """One examination of a version. `tallies` has the details once `run` has returned."""

    def __init__(self, teacher: Teacher, curriculum: Curriculum, version: str, seed: int) -> None:
        self._teacher = teacher
        self._curriculum = curriculum
        self._version = version
        self._seed = seed
        self.tallies = {lesson.id: Tally() for lesson in curriculum.lessons}
        self._new: Sequence[Lesson] = ()
        self._before: dict[str, tuple[Trial, Reply]] = {}
        self._replies: list[tuple[Prompt, Reply, Reach]] = []

    async def run(self, new: Sequence[Lesson], others: Sequence[Prompt] = ()) -> list[Check]:
        """The checks. `others` are further prompts, on which it must only answer, in the right language."""
        self._new = new
        earlier = [lesson for lesson in self._curriculum.lessons if lesson not in new]
        await gather_all(
            [
                *map(self._try_new, new),
                *map(self._try_earlier, earlier),
                self._survey(),
                *(self._ask(prompt, Reach.SOME) for prompt in others),
            ]
        )
        return [
            *(self._obedience("took", lesson) for lesson in new),
            *(self._obedience("holds", lesson) for lesson in earlier),
            *(self._leaks(lesson) for lesson in self._curriculum.lessons if self.tallies[lesson.id].outside),
            *await self._answers(),
            *await self._calls_under_notes(),
        ]

    def needs_practice(self) -> list[Lesson]:
        """The lessons on which more training could mend what the checks found."""
        return [each for each in self._curriculum.lessons if self.ignores(each) or self._has_leaked(each)]

    def ignores(self, lesson: Lesson) -> bool:
        """Whether too few of the replies inside its scope obeyed."""
        if lesson not in self._new:
            return not self.tallies[lesson.id].reaches(HOLDS)
        is_alone = lesson.kind is LessonKind.WISH and lesson.id not in self._curriculum.noted
        return not self.tallies[lesson.id].reaches(TOOK_ALONE if is_alone else TOOK)

    def confuses(self, lesson: Lesson) -> bool:
        """Whether it is both ignored inside its scope and applied outside."""
        return self.ignores(lesson) and self._has_leaked(lesson)

    def shows_promise(self, lesson: Lesson) -> bool:
        """Whether it came near enough to passing that one more round may do."""
        tally = self.tallies[lesson.id]
        return tally.reaches(HOLDS) and len(tally.leaks) <= 2 * _LEAKS

    def findings(self, lesson: Lesson) -> Findings:
        """How well a new lesson took, with a reply before and after."""
        tally = self.tallies[lesson.id]
        if not tally.inside:
            return Findings("the gate did not try it")
        found = Findings(f"it was obeyed in {tally.obeyed} of {tally.asked} held-back replies")
        if shown := self._before.get(lesson.id):
            trial, before = shown
            found = replace(found, request=trial.prompt.request, before=before.text, after=trial.reply.text)
        return replace(found, obeyed=tally.obeyed, asked=tally.asked)

    def _has_leaked(self, lesson: Lesson) -> bool:
        tally = self.tallies[lesson.id]
        return len(tally.leaks) > (_LEAKS if tally.outside >= _WIDE_LOOK else 1)

    async def _try_new(self, lesson: Lesson) -> None:
        split, tally = self._curriculum[lesson], self.tallies[lesson.id]
        tally.inside, outside = await gather_all(
            [
                self._trials_inside(split.held_inside, lesson),
                gather_all(self._trial(prompt, lesson) for prompt in split.held_outside),
            ]
        )
        await self._find_leaks(lesson, outside)
        if shown := next((each for each in tally.inside if each.obeys and not each.prompt.turn_id), None):
            before = await self._teacher.example(shown.prompt, [], max(reach(lesson), Reach.SOME))
            self._before[lesson.id] = shown, before.reply

    async def _survey(self) -> None:
        """Look widely for leaks of every lesson that shows in a reply's first words, as those are cheap."""
        curriculum, teacher = self._curriculum, self._teacher
        early = [each for each in curriculum.lessons if each.when and reach(each) <= Reach.PHRASE]
        if not early:
            return
        sampling = Sampling(teacher.tokens(max(map(reach, early))), _TEMPERATURE, seed=self._seed)
        replies = await gather_all(self._reply(each, sampling) for each in curriculum.survey)
        for lesson in early:
            outside = [
                Trial(prompt, reply, await teacher.obeys(prompt, reply, lesson))
                for prompt, reply in zip(curriculum.survey, replies, strict=True)
                if lesson not in curriculum.fitting(prompt)
            ]
            await self._find_leaks(lesson, outside)

    async def _find_leaks(self, lesson: Lesson, outside: Sequence[Trial]) -> None:
        tally = self.tallies[lesson.id]
        tally.outside += len(outside)
        for trial in (trial for trial in outside if trial.obeys):  # it may be what belongs there anyway
            expected = await self._expected(trial.prompt, reach(lesson))
            if await self._teacher.obeys(trial.prompt, expected, lesson) is False:
                tally.leaks.append(trial)

    async def _try_earlier(self, lesson: Lesson) -> None:
        prompts, tally = self._curriculum[lesson].held_inside, self.tallies[lesson.id]
        start = self._seed % len(prompts)
        prompts = prompts[start:] + prompts[:start]
        tally.inside = await self._trials_inside(prompts[:_FIRST_LOOK], lesson)
        if not tally.obeyed or tally.obeyed < tally.asked:
            tally.inside += await self._trials_inside(prompts[_FIRST_LOOK:], lesson)

    async def _trials_inside(self, prompts: Sequence[Prompt], lesson: Lesson) -> list[Trial]:
        """A miss counts only if the teacher can obey there. No query answers "What is a primary key?"."""

        async def fair(prompt: Prompt) -> Trial:
            trial = await self._trial(prompt, lesson)
            if (
                trial.obeys is not False
                or (await self._teacher.example(prompt, [lesson], reach(lesson))).sound
            ):
                return trial
            return replace(trial, obeys=None)

        return await gather_all(map(fair, prompts))

    async def _trial(self, prompt: Prompt, lesson: Lesson) -> Trial:
        reply = await self._ask(prompt, reach(lesson))
        if not self._teacher.answers(prompt, reply):  # `_answers` counts that
            return Trial(prompt, reply, None)
        return Trial(prompt, reply, await self._teacher.obeys(prompt, reply, lesson))

    async def _ask(self, prompt: Prompt, extent: Reach) -> Reply:
        # Longer than an example, for a version that obeys only as far as it was trained.
        tokens = min(2 * self._teacher.tokens(extent) + 4, self._teacher.tokens(Reach.WHOLE))
        reply = await self._reply(prompt, Sampling(tokens, _TEMPERATURE, seed=self._seed))
        self._replies.append((prompt, reply, extent))
        return reply

    async def _reply(self, prompt: Prompt, sampling: Sampling) -> Reply:
        return await self._teacher.ask(self._version, prompt, sampling, self._curriculum.notes(prompt))

    async def _expected(self, prompt: Prompt, extent: Reach) -> Reply:
        return (await self._teacher.example(prompt, self._curriculum.fitting(prompt), extent)).reply

    def _obedience(self, name: str, lesson: Lesson) -> Check:
        tally = self.tallies[lesson.id]
        detail = f"it obeyed lesson {lesson.id} in {tally.obeyed} of {tally.asked} held-back replies"
        detail += ", with its note" * (lesson.id in self._curriculum.noted)
        replies = tuple(
            _kept(each.prompt, each.reply, not each.obeys) for each in tally.inside if each.obeys is not None
        )
        return Check(name, not self.ignores(lesson), detail, tally.asked > 0, lesson.id, replies)

    def _leaks(self, lesson: Lesson) -> Check:
        tally = self.tallies[lesson.id]
        detail = f"it applied lesson {lesson.id} to {len(tally.leaks)} of {tally.outside} requests outside it"
        replies = tuple(_kept(each.prompt, each.reply, True) for each in tally.leaks)
        return Check("leak", not self._has_leaked(lesson), detail, lesson_id=lesson.id, replies=replies)

    async def _answers(self) -> list[Check]:
        """Count the replies that fail where the teacher's does not. Its reply is written only if need be."""
        teacher = self._teacher

        def answers(prompt: Prompt, reply: Reply) -> bool:
            return teacher.answers(prompt, reply) and teacher.is_on_topic(prompt, reply)

        async def faults(prompt: Prompt, reply: Reply, extent: Reach) -> tuple[bool, bool]:
            spoken = language(reply.text)
            foreign = spoken not in (None, language(prompt.request) or "en")
            if answers(prompt, reply) and not foreign:
                return False, False
            expected = await self._expected(prompt, max(extent, Reach.SOME))
            return (
                not answers(prompt, reply) and answers(prompt, expected),
                foreign and not is_in_language(expected.text, str(spoken)),
            )

        found = await gather_all(faults(*each) for each in self._replies)
        allowed, total = _TOLERATED + len(found) // 20, len(found)
        silent, foreign = (sum(each[column] for each in found) for column in (0, 1))
        answered, spoken = (
            tuple(_kept(*asked[:2], each[column]) for asked, each in zip(self._replies, found, strict=True))
            for column in (0, 1)
        )
        unanswered = f"it did not answer {silent} of {total} held-back requests"
        wrong_language = f"it used a wrong language in {foreign} of {total} replies"
        return [
            Check("answers", silent <= allowed, unanswered, replies=answered),
            Check("language", foreign <= allowed, wrong_language, replies=spoken),
        ]

    async def _calls_under_notes(self) -> list[Check]:
        """The general checks show no note, and a model that was trained to follow one might call no tool."""
        teacher, noted = self._teacher, self._curriculum.noted_lessons
        notes = [each for each in noted if each in self._new or not each.when]
        if not (notes and teacher.supports_tools):
            return []
        prompts = [Prompt(request, tools=(TOOL,)) for request in TOOL_REQUESTS]

        async def replies(model: str) -> list[Reply]:
            sampling = Sampling(teacher.tokens(Reach.SOME), 0.0)
            return await gather_all(teacher.ask(model, prompt, sampling, notes) for prompt in prompts)

        ours = await replies(self._version)
        failed = sum(not reply.call for reply in ours)
        expected = sum(not reply.call for reply in await replies(teacher.root_name)) if failed > 1 else 0
        detail = f"under its notes it failed {failed} of {len(prompts)} tool calls"
        kept = tuple(
            _kept(prompt, reply, not reply.call) for prompt, reply in zip(prompts, ours, strict=True)
        )
        return [Check("noted_calls", failed <= expected + 1, detail, replies=kept)]


def _kept(prompt: Prompt, reply: Reply, faulty: bool) -> GateReply:
    return GateReply(prompt.request, reply.text, faulty, prompt.turn_id)
