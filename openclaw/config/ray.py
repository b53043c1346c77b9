"""Settings of the `verl` backend's Ray cluster."""

from pydantic import Field

from openclaw.config.section import Section


class RayConfig(Section):
    address: str | None = None
    """An existing cluster, as `host:port`. Unset, the trainer starts a Ray of its own."""
    workers: int = Field(1, ge=1)
    """FSDP2 ranks, one for each card."""
