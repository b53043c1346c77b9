"""Settings of the gate."""

from pydantic import Field

from openclaw.config.section import Section


class GateConfig(Section):
    enabled: bool = True
    """Sample each new version before it serves, and reject one that refuses, babbles or breaks tool calls."""
    max_drift: float = Field(default=1.5, gt=0)
    """How much less likely a version may find the base model's own replies, in nats a token."""
