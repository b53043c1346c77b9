"""The online trainer, which takes people in turn: one step for each who has one due, on one loaded model.

The steps are in `turn_loop`, or in `lesson_loop` for a method that learns lessons. Each sees one person's
store, and starts from that person's checkpoint, so nothing passes from one person to the next. The log names
their folder and not them, since it may be written after they are removed.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from openclaw.config import Config
from openclaw.engine.client import EngineError
from openclaw.errors import UserError
from openclaw.gate.checks import Gate
from openclaw.lessons.scope import Scopes
from openclaw.model.codec import Codec
from openclaw.model.embedding import Embedder
from openclaw.records import BASE
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.people import People
from openclaw.store.rota import Rota
from openclaw.training.lesson_loop import LessonTrainer
from openclaw.training.status import TrainerStatus, announce
from openclaw.training.step import Step, load_version
from openclaw.training.turn_loop import TurnTrainer

log = logging.getLogger(__name__)

_POLL_S = 0.25
_QUIET_POLL_S = 5.0
"""How often to look again at work that waits for a quiet moment."""
_RETRY_S = 30.0
_CRASHES = 3
"""A person whose steps have crashed the trainer this often in a row is halted, so that the others go on."""


class Trainer:
    """Trains and publishes versions for all the people of `store`. The caller holds the `trainer` lock."""

    def __init__(self, config: Config, store: Store) -> None:
        self._config = config
        self._people = People(store)
        self._rota = Rota(self._people)
        self._codec = Codec.load(config.model)
        self._gate = Gate(config, store, self._codec)
        self._step = Step(config, store, self._codec, TrainerStatus(store).retry, online=True)
        learns_lessons = config.train.traits.learns_lessons
        self._scopes = Scopes(Embedder.load(config.lessons.embedder)) if learns_lessons else None
        self._current: Store | None = None
        """Whose turn it is."""
        self._stepped: Store | None = None
        """Who has just had a step."""
        is_exact = config.model.dtype == "float32" and config.train.quantize != "nf4"
        self._trusts_engine = is_exact or config.train.is_full or config.engine.kind == "builtin"
        """Whether no adapter can be skipped unseen. The built-in engine refuses one that does not fit."""
        self._cleaned: set[str] = set()
        self._halted_on: dict[str, str] = {}
        """By person id, the version that was serving when their training halted."""

    async def open(self) -> None:
        """Clear what the last trainer left behind, and load the model."""
        self._refresh()
        owner = self._people.owner
        if not self._people.several():  # a version that does not fit fails now, and not at the first step
            load_version(owner, owner.versions.current(), self._config)
        await self._step.open()
        announce(owner.health, self._config.train, starting=False)

    async def close(self) -> None:
        await self._step.close()

    async def run(self) -> None:
        """Train until cancelled. A failure holds up only the person whose step it was, and loses no turn."""
        while True:
            try:
                if not await self._step_and_recover():
                    await asyncio.sleep(_POLL_S)
            except STORE_ERRORS as error:
                log.error("The list of people cannot be read: %s", error)
                await asyncio.sleep(_RETRY_S)

    async def step(self) -> bool:
        """Run a step for the first person in line who has one due. Returns False if nobody has."""
        self._current = None
        self._refresh()
        while store := self._rota.take():
            self._current = store
            try:
                if await self._step_for(store):
                    self._stepped = store
                    return True
            except Exception:
                if not store.is_removed():  # after which any part of their step may fail, in any way
                    raise
        return False

    def _refresh(self) -> None:
        """Whoever has just had a step goes last, behind those who came during it."""
        for store in self._rota.refresh():
            with suppress(*STORE_ERRORS):  # it fails again in their turn
                self._clean_up_once(store)
        if self._stepped:
            self._rota.keep(self._stepped)
            self._stepped = None

    def _clean_up_once(self, store: Store) -> None:
        if store.person_id not in self._cleaned:
            store.versions.discard_candidate()
            TrainerStatus(store).reset()
            self._cleaned.add(store.person_id)

    async def _step_for(self, store: Store) -> bool:
        self._clean_up_once(store)
        status = TrainerStatus(store)
        if halted_on := self._halted_on.get(store.person_id):
            if halted_on == store.versions.current():
                return False
            status.reset()
            del self._halted_on[store.person_id]
        if store.versions.is_paused():
            return False
        await self._step.turn_to(store, status.retry)
        if not self._trusts_engine:
            await self._try_engine(store, status)
        parts = self._config, store, self._step, self._gate.for_person(store), status
        trainer = LessonTrainer(*parts, self._scopes) if self._scopes else TurnTrainer(*parts, self._codec)
        if await trainer.step():
            status.survived()
            return True
        if store.lessons.training_due() if self._scopes else store.turns.counts().ready:
            self._rota.again(store, min(self._config.train.quiet_s, _QUIET_POLL_S))
        return False

    async def _try_engine(self, store: Store, status: TrainerStatus) -> None:
        """In low precision noise may hide a skipped layer, so see once that each kind has its effect."""
        gate = self._gate.for_person(store)
        for kind, canary in (await self._step.canaries()).items():
            try:
                with store.versions.write_candidate(BASE) as (name, folder):
                    canary.save(folder)
                has_effect = await status.retry("engine", partial(gate.shows_effect, name))
            finally:
                store.versions.discard_candidate()
            if not has_effect:
                raise UserError(
                    f"The engine cannot serve adapters of {self._config.model.name}: it loads one, and skips "
                    f"its {kind} layers. Use another version of vLLM, or another model."
                )
        self._trusts_engine = True

    async def _step_and_recover(self) -> bool:
        try:
            return await self.step()
        except Exception as error:
            if (store := self._current) is None:
                raise
            try:
                if not await self._recover(store, error):
                    raise
            except STORE_ERRORS:
                self._rota.rest(store, _RETRY_S)
            return True

    async def _recover(self, store: Store, error: Exception) -> bool:
        """Deal with what a person's step raised. False for an unknown error, which needs a fresh process."""
        if isinstance(error, UserError):
            await self._halt(store, str(error))
        elif isinstance(error, EngineError):
            log.warning("The step in %s is put off: %s", store.data_dir, error)
            self._rota.rest(store, _RETRY_S)
        elif isinstance(error, STORE_ERRORS):
            log.error("The step in %s could not be stored: %s", store.data_dir, error)
            self._rota.rest(store, _RETRY_S)
            store.health.alert("trainer_store", f"An update could not be stored ({error}).")
        elif self._people.several() and TrainerStatus(store).crashed() >= _CRASHES:
            log.error("The step in %s has crashed again.", store.data_dir, exc_info=error)
            await self._step.close()  # its state is unknown, so the next step loads the model again
            await self._halt(store, "Its step keeps crashing, and the trainer's log says how.")
        else:
            return False
        return True

    async def _halt(self, store: Store, why: str) -> None:
        log.error("Training has stopped in %s: %s", store.data_dir, why)
        TrainerStatus(store).halt(why)
        self._halted_on[store.person_id] = store.versions.current()
        if all(person.id in self._halted_on for person in self._people.all()):
            await self._step.close()  # to free its memory
