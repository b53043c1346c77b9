"""Settings of the engine."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from openclaw.config.section import EngineUrl, Gpus, Key, OneOrMore, Section


class EngineConfig(Section):
    kind: Literal["auto", "builtin", "vllm", "external"] = "auto"
    """`auto`: `external` if `url` is set, `vllm` on CUDA if it is installed, otherwise `builtin`."""
    url: Annotated[tuple[EngineUrl, ...], OneOrMore] = ()
    """An external engine, or several replicas of it, without `/v1`."""
    api_key: Key = None
    """Key of an external engine. Also `OPENCLAW_RL_ENGINE_API_KEY`."""
    versions_path: str | None = None
    """Where an external engine sees `<data_dir>/versions`. Unset, at the same path."""
    python: str | None = None
    """The interpreter that has vLLM. Unset, ours."""
    args: Annotated[tuple[str, ...], OneOrMore] = ()
    """Further command-line arguments for the vLLM that serves `model.name`. They override ours."""
    gpus: Gpus = ()
    """Cards of an engine that we launch. Several mean tensor parallelism."""
    gpu_memory: float = Field(default=0.85, gt=0, le=1)
    """vLLM's share of each card's memory."""
    sleep: bool | Literal["auto"] = "auto"
    """Put the engine to sleep during each step. `auto`: when vLLM and the trainer share a card."""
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
