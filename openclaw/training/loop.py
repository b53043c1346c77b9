"""The online loop: take the batch that is due, run the step, pass the gate, publish."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal, TypeVar

from openclaw.config import Config
from openclaw.config.train import TrainConfig
from openclaw.engine.client import EngineError
from openclaw.engine.router.client import replica_clients
from openclaw.errors import UserError
from openclaw.gate.checks import Gate
from openclaw.model.codec import Codec
from openclaw.records import Check, Exclusion, JudgedTurn, Sample, Standing, Version
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.health import Health
from openclaw.training.batch import Batch, is_stale, to_sample
from openclaw.training.methods import method_of
from openclaw.training.step import NoUpdateError, Step, Update, is_transient, load_version

log = logging.getLogger(__name__)

Phase = Literal["starting", "idle", "training", "publishing", "halted"]

_T = TypeVar("_T")
_POLL_S = 0.25
_RETRY_S = 2.0
_STORE_RETRY_S = 30.0
_REFUSALS = 3
"""Training stops after a server has refused the same call this often, since its setup must be wrong."""
_ATTEMPTS_BEFORE_ALERT = 15
_REJECTIONS_BEFORE_ALERT = 3


class Trainer:
    """Trains on ready turns as they arrive, and publishes versions. The caller holds the `trainer` lock."""

    def __init__(self, config: Config, store: Store) -> None:
        self._config = config
        self._store = store
        self._status = TrainerStatus(store.health, config.train)
        self._codec = Codec.load(config.model)
        self._gate = Gate(config, store, self._codec)
        self._step = Step(config, store, self._codec, self._retry, online=True)

    async def open(self) -> None:
        """Remove any candidate that a crash left behind, and load the model."""
        self._store.versions.discard_candidate()
        # A version that does not fit the settings fails now, and not at the first step.
        load_version(self._store, self._store.versions.current(), self._config)
        await self._step.open()
        self._status.enter("idle")

    async def close(self) -> None:
        await self._step.close()

    async def run(self) -> None:
        """Train until cancelled. An error that only the user can fix halts it, and the turns stay ready."""
        while True:
            try:
                if not await self.step():
                    await asyncio.sleep(_POLL_S)
            except UserError as error:
                log.error("Training has stopped: %s", error)
                self._status.halt(str(error))
                await self.close()
                await asyncio.Event().wait()
            except STORE_ERRORS as error:
                log.error("The step could not be stored: %s", error)
                with suppress(*STORE_ERRORS):
                    self._store.health.alert("trainer_store", f"An update could not be stored ({error}).")
                await asyncio.sleep(_STORE_RETRY_S)

    async def step(self) -> bool:
        """Train on the next batch and publish the result. Returns False if no batch is due."""
        if self._store.versions.is_paused():
            return False
        parent = self._store.versions.current()
        if (batch := self._next_batch(parent)) is None:
            return False
        try:
            self._status.enter("training")
            started = time.monotonic()
            update = await self._step.run(batch, load_version(self._store, parent, self._config))
            self._status.enter("publishing")
            await self._publish(parent, batch, update, train_s=time.monotonic() - started)
        except NoUpdateError as error:
            self._exclude(batch, error.reason, str(error))
        finally:
            self._store.versions.discard_candidate()
            self._status.enter("idle")
        return True

    def _next_batch(self, parent: str) -> Batch | None:
        """The batch that is due for training `parent`, if any. Excludes the ready turns that are unusable."""
        store, train = self._store, self._config.train
        while store.turns.batch_due(train.full_batch, train.quiet_s, train.eager):
            batch = Batch(history=partial(store.versions.hinted_turns, parent))
            ready = store.turns.ready(train.full_batch)
            for judged in ready:
                if isinstance(sample := self._sample(judged, parent), Exclusion):
                    store.turns.exclude([judged], sample)
                else:
                    batch.add(judged, sample)
            if ready and batch.turns == ready:
                return batch
        return None

    def _sample(self, judged: JudgedTurn, parent: str) -> Sample | Exclusion:
        train, depth, sampled_by = self._config.train, self._store.versions.depth, judged.turn.policy_version
        # 0 only for the very version being trained, whose log-probabilities the trainer must reproduce.
        staleness = 0 if sampled_by == parent else max(1, abs(depth(parent) - depth(sampled_by)))
        signal = method_of(train).signal(judged.verdict)
        if signal and is_stale(judged, staleness, train.max_staleness):
            return Exclusion.STALE
        return to_sample(judged, signal, self._codec, self._config, staleness)

    async def _publish(self, parent: str, batch: Batch, update: Update, train_s: float) -> None:
        """Write the update as a candidate, run the gate on it, and make it the serving version.

        It is dropped if the gate rejects it, or if a rollback, a pause or `forget` came during the step.
        """
        versions, started = self._store.versions, time.monotonic()
        with versions.write_candidate(parent) as (name, folder):
            update.save(folder)
        checks = await self._retry("engine", lambda: self._examine(name))
        version = Version(
            name=name,
            parent=parent,
            depth=versions.depth(parent) + 1,
            created_at=time.time(),
            method=self._config.train.method,
            turns=len(batch.turns),
            metrics=update.metrics | {"train_s": train_s, "gate_s": time.monotonic() - started},
            checks=tuple(checks),
            flow_run=self._store.health.note("flow_run"),
        )
        with self._store.ledger.transaction():
            if versions.step_is_void(parent, batch.turns + batch.recalled):
                self._status.skipped("a rollback, a pause or `forget` came first, and its turns wait")
            elif version.objection:
                versions.add(replace(version, standing=Standing.REJECTED, kept=False))
                self._exclude(batch, Exclusion.REJECTED, version.objection)
            else:
                versions.publish(version, batch.turns)
                self._status.published(version)
        versions.prune(self._config.retention.versions)

    async def _examine(self, name: str) -> list[Check]:
        async with replica_clients(self._store) as replicas:
            return await self._gate.examine(replicas, name)

    def _exclude(self, batch: Batch, reason: Exclusion, why: str) -> None:
        with self._store.ledger.transaction():
            self._store.turns.exclude(batch.turns, reason)
            if reason is Exclusion.NO_SIGNAL:
                self._status.skipped(why)
            else:
                self._status.rejected(why)

    async def _retry(self, server: str, call: Callable[[], Awaitable[_T]]) -> _T:
        """The loop's `Retry`: wait for a server that is down for as long as it takes, with an alert."""
        outages = refusals = 0
        while True:
            try:
                result = await call()
            except EngineError as error:
                if is_transient(error):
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


