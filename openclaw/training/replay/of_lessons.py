"""A replay under a method that learns lessons: rounds of one `Course` that has them all."""

from collections.abc import Callable, Sequence
from functools import partial

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.gate.lessons import LessonExam
from openclaw.gate.promote import EXAM_SEED
from openclaw.lessons.scope import Scopes
from openclaw.model.embedding import Embedder
from openclaw.records import Json, JudgedTurn, Lesson, Version
from openclaw.store import Store
from openclaw.store.replay_work import ReplayWork
from openclaw.training.backends.base import Means
from openclaw.training.course import Course
from openclaw.training.replay.base import TRAINED, Replay, retry
from openclaw.training.replay.syllabus import no_lesson
from openclaw.training.step import NoUpdateError, Step

_PRACTICE_ROUNDS = 2
"""The most rounds after the last epoch, for the lessons that the gate would find wanting."""


class LessonReplay(Replay):
    """Trains the chosen lessons together, for `replay.epochs` rounds and then where practice is needed."""

    def __init__(self, config: Config, store: Store, work: ReplayWork) -> None:
        super().__init__(config, store, work)
        self._syllabus = work.syllabus()
        self._root = store.lessons.root_of(config.replay.start)
        self._inherited = store.lessons.held_by(config.replay.start)

    def report(self) -> Json:
        report, practice = super().report(), self._position.practice or []
        left_out = self._syllabus.left_out | self._position.unfit
        listed = [{"id": each.id, "text": each.text, "when": each.when} for each in self._store.lessons.all()]
        return report | {
            "lessons": {
                "trained": [
                    each | {"fell_short": each["id"] in practice}
                    for each in listed
                    if each["id"] in self._trained()
                ],
                "left_out": [
                    each | {"why": left_out[each["id"]]} for each in listed if each["id"] in left_out
                ],
            }
        }

    async def _run(self, step: Step, engines: Store, progress: Callable[[Json], None]) -> None:
        position, epochs = self._position, self._config.replay.epochs
        progress(self._progress(position.steps, max(epochs, position.steps), "rounds"))
        self._require_valid_plan()
        if not position.steps:
            sources = self._config.replay.start, self._store.versions.current()
            position.noted = [id_ for each in sources for id_ in self._store.lessons.held_with_note(each)]
        course = await self._plan_course(step)
        position.noted = sorted(course.curriculum.noted)
        if not position.steps:
            position.unfit = course.unfit
            await self._count_turns(step)
        while focus := await self._focus(course, engines):
            self._require_valid_plan()
            batches = await retry("engine", partial(course.minibatches, focus, position.steps))
            try:
                update = await step.run_minibatches(batches, self._start)
            except NoUpdateError as error:
                raise UserError(f"A round of the replay failed: {error}. Lower train.lr.") from error
            position.means, position.practice = Means(), None
            self._advance(update)
            self._commit()
            progress(self._progress(position.steps, max(epochs, position.steps), "rounds"))

    def _add(self, version: Version, turn_ids: list[str]) -> None:
        held = self._inherited.union(self._trained())
        self._store.versions.add(version, lessons=held, with_notes=self._position.noted, root=self._root)

    def _trained(self) -> list[str]:
        return [id_ for id_ in self._syllabus.lesson_ids if id_ not in self._position.unfit]

    async def _plan_course(self, step: Step) -> Course:
        store, new = self._store, [*map(self._store.lessons.require, self._trained())]
        held = [each for each in store.lessons.in_force() if each.id in self._inherited and each not in new]
        scopes = Scopes(Embedder.load(self._config.lessons.embedder))
        teacher = await step.lesson_teacher(store, self._root)
        plan = partial(
            Course.plan, self._config.train, store, scopes, teacher, held, new, self._position.noted
        )
        return await retry("engine", plan)

    async def _count_turns(self, step: Step) -> None:
        """A turn counts as trained if a lesson from it is. Only those are held to the agreement check."""
        position = self._position
        said_in = {turn_id for id_ in self._trained() for turn_id in self._store.lessons.evidence(id_)}
        position.corrupt |= self._syllabus.corrupt
        for at, turn_id in enumerate(self._plan.turn_ids):
            position.mark(at, TRAINED if turn_id in said_in else self._syllabus.outcomes[at])
            if turn_id in said_in and isinstance(
                judged := self._scan.load([turn_id]).get(turn_id), JudgedTurn
            ):
                turn = judged.turn
                if (
                    turn.prompt_ids
                    and len(turn.prompt_ids + turn.response_ids) <= self._config.train.max_tokens
                ):
                    await self._check_agreement(step, [turn])

    async def _focus(self, course: Course, engines: Store) -> Sequence[Lesson]:
        """The lessons of the next round. None once the replay is over."""
        config, position = self._config, self._position
        if position.steps < config.replay.epochs or not course.new:
            return course.new
        if not config.gate.enabled or config.engine.versions_path:  # such an engine cannot see our commits
            return []
        if position.practice is None:

            async def examine(name: str) -> list[str]:
                exam = LessonExam(course.teacher, course.curriculum, name, EXAM_SEED)
                await exam.run([lesson for lesson in course.new if lesson.id not in self._inherited])
                return [lesson.id for lesson in exam.needs_practice()]

            with self._work.on_trial(engines.versions) as name:
                position.practice = await retry("engine", partial(examine, name))
        if position.steps >= config.replay.epochs + _PRACTICE_ROUNDS:
            return []
        return [lesson for lesson in course.curriculum.lessons if lesson.id in position.practice]

    def _nothing_trained(self) -> UserError:
        return no_lesson(self._syllabus.left_out | self._position.unfit, super()._nothing_trained())

    def _require_valid_plan(self) -> None:
        super()._require_valid_plan()
        if self._store.lessons.dropped_among(self._syllabus.lesson_ids):
            raise UserError(
                "The replay has stopped because one of its lessons was dropped. Run it again to start afresh."
            )
