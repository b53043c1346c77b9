"""A replay's source of batches: choose the turns, count the others by reason, and read them in order.

The batches follow from the seed and the turns alone, never from the files that hold them. Nothing here needs
torch.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC
from enum import StrEnum

import polars as pl

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.model.codec import Codec
from openclaw.records import Exclusion, JudgedTurn, Sample, Source
from openclaw.store.replay_work import Plan, ReplayWork
from openclaw.store.scan import Scan
from openclaw.store.shown import Shown
from openclaw.training.batch import Batch, to_sample
from openclaw.training.methods import method_of

_NAMED = 3
"""The most files or models that one message lists."""
_WITHDRAWN_ADVICE = (
    " To train on feedback that was rolled back, rejected or recovered, set replay.include_withdrawn=true."
)
_STALENESS = 1
"""Given to every sample. 0 would mean that the weights being trained are the ones that sampled it."""


class LeftOut(StrEnum):
    """Why a replay does not train on a turn, besides the reasons in `Exclusion`."""

    PERSON = "person"
    """It is another person's."""
    TIME = "time"
    SESSION = "session"
    REWARD = "reward"
    NO_VERDICT = "no_verdict"
    """The judge was asked again, and failed on this turn."""
    GONE = "gone"
    """It left the shards after the replay began."""


def make_plan(config: Config, scan: Scan, withdrawals: int) -> Plan:
    """Choose the turns by the shards' index alone, and count the others by reason."""
    turns = scan.turns().with_columns(reason=_reason(config, scan))
    chosen = turns.filter(pl.col("reason").is_null())
    ids, reasons, samplers = pl.collect_all(
        [
            chosen.select("turn_id"),
            turns.group_by("reason").len().drop_nulls(),
            chosen.group_by("model", "tokenizer").agg(pl.len(), pl.col("file").min()).sort("model"),
        ]
    )
    left_out = dict(reasons.iter_rows())
    if ids.is_empty() and not config.train.traits.learns_lessons:  # a lesson may need no turn
        raise nothing_to_train_on(scan, left_out)
    _refuse_other_tokenizers(samplers, config)
    duplicates = scan.copies - ids.height - sum(left_out.values())
    return Plan(ids["turn_id"].to_list(), left_out, duplicates, withdrawals)


def nothing_to_train_on(scan: Scan, left_out: Mapping[str, int]) -> UserError:
    """The error for a replay with no usable turn. Prefect keeps it, so it names nobody."""
    where = ", ".join(map(str, scan.sources[:_NAMED]))
    reasons = ", ".join(f"{reason} {count}" for reason, count in sorted(left_out.items()))
    found = f"every turn in {where} was left out ({reasons})" if left_out else f"{where} holds no turns"
    unreadable = [f"\n{file} cannot be read: {why}" for file, why in list(scan.corrupt.items())[:_NAMED]]
    advice = _WITHDRAWN_ADVICE if Exclusion.WITHDRAWN in left_out else ""
    if LeftOut.PERSON in left_out:
        advice += (
            " The shards have other people's turns. Choose whose to replay with --person, "
            "or set replay.profile to the name that this person had there."
        )
    return UserError(f"There is nothing to train on: {found}.{advice}{''.join(unreadable)}")


def _reason(config: Config, scan: Scan) -> pl.Expr:
    """The first reason to leave a turn out, or null. Other reasons are found only when its row is loaded."""
    settings, created_at, reward = config.replay, pl.col("created_at"), pl.col("reward")
    tests: list[tuple[StrEnum, pl.Expr]] = [
        (LeftOut.PERSON, pl.col("profile").ne_missing(settings.profile or scan.person)),
        (Exclusion.OTHER_MODEL, pl.col("model").is_in(set(scan.earlier_models) - {config.model.name})),
    ]
    if settings.since:
        tests.append((LeftOut.TIME, created_at < settings.since.astimezone(UTC)))
    if settings.until:
        tests.append((LeftOut.TIME, created_at >= settings.until.astimezone(UTC)))
    if settings.sessions:
        tests.append((LeftOut.SESSION, ~pl.col("session_id").is_in(settings.sessions)))
    tests.append((Exclusion.NO_ROOM, pl.col("max_tokens") == 1))
    needs_verdict = not config.train.traits.learns_lessons  # a lesson is in the words, whatever the verdict
    if needs_verdict:
        tests.append((Exclusion.UNJUDGED, pl.col("verdict_source") == Source.NONE.value))
    if not settings.rejudge:
        tests.append((LeftOut.REWARD, ~reward.is_between(settings.min_reward, settings.max_reward)))
    if needs_verdict and not settings.rejudge:
        tests.append((Exclusion.NO_SIGNAL, (reward == 0) & ~pl.col("hinted")))
    return pl.coalesce(pl.when(test).then(pl.lit(reason.value)) for reason, test in tests)


