"""Settings of evaluation and of the demo."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from openclaw.config.section import Gpus, Key, OneOrMore, Section, Url


class EvalConfig(Section):
    version: str | None = None
    """A version to compare with the live one and the base. Unset, the live one meets its predecessor."""
    methods: Annotated[tuple[str, ...], OneOrMore] = ()
    """Compare these instead, each from a fresh adapter: a config name or path, then any overrides for it."""
    personas: Annotated[tuple[str, ...], OneOrMore] = ()
    """Shipped personas or YAML paths. Unset, none for versions, and `prose` for methods."""
    seeds: Annotated[tuple[int, ...], OneOrMore] = Field(default=(0,), min_length=1)
    """Each method runs once for each. Versions are sampled with the first."""
    problems: str | None = None
    """`gsm8k` from the hub, or a JSON Lines, JSON, CSV or Parquet file. Unset, 28 easy shipped ones."""
    held_out: int = Field(default=16, ge=1)
    """The most held-out questions, and problems, to ask. The problems after these are for practice."""
    conversations: int = Field(default=72, ge=1)
    """A method that has not adapted after this many conversations is stopped, and counts as this many."""
    turns: int = Field(default=8, ge=1)
    """The most replies in one conversation: the first, and the rewrites."""
    max_tokens: int | None = Field(default=None, ge=2)
    """Cut every reply here. Unset, at the persona's `reply_tokens`, and at 512 for a problem."""
    simulator_url: Url | None = None
    """Base URL of an OpenAI-compatible model that words the person's messages. Unset, they are scripted."""
    simulator_model: str | None = None
    """The model to ask at `simulator_url` (unset, the first that it lists), or to launch."""
    simulator_api_key: Key = None
    """Key of that server. Also `OPENCLAW_RL_SIMULATOR_API_KEY`."""
    simulator_launch: bool = False
    """Serve `simulator_model` on this machine for as long as the comparison runs."""
    simulator_gpus: Gpus = ()
    """Cards of a launched simulator."""

    @model_validator(mode="after")
    def _versions_or_methods(self) -> Self:
        if self.version and self.methods:
            raise ValueError("eval.version cannot go with eval.methods, which start from a fresh adapter")
        return self

    @model_validator(mode="after")
    def _one_simulator(self) -> Self:
        if self.simulator_launch and (self.simulator_url or not self.simulator_model):
            raise ValueError("eval.simulator_launch needs eval.simulator_model and no eval.simulator_url")
        if self.simulator_model and not (self.simulator_url or self.simulator_launch):
            raise ValueError("eval.simulator_model needs eval.simulator_url or eval.simulator_launch=true")
        if self.simulator_url and self.simulator_api_key and "@" in urlsplit(self.simulator_url).netloc:
            raise ValueError("eval.simulator_api_key cannot go with a user name in eval.simulator_url")
        return self


class DemoConfig(Section):
    persona: str = "prose"
    """The simulated person: a shipped persona, or the path of a YAML file."""
    conversations: int = Field(default=24, ge=1)
    """The most conversations to hold. The demo stops sooner once the person is content."""
    seed: int = 0
    """Seeds the order of the questions and the sampling."""