class TrainerStatus:
    """Records the trainer's phase, last step and alerts in the store, where `status` reads them."""

    def __init__(self, health: Health, config: TrainConfig) -> None:
        self._health = health
        health.clear("trainer_halted")
        self._set(
            phase="starting",
            method=config.method,
            needs_hints=config.traits.needs_hints,
            learns_lessons=config.traits.learns_lessons,
            backend=config.backend,
            batch_size=config.full_batch,
            eager=config.eager,
            quiet_s=config.quiet_s,
        )

    def enter(self, phase: Phase) -> None:
        self._set(phase=phase)

    def halt(self, why: str) -> None:
        self._health.alert("trainer_halted", f"Training has stopped until the next start. {why}")
        self.enter("halted")

    def published(self, version: Version) -> None:
        log.info("Published %s: %s", version.name, {name: round(x, 5) for name, x in version.metrics.items()})
        self._set(last_step=f"Published {version.name}.", metrics=version.metrics, rejected_in_a_row=0)
        self._health.clear("trainer_rejections")
        self._health.clear("trainer_store")

    def skipped(self, why: str) -> None:
        self._set(last_step=f"Published nothing: {why}.")

    def rejected(self, why: str) -> None:
        log.warning("A step was rejected: %s", why)
        in_a_row = self._health.note("trainer").get("rejected_in_a_row", 0) + 1
        self._set(last_step=f"Rejected: {why}.", rejected_in_a_row=in_a_row)
        if in_a_row >= _REJECTIONS_BEFORE_ALERT:
            self._health.alert(
                "trainer_rejections", f"The last {in_a_row} updates were rejected, the latest because {why}."
            )

    def _set(self, **values: object) -> None:
        self._health.set_note("trainer", (self._health.note("trainer") or {}) | values)
