"""Settings of the judge."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from openclaw.config.section import Gpus, Key, Section, Url


class JudgeConfig(Section):
    kind: Literal["auto", "label", "reasoning"] = "auto"
    """`auto`: `label` when the frozen base judges without CUDA, otherwise `reasoning`."""
    url: Url | None = None
    """Base URL of an external OpenAI-compatible judge. Unset, the frozen base model judges."""
    model: str | None = None
    """The model to ask at `url` (unset, the first that it lists), or to launch."""
    api_key: Key = None
    """Key of the external judge. Also `OPENCLAW_RL_JUDGE_API_KEY`."""
    launch: bool = False
    """Serve `model` as a further engine on this machine."""
    gpus: Gpus = ()
    """Cards of a launched judge."""
    votes: int = Field(default=3, ge=1, le=16)
    """Samples of each question that the reasoning judge is asked."""
    temperature: float = Field(default=0.6, ge=0, le=2)
    """Temperature of those samples."""
    max_tokens: int = Field(default=4096, ge=16)
    """Longest answer of the reasoning judge, its thinking included. One that is cut short is no vote."""
    max_chars: int = Field(default=12000, ge=400)
    """Most characters of a turn that the reasoning judge is shown. What is stored and trained on is whole."""
    concurrency: int = Field(default=4, ge=1, le=256)
    """Turns being judged at once, and so the most requests in flight to an external judge."""
    timeout_s: float = Field(default=120, gt=0)
    """How long one request to an external judge may take."""

    @model_validator(mode="after")
    def _one_judge(self) -> Self:
        if self.launch and (self.url or not self.model):
            raise ValueError("judge.launch needs judge.model and no judge.url")
        if self.model and not (self.url or self.launch):
            raise ValueError("judge.model needs judge.url or judge.launch=true")
        if self.url and self.kind == "label":
            raise ValueError("judge.kind=label runs on our own engines, so it cannot go with judge.url")
        return self

    @model_validator(mode="after")
    def _usable_key(self) -> Self:
        if self.url and self.api_key and "@" in urlsplit(self.url).netloc:
            raise ValueError("judge.api_key cannot go with a user name in judge.url")
        return self
