"""Settings of the gateway and its sessions."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from openclaw.config.section import Key, OneOrMore, Section

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


class GatewayConfig(Section):
    host: str = "127.0.0.1"
    """Address to listen on. Any but loopback requires a key."""
    port: int = Field(default=30000, ge=1, le=65535)
    """Port to listen on."""
    api_key: Key = None
    """Key that clients must send. Also `OPENCLAW_RL_API_KEY`."""
    temperature: float = Field(default=0.7, ge=0, le=2)
    """Temperature of a request that names none."""
    keepalive_s: float = Field(default=5, gt=0)
    """A stream with nothing to send gets an empty data frame this often."""
    max_body_mb: float = Field(default=8, gt=0)
    """A larger request body, in MiB, gets 413."""
    upload_s: float = Field(default=30, gt=0)
    """A request body gets this long to arrive, and a second more for each 32 KiB that has. Then 408."""
    max_requests: int = Field(default=512, ge=1)
    """Requests in flight, not counting those still being uploaded. One more gets 429."""

    @model_validator(mode="after")
    def _open_host_needs_key(self) -> Self:
        if self.host not in LOOPBACK_HOSTS and self.api_key is None:
            raise ValueError(
                f"gateway.host={self.host} lets other machines train your model: "
                "set gateway.api_key or OPENCLAW_RL_API_KEY"
            )
        return self


class SessionConfig(Section):
    idle_s: float = Field(default=1800, gt=0)
    """A session ends after this long with no main turn. Its last turn waits until then, restarts included."""
    client_profiles: Annotated[tuple[Path, ...], OneOrMore] = ()
    """YAML files of patterns that add to the built-in client profile. See docs/clients.md."""
