"""A replay's batches. They follow from the seed and the turns alone, never from the files that hold them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.records import BASE, Exclusion, JudgedTurn, Sample, Source, Turn
from openclaw.store.replay_work import ReplayWork
from openclaw.store.scan import Scan
from openclaw.training.batches import to_sample
from openclaw.training.replay.plan import LeftOut

_STALENESS = 1
"""Above 0, which would claim that the weights being trained are those that sampled the turn."""


@dataclass
class Batch:
    """A stretch of one epoch. Turns are named by their place in the plan."""

    samples: dict[int, Sample] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)
    from_base: list[Turn] = field(default_factory=list)
    """Those of the samples that the base model wrote."""

    def __len__(self) -> int:
        return len(self.samples) + len(self.left_out)


class Feed:
    def __init__(
        self, config: Config, codec: Codec, scan: Scan, work: ReplayWork, turn_ids: list[str]
    ) -> None:
        unlimited = config.train.model_copy(update={"max_staleness": _STALENESS})
        self._config = config.model_copy(update={"train": unlimited})
        self._codec = codec
        self._scan = scan
        self._work = work
        self._turn_ids = turn_ids

    def batches(self, done: int) -> Iterator[Batch]:
        """Those that are left after `done` turns. Each is full, except the last of an epoch."""
        first_epoch, start = divmod(done, len(self._turn_ids))
        for epoch in range(first_epoch, self._config.replay.epochs):
            order = self._order(epoch)
            while start < len(order):
                yield (batch := self._batch(order, start))
                start += len(batch)
            start = 0

    def _order(self, epoch: int) -> list[int]:
        """By a hash rather than a generator, whose sequence may differ between releases of Python."""
        order = list(range(len(self._turn_ids)))
        if self._config.replay.shuffle:
            salt = f"{self._config.train.seed} {epoch} "
            order.sort(key=lambda turn: hashlib.sha256((salt + self._turn_ids[turn]).encode()).digest())
        return order

    def _batch(self, order: list[int], start: int) -> Batch:
        batch, size = Batch(), self._config.train.full_batch
        while turns := order[start + len(batch) : start + len(batch) + size - len(batch.samples)]:
            loaded = self._scan.load([self._turn_ids[turn] for turn in turns])
            for turn in turns:
                judged = loaded.get(self._turn_ids[turn], LeftOut.GONE)
                sample = self._sample(judged) if isinstance(judged, JudgedTurn) else judged
                if isinstance(sample, str):
                    batch.left_out[turn] = sample
                    continue
                batch.samples[turn] = sample
                if isinstance(judged, JudgedTurn) and judged.turn.policy_version == BASE:
                    batch.from_base.append(judged.turn)
        return batch

    def _sample(self, judged: JudgedTurn) -> Sample | Exclusion | LeftOut:
        settings, turn = self._config.replay, judged.turn
        if (
            not turn.prompt_ids
            or not turn.response_ids
            or len(turn.response_ids) != len(turn.response_logprobs)
        ):
            return Exclusion.CORRUPT
        if settings.rejudge and judged.verdict.source is Source.JUDGE:
            if (verdict := self._work.verdict(turn.turn_id)) is None:
                return LeftOut.NO_VERDICT
            judged = replace(judged, verdict=verdict)
        if not settings.min_reward <= judged.verdict.reward <= settings.max_reward:
            return LeftOut.REWARD
        return to_sample(judged, self._codec, self._config, _STALENESS)
