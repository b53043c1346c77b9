"""Settings of offline replay."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from openclaw.config.section import OneOrMore, Section


def _moment(value: Any) -> datetime:
    """Pydantic alone would read `2026` as seconds since 1970, and filter nothing."""
    try:
        return datetime.fromisoformat(str(value)).astimezone()
    except (ValueError, OverflowError):
        raise ValueError("expected a date or a time such as 2026-03-01 or 2026-03-01T14:30Z") from None


_Moment = Annotated[datetime, BeforeValidator(_moment), PlainSerializer(datetime.isoformat)]
_Source = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class ReplayConfig(Section):
    shards: Annotated[tuple[_Source, ...], OneOrMore] = ()
    """Shard files, or folders of them. Unset, `<data_dir>/shards`."""
    since: _Moment | None = None
    """Only turns from this date or time on. ISO 8601, in local time unless it names a zone."""
    until: _Moment | None = None
    """Only turns before this date or time."""
    sessions: Annotated[tuple[str, ...], OneOrMore] = ()
    """Only turns of these sessions."""
    min_reward: float = Field(default=-1.0, ge=-1, le=1)
    """Only turns with at least this reward. With `rejudge`, the new reward counts."""
    max_reward: float = Field(default=1.0, ge=-1, le=1)
    """Only turns with at most this reward."""
    include_withdrawn: bool = False
    """Also train on feedback that was rolled back, that the gate rejected, or that `recover` found."""
    epochs: int = Field(default=1, ge=1)
    """Times that each turn is trained on."""
    shuffle: bool = True
    """Order each epoch by `train.seed`. Otherwise the oldest turn comes first, as in the live loop."""
    rejudge: bool = False
    """Ask the judge of the `judge.*` settings again. Explicit feedback stands, and no shard changes."""
    start: str = Field(default="base", min_length=1)
    """The version whose adapter and optimizer state the replay starts from."""

    @model_validator(mode="after")
    def _ranges_hold_something(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("replay.since must be before replay.until")
        if self.min_reward > self.max_reward:
            raise ValueError("replay.min_reward must not be above replay.max_reward")
        return self
