"""Settings of the gateway and its sessions."""

from typing import Self

from pydantic import Field, model_validator

from openclaw.config.section import Key, Section

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


class GatewayConfig(Section):
    host: str = "127.0.0.1"
    """Address to listen on. Any but loopback requires a key."""
    port: int = Field(30000, ge=1, le=65535)
    """Port to listen on."""
    api_key: Key = None
    """Key that clients must send. Also `OPENCLAW_RL_API_KEY`."""
    temperature: float = Field(0.7, ge=0, le=2)
    """Temperature of a request that names none."""

    @model_validator(mode="after")
    def _open_host_needs_key(self) -> Self:
        if self.host not in LOOPBACK_HOSTS and self.api_key is None:
            raise ValueError(
                f"gateway.host={self.host} lets other machines train your model: "
                "set gateway.api_key or OPENCLAW_RL_API_KEY"
            )
        return self


class SessionConfig(Section):
    idle_s: float = Field(1800, gt=0)
    """A session ends after this long with no request. Its last turn waits until then, restarts included."""
