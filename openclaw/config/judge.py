"""Settings of the judge."""

from typing import Literal

from pydantic import Field

from openclaw.config.section import Gpus, Key, Section, Url


class JudgeConfig(Section):
    kind: Literal["auto", "label", "reasoning"] = "auto"
    """`auto`: `label` when the frozen base judges without CUDA, otherwise `reasoning`."""
    url: Url | None = None
    """Base URL of an external OpenAI-compatible judge. Unset, the frozen base model judges."""
    model: str | None = None
    """The model to ask at `url`, or to launch."""
    api_key: Key = None
    """Key of the external judge. Also `OPENCLAW_RL_JUDGE_API_KEY`."""
    launch: bool = False
    """Serve `model` as a further engine on this machine."""
    gpus: Gpus = ()
    """Cards of a launched judge."""
    votes: int = Field(3, ge=1, le=16)
    """Samples of each question that the reasoning judge is asked."""
    temperature: float = Field(0.6, ge=0, le=2)
    """Temperature of those samples."""
