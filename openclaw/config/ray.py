"""Settings of the `verl` backend's Ray cluster."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from openclaw.config.section import Section


def _host_and_port(address: str) -> str:
    match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", address)
    if not match or not 0 < int(match[1]) < 65536:
        raise ValueError("expected the head's host and port, such as 10.0.0.1:6379")
    return address


class RayConfig(Section):
    address: Annotated[str, AfterValidator(_host_and_port)] | None = None
    """An existing cluster, as `host:port`. Unset, the trainer starts a Ray of its own."""
    workers: int = Field(default=1, ge=1)
    """FSDP2 ranks, one for each card."""
    wait_s: float = Field(default=120, gt=0)
    """How long to wait for the cluster to have room for the workers. Raise it if the cluster scales up."""
