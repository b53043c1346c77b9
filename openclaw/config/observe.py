"""Settings of what is exported for other tools to show."""

from pydantic import Field

from openclaw.config.section import Section, Url


class ObserveConfig(Section):
    insight_url: Url | None = None
    """RL-Insight's OTLP/HTTP address, such as `http://127.0.0.1:4318`. Ended sessions are sent there,
    redacted. Needs the extra `insight`. Unset, nothing is sent."""
    experiment: str = Field(default="default", pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    """The name under which RL-Insight lists this `data_dir`: letters, digits, `_`, `.` and `-`."""
