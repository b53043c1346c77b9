"""The online steps of a method that trains on turns: take the batch that is due, train, gate, publish."""

import time
from dataclasses import replace

from openclaw.config import Config
from openclaw.engine.router.client import replica_clients, warm_up
from openclaw.gate.checks import Gate
from openclaw.model.codec import Codec
from openclaw.records import Check, Exclusion, JudgedTurn, Sample, Standing, Version
from openclaw.store import Store
from openclaw.training.batch import Batch, is_stale, to_sample
from openclaw.training.methods import method_of
from openclaw.training.status import TrainerStatus
from openclaw.training.step import NoUpdateError, OutOfMemory, Step, Update, load_version

_SHORT_TURN = 1024


class TurnTrainer:
    """Trains one person's ready turns into their serving version."""

    def __init__(
        self, config: Config, store: Store, step: Step, gate: Gate, status: TrainerStatus, codec: Codec
    ) -> None:
        self._config = config
        self._store = store
        self._step = step
        self._gate = gate
        self._status = status
        self._codec = codec

    async def step(self) -> bool:
        """Train on the next batch and publish the result. Returns False if no batch is due."""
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
        except OutOfMemory:
            if not self._leave_out_longest(batch):
                raise
        finally:
            self._store.versions.discard_candidate()
            self._status.enter("idle")
        return True

    def _next_batch(self, parent: str) -> Batch | None:
        """The batch that is due for training `parent`, if any. Excludes the ready turns that are unusable."""
        store, train = self._store, self._config.train
        while store.turns.batch_due(train.full_batch, train.quiet_s, train.eager):
            batch = Batch()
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
        notes = self._store.shown.notes_of(judged.turn.turn_id)
        return to_sample(judged, signal, notes, self._codec, self._config, staleness)

    async def _publish(self, parent: str, batch: Batch, update: Update, train_s: float) -> None:
        """Write the update as a candidate, run the gate on it, and make it the serving version.

        It is dropped if the gate rejects it, or if a rollback, a pause or `forget` came during the step.
        """
        versions, started = self._store.versions, time.monotonic()
        with versions.write_candidate(parent) as (name, folder):
            update.save(folder)
        checks = await self._status.retry("engine", lambda: self._examine(name))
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
        if not version.objection:
            await warm_up(self._store, name)
        with self._store.ledger.transaction():
            if versions.step_is_void(parent, batch.turns):
                self._status.skipped("a rollback, a pause or `forget` came first, and its turns wait")
            elif version.objection:
                versions.add(replace(version, standing=Standing.REJECTED, kept=False))
                self._exclude(batch, Exclusion.REJECTED, version.objection)
            else:
                versions.publish(version, batch.turns)
                self._status.published(version)
        versions.prune(self._config.retention.versions, self._config.retention.full_gb)

    async def _examine(self, name: str) -> list[Check]:
        async with replica_clients(self._store) as replicas:
            return await self._gate.examine(replicas, name)

    def _leave_out_longest(self, batch: Batch) -> bool:
        """If it is long enough to be why memory ran out. It stays in its shard, and the others go on."""
        lengths = [len(sample.prompt_ids) + len(sample.response_ids) for sample in batch.samples]
        if (longest := max(lengths)) <= _SHORT_TURN:
            return False
        with self._store.ledger.transaction():
            self._store.turns.exclude([batch.turns[lengths.index(longest)]], Exclusion.TOO_LONG)
            self._status.skipped(f"a turn of {longest} tokens did not fit in memory, and is left out")
        return True

    def _exclude(self, batch: Batch, reason: Exclusion, why: str) -> None:
        with self._store.ledger.transaction():
            self._store.turns.exclude(batch.turns, reason)
            if reason is Exclusion.NO_SIGNAL:
                self._status.skipped(why)
            else:
                self._status.rejected(why)
