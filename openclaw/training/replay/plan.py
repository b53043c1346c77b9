"""Choose a replay's turns, and count the others by reason. Nothing here needs torch."""

from collections.abc import Mapping
from datetime import UTC
from enum import StrEnum

import polars as pl

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.config.replay import ReplayConfig
from openclaw.errors import UserError
from openclaw.records import Exclusion, Source
from openclaw.store.replay_work import Plan
from openclaw.store.scan import Scan

_NAMED = 3
"""Files or models that one message lists."""


class LeftOut(StrEnum):
    """Why a replay does not train on a turn, besides the reasons in `Exclusion`."""

    TIME = "time"
    SESSION = "session"
    REWARD = "reward"
    NO_VERDICT = "no_verdict"
    """The judge was asked again, and failed on this turn."""
    GONE = "gone"
    """It left the shards after the replay began."""


def make_plan(config: Config, scan: Scan) -> Plan:
    turns = scan.turns().with_columns(reason=_reason(config.replay))
    chosen = turns.filter(pl.col("reason").is_null())
    ids, reasons, samplers = pl.collect_all(
        [
            chosen.select("turn_id"),
            turns.group_by("reason").len().drop_nulls(),
            chosen.group_by("model", "tokenizer").agg(pl.len(), pl.col("file").min()).sort("model"),
        ]
    )
    left_out = dict(reasons.iter_rows())
    if ids.is_empty():
        raise nothing_to_train_on(scan, left_out)
    _refuse_other_tokenizers(samplers, config)
    return Plan(ids["turn_id"].to_list(), left_out, scan.copies - ids.height - sum(left_out.values()))


def nothing_to_train_on(scan: Scan, left_out: Mapping[str, int]) -> UserError:
    where = ", ".join(map(str, scan.sources[:_NAMED]))
    reasons = ", ".join(f"{reason} {count}" for reason, count in sorted(left_out.items()))
    found = f"every turn in {where} was left out ({reasons})" if left_out else f"{where} holds no turns"
    unreadable = [f"\n{file} cannot be read: {why}" for file, why in list(scan.corrupt.items())[:_NAMED]]
    return UserError(f"There is nothing to train on: {found}.{''.join(unreadable)}")


def _reason(settings: ReplayConfig) -> pl.Expr:
    """The first reason to leave a turn out, or null. The rest show only when its row is loaded."""
    created_at, reward = pl.col("created_at"), pl.col("reward")
    tests: list[tuple[StrEnum, pl.Expr]] = []
    if settings.since:
        tests.append((LeftOut.TIME, created_at < settings.since.astimezone(UTC)))
    if settings.until:
        tests.append((LeftOut.TIME, created_at >= settings.until.astimezone(UTC)))
    if settings.sessions:
        tests.append((LeftOut.SESSION, ~pl.col("session_id").is_in(settings.sessions)))
    tests.append((Exclusion.NO_ROOM, pl.col("max_tokens") == 1))
    tests.append((Exclusion.UNJUDGED, pl.col("verdict_source") == Source.NONE.value))
    if not settings.rejudge:
        tests.append((LeftOut.REWARD, ~reward.is_between(settings.min_reward, settings.max_reward)))
        tests.append((Exclusion.NO_SIGNAL, (reward == 0) & ~pl.col("hinted")))
    return pl.coalesce(pl.when(test).then(pl.lit(reason.value)) for reason, test in tests)


def _refuse_other_tokenizers(samplers: pl.DataFrame, config: Config) -> None:
    """Another vocabulary's ids would train without complaint."""
    foreign = samplers.filter(pl.col("tokenizer") != Codec.load(config.model).fingerprint).head(_NAMED)
    if not foreign.is_empty():
        named = "".join(
            f"\n{model}: {turns} turns, as in {file}" for model, _, turns, file in foreign.iter_rows()
        )
        raise UserError(
            f"Some shards come from a model with another tokenizer than {config.model.name}. "
            f"Set model.name to that model, or leave them out of replay.shards.{named}"
        )
