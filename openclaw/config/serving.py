"""Settings of serving: the model, its engine, the gateway, and what is exported and kept."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from openclaw.config.section import EngineUrl, Gpus, Key, OneOrMore, Section, Url


class ModelConfig(Section):
    """The base model, and how it is loaded and prompted."""

    name: str = Field(default="auto", min_length=1)
    """Hub name or folder. `auto`: [the largest that fits](hardware.md) a GPU, or granite-4.0-350m."""
    device: Literal["auto", "cpu", "mps", "cuda"] = "auto"
    """Where the built-in engine and the trainer run. `auto`: CUDA if a model fits it, otherwise the CPU."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """Precision of engine and trainer. `auto`: bfloat16 on a GPU, float16 before Ampere, float32 on a CPU."""
    quantize: Literal["none", "int8"] = "none"
    """`int8` rounds the weights to 8 bits, for engine and trainer alike. It runs on the CPU, and
    [decodes faster](hardware.md#on-a-cpu)."""
    max_context: int = Field(default=32768, ge=16)
    """Window of an engine that we launch, in tokens, or the model's own if that is smaller. Unless it is
    set, a small GPU may lower it."""
    chat_template: Path | None = None
    """A Jinja file to use instead of the model's own template."""
    tool_format: Literal["auto", "json", "xml", "llama", "none"] = "auto"
    """How the model writes tool calls. `auto` finds it from the chat template; `none` leaves tools out."""


class EngineConfig(Section):
    """The inference server behind the gateway."""

    kind: Literal["auto", "builtin", "vllm", "external"] = "auto"
    """`auto`: `external` if `url` is set, `vllm` on CUDA if it can run, otherwise `builtin`."""
    url: Annotated[tuple[EngineUrl, ...], OneOrMore] = ()
    """An external engine, or several replicas of it, without `/v1`."""
    api_key: Key = None
    """Key of an external engine. Also `OPENCLAW_RL_ENGINE_API_KEY`."""
    versions_path: str | None = None
    """Where an external engine sees `<data_dir>/versions`. Unset, at the same path."""
    people_path: str | None = None
    """Where an external engine sees `<data_dir>/people`. Unset, beside the versions."""
    max_adapters: int = Field(default=32, ge=1)
    """Adapters loaded on each replica at once. The least recently used makes room for another."""
    python: str | None = None
    """The interpreter that has vLLM. Unset, the one that `install-vllm` made, or else ours."""
    args: Annotated[tuple[str, ...], OneOrMore] = ()
    """Further command-line arguments for the vLLM that serves `model.name`. They override ours."""
    gpus: Gpus = ()
    """GPUs of an engine that we launch. Several mean tensor parallelism."""
    spare_gpus: Gpus = ()
    """With full weights, GPUs of the spare engine. Unset, it takes half of the engine's share of `gpus`."""
    gpu_memory: float = Field(default=0.85, gt=0, le=1)
    """vLLM's share of each GPU's memory. Unless it is set, it leaves a large GPU room for the trainer."""
    sleep: bool | Literal["auto"] = "auto"
    """Put the engine to sleep during each step. `auto`: when it shares a GPU with no room for both."""
    max_hold_s: float = Field(default=300, gt=0)
    """How long a request waits for a sleeping or restarting engine before it gets 503."""
    timeout_s: float = Field(default=600, gt=0)
    """How long the engine may be silent on a request, as it is while it reads a long prompt on a CPU."""
    startup_s: float = Field(default=1800, gt=0)
    """How long an engine that we launch may take to give its first token."""

    @field_validator("args")
    @classmethod
    def _address_is_ours(cls, args: tuple[str, ...]) -> tuple[str, ...]:
        if {"--host", "--port", "--uds", "--grpc", "--grpc-port"} & {arg.partition("=")[0] for arg in args}:
            raise ValueError("a launched vLLM is on a private socket; run your own and set engine.url")
        return args

    @model_validator(mode="after")
    def _url_goes_with_external(self) -> Self:
        if self.kind == "external" and not self.url:
            raise ValueError("engine.kind=external needs engine.url")
        if self.url and self.kind in ("builtin", "vllm"):
            raise ValueError(f"engine.url is for engine.kind=external; {self.kind} is launched for you")
        return self


LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


class GatewayConfig(Section):
    """The HTTP server that clients talk to."""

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
    """How requests are grouped into conversations."""

    idle_s: float = Field(default=1800, gt=0)
    """A session ends after this long with no main turn. Its last turn waits until then, restarts included."""
    client_profiles: Annotated[tuple[Path, ...], OneOrMore] = ()
    """YAML files of patterns that add to the built-in client profile. See docs/clients.md."""


class ObserveConfig(Section):
    """The export of sessions to RL-Insight."""

    insight_url: Url | None = None
    """RL-Insight's OTLP/HTTP address, such as `http://127.0.0.1:4318`. Ended sessions are sent there,
    redacted. Needs the extra `insight`. Unset, nothing is sent."""
    experiment: str = Field(default="default", pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    """The name under which RL-Insight lists this `data_dir`: letters, digits, `_`, `.` and `-`."""


class RetentionConfig(Section):
    """How long versions and turns are kept."""

    versions: int = Field(default=20, ge=1)
    """Newest versions whose files are kept, besides the current one, the previous and as many candidates."""
    full_gb: float | None = Field(default=None, gt=0)
    """The disk that versions with full weights may take together. Unset, what four of them take."""
    turn_days: float | None = Field(default=None, gt=0)
    """Turns older than this are erased. Unset, they are kept."""
