"""The online steps of a method that learns lessons: bring the weights into line with the list of lessons."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from openclaw.config import Config
from openclaw.engine.router.client import replica_clients, warm_up
from openclaw.gate.checks import Gate
from openclaw.gate.lessons import LessonExam
from openclaw.lessons.retries import find_retry
from openclaw.lessons.scope import Scopes
from openclaw.model.codec import TemplateError
from openclaw.records import Check, Draft, Exclusion, Findings, Lesson, LessonState, Standing, Version
from openclaw.store import Store
from openclaw.store.lessons import LessonRefused
from openclaw.training.course import Course
from openclaw.training.rounds import MOST_ROUNDS, Round, next_round
from openclaw.training.status import TrainerStatus
from openclaw.training.step import NoUpdateError, Step, Update, load_version

log = logging.getLogger(__name__)

_PAGE = 16
_NO_EXAMPLE = "no example of it both obeys the other lessons and fits in train.max_tokens"


class StepVoid(Exception):
    """A rollback, a pause, `forget` or the loss of a lesson came during the step."""


class LessonTrainer:
    """Trains one lesson at a time into the serving version, and a dropped one out of it."""

    def __init__(
        self, config: Config, store: Store, step: Step, gate: Gate, status: TrainerStatus, scopes: Scopes
    ) -> None:
        self._config = config
        self._store = store
        self._step = step
        self._gate = gate
        self._status = status
        self._scopes = scopes
        self._forget_count = 0
        """As it was when the step began, which may have read the turns that are forgotten since."""

    async def step(self) -> bool:
        """Do the next thing that is due. Returns False if nothing is."""
        self.read_turns()
        self._forget_count = self._store.sessions.forget_count()
        if not self._store.lessons.training_due() or self._waits_for_more():
            return False
        try:
            self._status.enter("training")
            await self._train()
        except StepVoid:
            self._status.skipped("a rollback, a pause, `forget` or a dropped lesson came first")
        finally:
            self._store.versions.discard_candidate()
            self._status.enter("idle")
        return True

    def read_turns(self) -> None:
        """Look for tools' retries. No turn is trained as such, but one counts as trained with its lesson."""
        store = self._store
        while ready := store.turns.ready(_PAGE):
            retries = {each.turn.turn_id: retry for each in ready if (retry := find_retry(store, each))}
            with store.ledger.transaction():
                for turn_id, retry in retries.items():
                    self._add_retry(retry.draft, turn_id)
                store.turns.exclude(ready, Exclusion.NO_SIGNAL)

    def _add_retry(self, draft: Draft, turn_id: str) -> None:
        """One that the person dropped or rolled back does not return because the call fails again."""
        same = [
            each for each in self._store.lessons.all() if (each.text, each.when) == (draft.text, draft.when)
        ]
        if all(each.state in (LessonState.NOTED, LessonState.LEARNED) for each in same):
            with suppress(LessonRefused), self._store.ledger.transaction():
                self._store.lessons.add(draft, turn_id)

    def _waits_for_more(self) -> bool:
        """With `train.batch_size` set, as where a step holds chat up, a lesson waits for a quiet moment."""
        train, untrained = self._config.train, self._store.lessons.untrained()
        if train.eager or not 0 < len(untrained) < train.full_batch:
            return False
        return abs(time.time() - untrained[-1].created_at) < train.quiet_s

    async def _train(self) -> None:
        lessons, parent = self._store.lessons, self._store.versions.current()
        root = lessons.root_of(parent)
        learned = [lesson for lesson in lessons.in_force() if lesson.id in lessons.held_by(parent)]
        if not (lessons.stale_in(parent) or lessons.saw_forgotten(parent)):
            new = lessons.untrained()[0]
            held = [lesson for lesson in learned if lesson.id != new.id]
            if why := await self._learn(parent, parent, held, [new]):
                self._give_up(new, why)
            return
        start = self._last_clean(parent, learned)
        held = [lesson for lesson in learned if lesson.id in lessons.held_by(start)]
        new_again = [lesson for lesson in learned if lesson not in held and lesson.is_trainable]
        if new_again and not await self._learn(parent, start, held, new_again):
            return
        # The later lessons are notes again, and are learned one by one.
        if not held or await self._learn(parent, start, held, []):
            with self._store.ledger.transaction():
                self._require_valid(parent, [])
                self._store.versions.return_to_root()
                self._status.skipped(f"{root} serves again, without what was dropped or forgotten")

    def _last_clean(self, version: str, learned: Sequence[Lesson]) -> str:
        """The latest ancestor that was trained on no other lesson and no forgotten turn, or else the root."""
        store, wanted = self._store, {lesson.id for lesson in learned}
        root = store.lessons.root_of(version)
        while version != root and (record := store.versions.get(version)):
            is_clean = store.lessons.held_by(version) <= wanted and not store.lessons.saw_forgotten(version)
            if is_clean and record.kept and not store.versions.damage(version):
                return version
            version = record.parent
        return root

    async def _learn(self, parent: str, start: str, held: list[Lesson], new: list[Lesson]) -> str | None:
        """Train `new` on top of `start`, and publish it as the child of `parent`. If that fails, says why."""
        try:
            return await self._run_course(parent, start, held, new)
        except (NoUpdateError, TemplateError) as error:  # the next try would end in the same way
            self._status.rejected(why := str(error).rstrip("."))
            return why

    async def _run_course(self, parent: str, start: str, held: list[Lesson], new: list[Lesson]) -> str | None:
        store, config, started = self._store, self._config, time.monotonic()
        teacher = await self._step.lesson_teacher(store, store.lessons.root_of(parent))
        noted = store.lessons.held_with_note(parent) & {lesson.id for lesson in new}
        noted |= store.lessons.held_with_note(start)
        plan = partial(Course.plan, config.train, store, self._scopes, teacher, held, new, noted)
        course = await self._status.retry("engine", plan)
        if new and not course.new:
            self._status.skipped(why := course.unfit[new[0].id])
            return why
        first = now = Round(load_version(store, start, config), course.new, course.curriculum.noted)
        holds, gate_s = [*held, *course.new], 0.0  # also one that has no examples left to rehearse
        for number in range(MOST_ROUNDS):
            self._require_valid(parent, holds)
            update = await self._train_round(course, now)
            self._require_valid(parent, holds)
            self._status.enter("publishing")
            examined = time.monotonic()
            version, exam = await self._examine(parent, update, course, number)
            gate_s += time.monotonic() - examined
            log.info("Round %d: %s", number + 1, "; ".join(check.detail for check in version.checks))
            following = version.objection and course.new and next_round(first, now, update.state, exam)
            if not following:
                break
            now = following
        times = {"train_s": time.monotonic() - started - gate_s, "gate_s": gate_s, "rounds": number + 1}
        if not version.objection and start == parent:  # taking a lesson out waits for nothing
            await warm_up(store, version.name)
        self._record(replace(version, metrics=version.metrics | times), holds, course, exam)
        return version.objection or None

    async def _train_round(self, course: Course, now: Round) -> Update:
        self._status.enter("training")
        course.curriculum.noted = now.noted
        batches = await self._status.retry(
            "engine", partial(course.minibatches, now.focus, now.attempt, now.emphasis)
        )
        if now.focus and not (batches or now.attempt):
            raise NoUpdateError(Exclusion.NO_SIGNAL, _NO_EXAMPLE)
        return await self._step.run_minibatches(batches, now.state)

    async def _examine(
        self, parent: str, update: Update, course: Course, number: int
    ) -> tuple[Version, LessonExam]:
        """Write the update as a candidate, and run the checks of its lessons and then the general ones."""
        versions = self._store.versions
        with versions.write_candidate(parent) as (name, folder):
            update.save(folder)
        depth = versions.depth(parent) + 1

        async def examine() -> tuple[list[Check], LessonExam]:
            exam = LessonExam(course.teacher, course.curriculum, name, seed=depth * MOST_ROUNDS + number)
            # With nothing new these weights have passed before, and only chance could fail them now.
            checks = await exam.run(course.new) if self._config.gate.enabled and course.new else []
            if all(check.passed for check in checks):
                async with replica_clients(self._store) as replicas:
                    checks = await self._gate.examine(replicas, name) + checks
            return checks, exam

        checks, exam = await self._status.retry("engine", examine)
        version = Version(
            name=name,
            parent=parent,
            depth=depth,
            created_at=time.time(),
            method=self._config.train.method,
            turns=len({turn for lesson in course.new for turn in self._store.lessons.evidence(lesson.id)}),
            metrics=update.metrics,
            checks=tuple(checks),
            flow_run=self._store.health.note("flow_run"),
        )
        return version, exam

    def _record(self, version: Version, holds: list[Lesson], course: Course, exam: LessonExam) -> None:
        """Publish the version, or record its rejection, with how well each new lesson took."""
        store = self._store
        with store.ledger.transaction():
            self._require_valid(version.parent, holds)
            noted = course.curriculum.noted
            noted_again = set() if version.objection else noted - store.lessons.held_with_note(version.parent)
            for lesson in course.curriculum.lessons:
                if lesson in course.new or lesson.id in noted_again:
                    store.lessons.record_findings(lesson.id, exam.findings(lesson))
            if version.objection:
                store.versions.add(replace(version, standing=Standing.REJECTED, kept=False))
                self._status.rejected(version.objection)
            else:
                store.versions.publish(version, [], lessons=[each.id for each in holds], with_notes=noted)
                self._status.published(version)
        store.versions.prune(self._config.retention.versions, self._config.retention.full_gb)

    def _give_up(self, lesson: Lesson, why: str) -> None:
        if now := self._store.lessons.get(lesson.id):
            findings = now.findings or Findings("")
            attempts = (lesson.findings.attempts if lesson.findings else 0) + 1
            self._store.lessons.record_findings(
                lesson.id, replace(findings, detail=why, given_up=True, attempts=attempts)
            )

    def _require_valid(self, parent: str, lessons: Sequence[Lesson]) -> None:
        forgot = self._store.sessions.forget_count() != self._forget_count
        if forgot or self._store.versions.step_is_void(parent, [], [lesson.id for lesson in lessons]):
            raise StepVoid
