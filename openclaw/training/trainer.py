"""The trainer's loop: take a batch, update, pass the gate, publish."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.engine.client import EngineError, EngineUnavailable
from openclaw.engine.remote import door_client, replica_clients
from openclaw.errors import UserError
from openclaw.promotion.gate import Gate
from openclaw.promotion.probe import Probe
from openclaw.records import BASE, Check, Exclusion, Sample, Standing, Version
from openclaw.store import STORE_ERRORS, Store
from openclaw.training.backend import NonFiniteError
from openclaw.training.batches import Batch, next_batch
from openclaw.training.fresh import fresh_samples
from openclaw.training.learner import Learner
from openclaw.training.methods import teaches
from openclaw.training.progress import Progress
from openclaw.training.teacher import TeacherClient

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_POLL_S = 0.25
_RETRY_S = 2.0
_STORE_RETRY_S = 30.0
_REFUSALS = 3
"""An engine that refuses a request this often is set up wrongly."""
_ATTEMPTS_BEFORE_ALERT = 15


class Trainer:
    """The caller holds the `trainer` lock of the store."""

    def __init__(self, config: Config, store: Store) -> None:
        self._config = config
        self._store = store
        self._progress = Progress(store.health, config.train)
        self._codec = Codec.load(config.model)
        self._gate = Gate(config, store, self._codec)
        self._learner = Learner(config, store, Probe.build(self._codec))
        self._teacher = TeacherClient(config.teacher, store, self._codec) if config.teacher.served else None

    async def open(self) -> None:
        self._store.versions.discard_candidate()
        await self._patiently("engine", self._learner.open)
        self._progress.enter("idle")

    async def close(self) -> None:
        await self._learner.close()
        if self._teacher:
            await self._teacher.engine.close()

    async def run(self) -> None:
        """Train until cancelled. What only the user can fix stops training, and leaves the turns ready."""
        while True:
            try:
                if not await self.step():
                    await asyncio.sleep(_POLL_S)
            except UserError as error:
                log.error("Training has stopped: %s", error)
                self._progress.halt(str(error))
                await self.close()
                await asyncio.Event().wait()
            except STORE_ERRORS as error:
                log.error("The step could not be stored: %s", error)
                with suppress(*STORE_ERRORS):
                    self._store.health.alert("trainer_store", f"An update could not be stored ({error}).")
                await asyncio.sleep(_STORE_RETRY_S)

    async def step(self) -> bool:
        """Consume the batch that is due. False if none is."""
        if self._store.versions.is_paused():
            return False
        parent = self._store.versions.current()
        batch = next_batch(self._store, self._codec, self._config, parent)
        if batch is None:
            return False
        if not teaches(self._config.train.method, batch.samples):
            self._store.turns.exclude(batch.turns, Exclusion.NO_SIGNAL)
            self._progress.skipped(
                "its turns were all approved, and `distill` changes nothing without a hint"
            )
            return True
        try:
            self._progress.enter("training")
            await self._train(parent, batch)
        finally:
            self._store.versions.discard_candidate()
            self._progress.enter("idle")
        return True

    async def _train(self, parent: str, batch: Batch) -> None:
        started = time.monotonic()
        samples = await self._patiently(
            "teacher" if self._teacher else "engine", lambda: self._ask_teacher(batch.samples)
        )
        try:
            update = await self._patiently("engine", lambda: self._learner.update(parent, samples))
        except NonFiniteError as error:
            self._reject(batch, Exclusion.NON_FINITE, str(error))
            return

        self._progress.enter("publishing")
        trained = time.monotonic()
        versions = self._store.versions
        with versions.write_candidate(parent) as (name, folder):
            update.save(folder)
        checks = await self._patiently("engine", lambda: self._examine(name))
        version = Version(
            name=name,
            parent=parent,
            depth=versions.depth(parent) + 1,
            created_at=time.time(),
            method=self._config.train.method,
            turns=len(batch.turns),
            metrics=update.metrics | {"train_s": trained - started, "gate_s": time.monotonic() - trained},
            checks=tuple(checks),
            flow_run=self._store.health.note("flow_run"),
        )
        with self._store.ledger.transaction():
            if versions.is_overtaken(parent, batch.turns + batch.recalled):
                self._progress.skipped("a rollback, a pause or `forget` came first, and its turns wait")
            elif version.objection:
                versions.add(replace(version, standing=Standing.REJECTED, kept=False))
                self._reject(batch, Exclusion.REJECTED, version.objection)
            else:
                versions.publish(version, batch.turns)
                self._progress.published(version)
        versions.prune(self._config.retention.versions)

    async def _ask_teacher(self, samples: list[Sample]) -> list[Sample]:
        """Add fresh samples, and a served teacher's scores. The backend computes the frozen base's."""
        if teacher := self._teacher:
            model = await teacher.model()
            fresh = await fresh_samples(teacher.engine, model, samples, self._codec, self._config)
            return await teacher.annotate(samples + fresh, model)
        async with door_client(self._store) as door:
            return samples + await fresh_samples(door, BASE, samples, self._codec, self._config)

    async def _examine(self, name: str) -> list[Check]:
        async with replica_clients(self._store) as replicas:
            return await self._gate.examine(replicas, name)

    def _reject(self, batch: Batch, reason: Exclusion, why: str) -> None:
        with self._store.ledger.transaction():
            self._store.turns.exclude(batch.turns, reason)
            self._progress.rejected(why)

    async def _patiently(self, server: str, call: Callable[[], Awaitable[_T]]) -> _T:
        """Wait out a server that is down, for as long as it takes, and say so in the status."""
        outages = refusals = 0
        while True:
            try:
                result = await call()
            except EngineError as error:
                if _may_pass(error):
                    outages += 1
                elif (refusals := refusals + 1) == _REFUSALS:
                    advice = ", and keep teacher.max_tokens within its window" * (server == "teacher")
                    raise UserError(
                        f"The {server} refuses the trainer: {error} Run `openclaw-rl doctor`{advice}."
                    ) from error
                if outages == _ATTEMPTS_BEFORE_ALERT:
                    message = f"The trainer is waiting for the {server}: {error}"
                    self._store.health.alert("trainer_waiting", message)
            else:
                self._store.health.clear("trainer_waiting")
                return result
            await asyncio.sleep(_RETRY_S)


def _may_pass(error: EngineError) -> bool:
    """Whether the server is down, busy or failing, as opposed to refusing what we ask."""
    return isinstance(error, EngineUnavailable) or error.status in (408, 429) or (error.status or 0) >= 500