def _refuse_other_tokenizers(samplers: pl.DataFrame, config: Config) -> None:
    """Refuse turns from another tokenizer, whose ids would otherwise train without an error."""
    foreign = samplers.filter(pl.col("tokenizer") != Codec.load(config.model).fingerprint).head(_NAMED)
    if not foreign.is_empty():
        named = "".join(
            f"\n{model}: {turns} turns, as in {file}" for model, _, turns, file in foreign.iter_rows()
        )
        raise UserError(
            f"Some shards come from a model with another tokenizer than {config.model.name}. "
            f"Set model.name to that model, or leave them out of replay.shards.{named}"
        )


def as_planned(judged: JudgedTurn | Exclusion | None, config: Config, work: ReplayWork) -> JudgedTurn | str:
    """What `Scan.load` found of a turn, with the verdict that counts, or else why it is left out."""
    if not isinstance(judged, JudgedTurn):
        return judged or LeftOut.GONE
    settings, turn = config.replay, judged.turn
    if not turn.response_ids or len(turn.response_ids) != len(turn.response_logprobs):
        return Exclusion.CORRUPT
    if settings.rejudge and judged.verdict.source is Source.JUDGE:
        if (verdict := work.verdict(turn.turn_id)) is None:
            return LeftOut.NO_VERDICT
        judged = replace(judged, verdict=verdict)
    return judged if settings.min_reward <= judged.verdict.reward <= settings.max_reward else LeftOut.REWARD


@dataclass
class PlannedBatch:
    """Consecutive turns of an epoch: one batch, and those skipped among them, as indices into the plan."""

    batch: Batch = field(default_factory=Batch)
    batched: list[int] = field(default_factory=list)
    left_out: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.batched) + len(self.left_out)


class PlanReader:
    """Loads the planned turns, one batch's worth at a time."""

    def __init__(
        self, config: Config, codec: Codec, scan: Scan, shown: Shown, work: ReplayWork, turn_ids: list[str]
    ) -> None:
        self._shown = shown
        self._config = config
        self._codec = codec
        self._scan = scan
        self._work = work
        self._turn_ids = turn_ids

    def batches(self, done: int) -> Iterator[PlannedBatch]:
        """Yield the stretches after the first `done` turns. Only the last of an epoch has a short batch."""
        first_epoch, start = divmod(done, len(self._turn_ids))
        for epoch in range(first_epoch, self._config.replay.epochs):
            order = self._order(epoch)
            while start < len(order):
                yield (planned := self._planned(order, start))
                start += len(planned)
            start = 0

    def _order(self, epoch: int) -> list[int]:
        """The epoch's order. It shuffles by a hash, since `random` may differ between releases of Python."""
        order = list(range(len(self._turn_ids)))
        if self._config.replay.shuffle:
            salt = f"{self._config.train.seed} {epoch} "
            order.sort(key=lambda turn: hashlib.sha256((salt + self._turn_ids[turn]).encode()).digest())
        return order

    def _planned(self, order: list[int], start: int) -> PlannedBatch:
        planned, size = PlannedBatch(), self._config.train.full_batch
        while turns := order[start + len(planned) : start + len(planned.left_out) + size]:
            loaded = self._scan.load([self._turn_ids[turn] for turn in turns])
            for turn in turns:
                judged = as_planned(loaded.get(self._turn_ids[turn]), self._config, self._work)
                if not isinstance(judged, JudgedTurn):
                    planned.left_out[turn] = judged
                elif isinstance(sample := self._sample(judged), Sample):
                    planned.batched.append(turn)
                    planned.batch.add(judged, sample)
                else:
                    planned.left_out[turn] = sample
        return planned

    def _sample(self, judged: JudgedTurn) -> Sample | Exclusion:
        if not judged.turn.prompt_ids:
            return Exclusion.NOTE_FORGOTTEN
        signal = method_of(self._config.train).signal(judged.verdict)
        notes = self._shown.notes_of(judged.turn.turn_id)
        return to_sample(judged, signal, notes, self._codec, self._config, _STALENESS)
